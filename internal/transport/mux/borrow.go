package mux

import "github.com/godwit/godwit/internal/stream"

// Data with a gap is written by its sender, from the message's own memory, for as
// long as that needs no waiting. What is left then is copied, so the message is
// its owner's again when Send returns, whatever the peer does.

// BorrowsGaps implements stream.Borrower.
func (*Conn) BorrowsGaps() {}

// BorrowsGaps implements stream.Borrower.
func (*Stream) BorrowsGaps() {}

// sendBorrowedAndUnlock is Send for data with a gap. It is called with conn.mu held.
func (s *Stream) sendBorrowedAndUnlock(batch stream.Batch) error {
	c := s.conn
	for batch.Data.Len() > 0 && c.canBorrow(s) && c.peerTakes(&batch) {
		c.frameBurst(s, &batch)
		c.tryWrite(true)
	}
	c.flushAndUnlock()
	if batch.Data.Len() == 0 {
		batch.Data.Free()
		return nil
	}
	batch.Data.Fill()
	return s.Send(batch)
}

// canBorrow reports whether data of s can go to the socket now, ahead of nothing.
func (c *Conn) canBorrow(s *Stream) bool {
	open := !s.closed && !s.ending && !c.shut
	idle := !c.writing && c.unsent == nil && c.out.len() < burst
	queued := s.backlog != nil || c.ready.len > 0
	return open && idle && !queued && c.allowance(s) > 0 && c.sock.CanTryWrite()
}

// frameBurst frames the beginning of the batch, and removes that from it.
func (c *Conn) frameBurst(s *Stream, batch *stream.Batch) {
	for framed := 0; framed < burst && batch.Data.Len() > 0 && c.allowance(s) > 0; {
		data := batch.Data.Cut(c.allowance(s))
		c.part = Part{Head: batch.Head}
		batch.Head = nil
		if batch.Data.Len() == 0 {
			c.part.Trailers, c.part.End = batch.Trailers, batch.End
			s.ending = batch.End
		}
		c.frame(s, data, nil)
		framed += len(data)
	}
}
