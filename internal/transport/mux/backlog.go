package mux

import (
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
)

// A backlog is what a stream has accepted and could not frame yet, for want of
// window or because the socket is behind. Conn.mu guards it.
type backlog struct {
	head     *stream.Head
	data     []*buffer.Buf
	size     int
	framed   int  // of data[0], and so not part of size, but still in memory
	lent     bool // The socket is writing from data[0].
	trailers []stream.Field
	senders  waiters
	waiting  int         // the size of the data that a sender is waiting to add
	expiry   *time.Timer // resets the stream at its deadline; may be nil
}

func (b *backlog) len() int {
	if b == nil {
		return 0
	}
	return b.size
}

func (b *backlog) add(batch *stream.Batch) {
	if batch.Head != nil {
		b.head = batch.Head
	}
	b.trailers = batch.Trailers
	data := batch.Data
	if data == nil {
		return
	}
	b.size += data.Len()
	// Small messages share a buffer, so that memory follows size.
	last := len(b.data) - 1
	growable := last > 0 || last == 0 && b.framed == 0
	if growable && data.Len() <= copyLimit && b.data[last].Len()+data.Len() <= quantum {
		b.data[last].Append(data.Bytes())
		data.Free()
		return
	}
	b.data = append(b.data, data)
}

func (b *backlog) drop() {
	stopTimer(b.expiry)
	for i, data := range b.data {
		if i > 0 || !b.lent { // A lent buffer is left to the garbage collector.
			data.Free()
		}
	}
	b.senders.wake()
}

// unsent returns what the stream's account is to count. Conn.mu is held.
func (s *Stream) unsent() (int, quota.Obstacle) {
	b := s.backlog
	if b == nil {
		return 0, quota.OwnTurn
	}
	// A head or trailers alone are still a reply that waits.
	size := max(b.size+b.framed+b.waiting, 1)
	if b.size > 0 && s.sendWindow <= 0 {
		return size, quota.OwnTurn
	}
	return size, quota.SharedTurn
}

// nextTurnLocked returns the stream whose turn it is, or nil.
func (c *Conn) nextTurnLocked() *Stream {
	if s := c.writer.starved.first; s != nil && c.peer.connWindow > 0 {
		return s
	}
	return c.writer.ready.first
}

// pumpLocked frames backlogs, a turn for each stream, until the windows or the
// socket's share are used up.
func (c *Conn) pumpLocked() {
	for s := c.nextTurnLocked(); s != nil && !c.behindLocked(); s = c.nextTurnLocked() {
		s.leaveList()
		c.takeTurnLocked(s)
		switch {
		case s.backlog == nil || s.sendWindow <= 0:
		case c.peer.connWindow <= 0:
			c.writer.starved.push(s)
		default:
			c.writer.ready.push(s)
		}
	}
}

// takeTurnLocked frames up to a quantum of the backlog.
func (c *Conn) takeTurnLocked(s *Stream) {
	b := s.backlog
	sent := 0
	for sent < quantum && s.backlog != nil {
		size := 0
		if b.size > 0 {
			size = min(b.data[0].Len(), c.allowanceLocked(s))
		}
		if blocked := size == 0 && b.size > 0 && b.head == nil; blocked {
			break
		}
		c.frameBacklogLocked(s, size)
		sent += size
	}
	if b.size <= streamBacklog {
		b.senders.wake()
	}
	if sent > 0 || s.backlog == nil {
		s.account.Sent(s.unsent())
		c.writer.client.Moved()
	}
}

// frameBacklogLocked frames any head and the first size bytes of the backlog, and
// any end that follows them. A backlog that this empties is removed.
func (c *Conn) frameBacklogLocked(s *Stream, size int) {
	b := s.backlog
	b.size -= size
	c.writer.part = Part{Head: b.head}
	b.head = nil
	if b.size == 0 && s.state == endQueued {
		c.writer.part.Trailers, c.writer.part.End = b.trailers, true
	}
	data, owner := b.cut(size)
	lent := c.frameLocked(s, data, owner)
	b.lent = owner == nil && (b.lent || lent)
	if b.size == 0 {
		s.backlog = nil
	}
}

// cut removes the first n bytes, which lie in one buffer. If they are its last, it
// returns that buffer too.
func (b *backlog) cut(n int) (data []byte, owner *buffer.Buf) {
	if n == 0 {
		return nil, nil
	}
	first := b.data[0]
	data = first.Bytes()[:n]
	first.Discard(n)
	b.framed += n
	if first.Len() > 0 {
		return data, nil
	}
	b.data[0] = nil
	b.data = b.data[1:]
	b.framed = 0
	return data, first
}
