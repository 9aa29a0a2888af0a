package mux

import (
	"time"

	"github.com/godwit/godwit/internal/buffer"
)

// This file gives the peer credit to send. growth.go and opening.go choose the size
// of streams' windows, and flow.go spends the credit that the peer gives us.

// A window bounds what a stream holds unread. Stream.mu guards it.
type window struct {
	open   int64 // what the peer may still send
	size   int32 // the bound, besides the message that a reader is waiting for
	loan   int32 // what the stream has borrowed to go above the least size
	handed int32 // what the reader was given beyond what it wanted
	taken  int32 // by the reader, until there is a pace
	pace   *pace // nil for a stream that has carried little
}

// A reading describes one call of Recv, by the bytes that its caller held.
type reading struct {
	had, want, has int
	waited         bool
}

func (s *Stream) unreadLocked() int64 { return int64(s.in.len()) + int64(s.window.handed) }

// tookLocked notes what Recv is about to return. Further messages that come with the
// wanted one stay in the window until the reader is back. A buffer that is one large
// message does not: that is the message which a stream may hold besides.
func (s *Stream) tookLocked(r reading) {
	if surplus := r.has - r.want; surplus > 0 && !s.in.tookMessage {
		s.window.handed = int32(min(surplus, int(s.window.size)))
	}
	s.measureLocked(r)
}

// creditLocked returns how much to add to the peer's window for s, and counts it as
// added. The window and the unread bytes together stay within the window's size, but
// a waiting reader is allowed the whole of what it waits for.
func (s *Stream) creditLocked() int {
	s.repayLocked()
	if s.recvErr != nil {
		return 0
	}
	size := int64(s.window.size)
	target := size - s.unreadLocked()
	if int(s.want) > s.in.len() {
		// Room is left for the window to be raised by a setting.
		target = min(target+int64(s.want), max(MaxWindow-maxAdaptiveWindow, size))
	}
	credit := min(target-s.window.open, MaxWindow)
	if credit < min(size/4, maxHeldCredit) {
		return 0
	}
	s.window.open += credit
	return int(credit)
}

// credit is what the connection has given its peer, and still owes. Conn.mu guards it.
//
// Credit is our own frame and no flood of the peer's, so it is never counted as one.
// While the socket is behind, it is added up here and framed with the next write.
type credit struct {
	granted    int64 // to the connection, since it began
	received   int64 // a copy of the reader's
	returnedAt time.Duration
	due        bool            // The connection's own credit is owed.
	owed       map[*Stream]int // nil unless some is
}

func (s *Stream) sendCredit(credit int) {
	if credit == 0 {
		return
	}
	s.conn.mu.Lock()
	defer s.conn.flushAndUnlock()
	s.conn.sendCreditLocked(s, credit)
}

func (c *Conn) sendCreditLocked(s *Stream, credit int) {
	switch {
	case credit == 0 || s.state == gone:
	case !c.behindLocked():
		c.framer.WindowUpdate(c.tailLocked(), s.id, credit)
	case c.credit.owed == nil:
		c.credit.owed = map[*Stream]int{s: credit}
	default:
		c.credit.owed[s] += credit
	}
}

// connWindowLocked returns what the peer may still send on the connection.
func (c *Conn) connWindowLocked() int { return int(c.credit.granted - c.credit.received) }

// returnConnWindowLocked gives back the connection's window for bytes that have
// arrived, read or not, so that a slow stream stalls only itself. On a slow path it
// does so by the clock: the sender's keepalive ping waits behind its own data, and
// it must hear something from us meanwhile.
func (c *Conn) returnConnWindowLocked(t time.Duration) {
	c.credit.received = c.reader.received
	used := c.config.connWindow() - c.connWindowLocked()
	heartbeat := used >= heartbeatBytes && t-c.credit.returnedAt >= heartbeatPeriod
	if used < c.config.connWindow()/4 && !heartbeat || !c.openLocked() {
		return
	}
	c.credit.returnedAt = t
	c.credit.due = true
	if !c.behindLocked() {
		c.payCreditLocked(c.tailLocked())
	}
}

// payCreditLocked frames all that is owed.
func (c *Conn) payCreditLocked(out *buffer.Buf) {
	if c.credit.due && c.openLocked() {
		used := min(c.config.connWindow()-c.connWindowLocked(), MaxWindow)
		c.framer.WindowUpdate(out, 0, used)
		c.credit.granted += int64(used)
		c.credit.due = false
	}
	for s, credit := range c.credit.owed {
		c.framer.WindowUpdate(out, s.id, min(credit, MaxWindow))
	}
	c.credit.owed = nil
}
