package mux

import "github.com/godwit/godwit/internal/stream"

// Data with a gap is written by its sender, from the message's own memory, for as
// long as that needs no waiting. What is left then is copied, so the message is
// its owner's again when Send returns, whatever the peer does.

// BorrowsGaps implements stream.Borrower.
func (*Client) BorrowsGaps() {}

// BorrowsGaps implements stream.Borrower.
func (*Stream) BorrowsGaps() {}

// sendBorrowedAndUnlock is Send for data with a gap.
func (c *Conn) sendBorrowedAndUnlock(s *Stream, batch stream.Batch) error {
	for batch.Data.Len() > 0 && c.canBorrowLocked(s) && c.peerTakesLocked(&batch) {
		c.frameBurstLocked(s, &batch)
		c.tryWriteLocked(true)
	}
	c.flushAndUnlock()
	if batch.Data.Len() == 0 {
		batch.Data.Free()
		return nil
	}
	batch.Data.Fill()
	return s.Send(batch)
}

// canBorrowLocked reports whether data of s can go to the socket now, without overtaking
// any that is waiting.
func (c *Conn) canBorrowLocked(s *Stream) bool {
	free := c.canTryWriteLocked() && c.writer.out.len() < burst
	queued := s.backlog != nil || c.nextTurnLocked() != nil
	return s.state == sending && free && !queued && c.allowanceLocked(s) > 0
}

// frameBurstLocked frames the beginning of the batch, and removes that from it.
func (c *Conn) frameBurstLocked(s *Stream, batch *stream.Batch) {
	for framed := 0; framed < burst && batch.Data.Len() > 0 && c.allowanceLocked(s) > 0; {
		data := batch.Data.Cut(c.allowanceLocked(s))
		c.writer.part = Part{Head: batch.Head}
		batch.Head = nil
		if batch.Data.Len() == 0 {
			c.writer.part.Trailers, c.writer.part.End = batch.Trailers, batch.End
		}
		c.frameLocked(s, data, nil)
		framed += len(data)
	}
}
