package mux

import (
	"time"

	"github.com/godwit/godwit/internal/stream"
)

// OnWindowUpdate takes credit for a stream, or with id 0 for the connection.
func (c *Conn) OnWindowUpdate(id uint32, n uint32) error {
	if id == 0 {
		return c.onConnCredit(n)
	}
	s, err := c.find(id)
	if s == nil {
		return err
	}
	if n == 0 {
		return c.OnFault(id, stream.ProtocolError, "WINDOW_UPDATE of zero")
	}
	c.mu.Lock()
	fits := c.addSendWindowLocked(s, int64(n))
	c.mu.Unlock()
	if !fits {
		return c.OnFault(id, stream.FlowControlError, "the stream's window overflowed")
	}
	return nil
}

func (c *Conn) onConnCredit(n uint32) error {
	if n == 0 {
		return Violationf(stream.ProtocolError, "WINDOW_UPDATE of zero")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.peer.connWindow += int64(n)
	if c.peer.connWindow > MaxWindow {
		return Violationf(stream.FlowControlError, "the connection's window overflowed")
	}
	return nil
}

func (c *Conn) addSendWindowLocked(s *Stream, n int64) (fits bool) {
	s.sendWindow += n
	if s.backlog != nil && s.sendWindow > 0 {
		c.writer.ready.push(s)
		s.account.Queued(s.unsent())
	}
	return s.sendWindow <= MaxWindow
}

// setPeerWindowLocked may leave windows negative (RFC 9113, section 6.9.2).
func (c *Conn) setPeerWindowLocked(window int64) error {
	change := window - c.peer.streamWindow
	if change == 0 {
		return nil
	}
	c.peer.streamWindow = window
	r := &c.reader
	if second := now().Truncate(time.Second); second != r.movesSecond {
		r.movesSecond, r.windowMoves = second, 0
	}
	r.windowMoves += len(c.streams)
	if r.windowMoves > maxWindowMoves {
		return Violationf(stream.EnhanceYourCalm, "the initial window changes too often")
	}
	for _, s := range c.streams {
		fits := c.addSendWindowLocked(s, change)
		if !fits {
			return Violationf(stream.FlowControlError, "the window of stream %d overflowed", s.id)
		}
	}
	return nil
}

// allowanceLocked is how much data s may put in its next frame.
func (c *Conn) allowanceLocked(s *Stream) int {
	return int(max(min(s.sendWindow, c.peer.connWindow, int64(c.peer.frameSize)), 0))
}
