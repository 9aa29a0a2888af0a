package mux

import (
	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
)

// A backlog is what a stream has accepted and could not frame yet, for want of
// window or because the socket is behind.
type backlog struct {
	head     *stream.Head
	data     []*buffer.Buf
	size     int
	lent     bool // the socket is writing from data[0]
	trailers []stream.Field
	senders  waiters
}

func (b *backlog) len() int {
	if b == nil {
		return 0
	}
	return b.size
}

func (b *backlog) add(data *buffer.Buf) {
	b.size += data.Len()
	// Small messages share a buffer, so that memory follows size.
	if last := len(b.data) - 1; last >= 0 && data.Len() <= copyLimit && b.data[last].Len() <= quantum && (last > 0 || !b.lent) {
		b.data[last].Append(data.Bytes())
		data.Free()
		return
	}
	b.data = append(b.data, data)
}

func (b *backlog) drop(budget *Budget) {
	budget.add(-b.size)
	for i, data := range b.data {
		if i > 0 || !b.lent { // a lent buffer is left to the garbage collector
			data.Free()
		}
	}
	b.senders.wake()
}

// Send implements stream.Stream.
func (s *Stream) Send(batch stream.Batch) error {
	c := s.conn
	c.mu.Lock()
	if batch.Data.HasGap() {
		return s.sendBorrowedAndUnlock(batch)
	}
	if err := s.admit(&batch); err != nil {
		c.flushAndUnlock()
		batch.Data.Free()
		return err
	}
	c.queue(s, &batch)
	c.flushAfter(&batch)
	return nil
}

// admit waits until the stream can take the batch.
func (s *Stream) admit(batch *stream.Batch) error {
	c := s.conn
	for b := s.backlog; b != nil && (b.size > streamBacklog && batch.Data != nil && !s.unblocked || b.head != nil && batch.Head != nil); b = s.backlog {
		if err := b.senders.wait(s.caller.context(), &c.mu, &c.waiters); err != nil {
			return err
		}
	}
	switch {
	case s.closed && s.aborted != nil: // written under both locks
		return s.aborted
	case s.closed || s.ending:
		return stream.ErrEnded
	case !c.peerTakes(batch):
		c.resetStream(s, &stream.ResetError{Code: stream.InternalError, Reason: stream.ErrHeadTooLarge.Error()})
		return stream.ErrHeadTooLarge
	}
	return nil
}

func (c *Conn) peerTakes(batch *stream.Batch) bool {
	if c.peerHeadList > MaxWindow {
		return true
	}
	return (batch.Head == nil || headSize(batch.Head) <= c.peerHeadList) && listSize(batch.Trailers) <= c.peerHeadList
}

// fieldOverhead is added for each field of a header list (RFC 9113, section 6.5.2).
const fieldOverhead = 32

func headSize(h *stream.Head) int64 {
	pseudo := len(":status200") + fieldOverhead
	if h.Status == 0 {
		pseudo = len(":method:scheme:authority:path") + 4*fieldOverhead + len(h.Method) + len(h.Scheme) + len(h.Authority) + len(h.Path)
	}
	return int64(pseudo) + listSize(h.Fields)
}

func listSize(fields []stream.Field) (size int64) {
	for i := range fields {
		size += int64(len(fields[i].Name) + len(fields[i].Value) + fieldOverhead)
	}
	return size
}

// queue frames the batch, or as little of it as must go now.
func (c *Conn) queue(s *Stream, batch *stream.Batch) {
	s.ending = batch.End
	size := batch.Data.Len()
	if size == 0 {
		batch.Data.Free()
		batch.Data = nil
	}
	if s.backlog == nil && c.out.len() < highWater && (size == 0 || size <= c.allowance(s)) {
		c.part = Part{Head: batch.Head, Trailers: batch.Trailers, End: batch.End}
		c.frame(s, batch.Data.Bytes(), batch.Data)
		return
	}
	if s.backlog == nil {
		s.backlog = new(backlog)
	}
	b := s.backlog
	if batch.Head != nil {
		if c.client != nil { // requests must start in the order of their ids
			c.part = Part{Head: batch.Head}
			c.frame(s, nil, nil)
		} else {
			b.head = batch.Head
		}
	}
	if size > 0 {
		b.add(batch.Data)
		c.config.Budget.add(size)
	}
	b.trailers = batch.Trailers
	c.ready.push(s)
}

// allowance is how much data s may put in its next frame.
func (c *Conn) allowance(s *Stream) int {
	return int(max(min(s.sendWindow, c.sendWindow, int64(c.peerFrame)), 0))
}

// frame writes c.part with data, and frees owner once data is not needed. It
// reports whether the socket will write from data itself.
func (c *Conn) frame(s *Stream, data []byte, owner *buffer.Buf) (lent bool) {
	out := c.tail()
	c.part.Stream, c.part.DataLen = s.id, len(data)
	c.framer.Begin(out, &c.part)
	if lent = len(data) > copyLimit || owner != nil && s.backlog != nil && s.backlog.lent; lent {
		c.out.borrow(data, owner)
	} else {
		out.Append(data)
		owner.Free()
	}
	c.framer.Finish(out, &c.part)
	s.sendWindow -= int64(len(data))
	c.sendWindow -= int64(len(data))
	c.sentData = true
	end := c.part.End
	c.part = Part{}
	if end {
		c.sentEnd(s)
	}
	return lent
}

func (c *Conn) sentEnd(s *Stream) {
	s.ended = true
	if s.backlog != nil {
		s.backlog.data = nil // the last buffer is already freed or lent
	}
	switch {
	case c.client != nil:
	case s.peerEnded.Load():
		c.closeStream(s, nil)
	default:
		// The client may stop uploading, and must keep the response
		// (RFC 9113, section 8.1).
		c.sendReset(s.id, stream.NoError)
		c.closeStream(s, nil)
		s.StopRecv(stream.ErrEnded)
	}
}

// pump frames backlogs, a turn for each stream, until the windows or the
// socket's share are used up.
func (c *Conn) pump() {
	for stalled := 0; stalled < c.ready.len && c.out.len() < highWater; {
		s := c.ready.pop()
		if stalled++; c.takeTurn(s) {
			stalled = 0
		}
		// A stream out of its own window comes back with its next WINDOW_UPDATE.
		if s.backlog != nil && s.sendWindow > 0 {
			c.ready.push(s)
		} else {
			stalled = 0
		}
	}
}

// takeTurn frames up to a quantum of the backlog, and reports whether it framed
// anything.
func (c *Conn) takeTurn(s *Stream) (progress bool) {
	b := s.backlog
	for sent := 0; sent < quantum; progress = true {
		size := 0
		if b.size > 0 {
			size = min(b.data[0].Len(), c.allowance(s))
		}
		last := size == b.size
		if size == 0 && b.head == nil && !last {
			break
		}
		c.part = Part{Head: b.head}
		if last && s.ending {
			c.part.Trailers, c.part.End = b.trailers, true
		}
		b.head = nil
		b.size -= size
		c.config.Budget.add(-size)
		c.frameBacklog(s, size)
		if sent += size; last {
			s.backlog, progress = nil, true
			break
		}
	}
	if b.size <= streamBacklog {
		b.senders.wake()
	}
	return progress
}

// frameBacklog frames the first size bytes of the backlog with c.part.
func (c *Conn) frameBacklog(s *Stream, size int) {
	b := s.backlog
	if size == 0 {
		c.frame(s, nil, nil)
		return
	}
	first := b.data[0]
	data := first.Bytes()[:size]
	if first.Discard(size); first.Len() > 0 {
		b.lent = c.frame(s, data, nil) || b.lent
		return
	}
	b.data[0] = nil
	b.data = b.data[1:]
	c.frame(s, data, first)
	b.lent = false
}
