package mux

import (
	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
)

// Send implements stream.Stream.
func (s *Stream) Send(batch stream.Batch) error {
	c := s.conn
	c.mu.Lock()
	if batch.Data.HasGap() {
		return c.sendBorrowedAndUnlock(s, batch)
	}
	err := c.admitLocked(s, &batch)
	if err != nil {
		c.flushAndUnlock()
		batch.Data.Free()
		return err
	}
	c.queueLocked(s, &batch)
	c.sentAndUnlock(batch.End)
	return nil
}

// mustWaitLocked reports whether the stream's backlog has no room for the batch.
func (c *Conn) mustWaitLocked(s *Stream, batch *stream.Batch) bool {
	b := s.backlog
	if b == nil {
		return false
	}
	full := batch.Data != nil && b.size > streamBacklog && !s.unblocked
	secondHead := batch.Head != nil && b.head != nil
	return full || secondHead
}

// admitLocked waits until the stream can take the batch. The batch's data is in
// memory meanwhile, so it is counted with the backlog.
func (c *Conn) admitLocked(s *Stream, batch *stream.Batch) error {
	for c.mustWaitLocked(s, batch) {
		b := s.backlog
		b.waiting = batch.Data.Len()
		s.account.Queued(s.unsent())
		err := b.senders.wait(s.side.waitContext(), &c.mu, &c.waiters)
		b.waiting = 0
		if err != nil {
			return err
		}
	}
	switch {
	case s.aborted != nil:
		return s.aborted
	case s.state != sending:
		return stream.ErrEnded
	case !c.peerTakesLocked(batch):
		c.resetStreamLocked(s, &stream.ResetError{Code: stream.InternalError, Reason: stream.ErrHeadTooLarge.Error()})
		return stream.ErrHeadTooLarge
	}
	return nil
}

// peerTakesLocked reports whether the batch's fields are within the peer's limit.
func (c *Conn) peerTakesLocked(batch *stream.Batch) bool {
	limit := c.peer.headList
	if limit > MaxWindow {
		return true
	}
	headFits := batch.Head == nil || batch.Head.Size() <= limit
	return headFits && stream.ListSize(batch.Trailers) <= limit
}

// fitsLocked reports whether s can frame so much data now, in one piece.
func (c *Conn) fitsLocked(s *Stream, size int) bool {
	return s.backlog == nil && !c.behindLocked() && size <= c.allowanceLocked(s)
}

// queueLocked frames the batch, or adds it to the backlog.
func (c *Conn) queueLocked(s *Stream, batch *stream.Batch) {
	if batch.Data.Len() == 0 {
		batch.Data.Free()
		batch.Data = nil
	}
	if c.fitsLocked(s, batch.Data.Len()) {
		part := &c.writer.part
		part.Head, part.Trailers, part.End = batch.Head, batch.Trailers, batch.End
		c.frameLocked(s, batch.Data.Bytes(), batch.Data)
		return
	}
	if s.backlog == nil {
		s.backlog = new(backlog)
	}
	s.backlog.add(batch)
	if batch.End {
		s.state = endQueued
	}
	c.writer.ready.push(s)
	s.account.Queued(s.unsent())
}

// frameLocked frames the writer's part with data, and frees owner once data is not
// needed. It reports whether the socket will write from data itself.
func (c *Conn) frameLocked(s *Stream, data []byte, owner *buffer.Buf) (lent bool) {
	w := &c.writer
	out := c.tailLocked()
	w.part.Stream, w.part.DataLen = s.id, len(data)
	c.framer.Begin(out, &w.part)
	// An owner of which an earlier part was lent must last until that is written.
	ownerInUse := owner != nil && s.backlog != nil && s.backlog.lent
	lent = len(data) > copyLimit || ownerInUse
	if lent {
		w.out.borrow(data, owner)
	} else {
		out.Append(data)
		owner.Free()
	}
	c.framer.Finish(out, &w.part)
	s.sendWindow -= int64(len(data))
	c.peer.connWindow -= int64(len(data))
	w.parts++
	end := w.part.End
	w.part.Head, w.part.Trailers, w.part.End = nil, nil, false
	if end {
		s.state = endFramed
		s.side.endFramed()
	}
	return lent
}
