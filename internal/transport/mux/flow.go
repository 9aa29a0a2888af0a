package mux

import (
	"time"

	"github.com/godwit/godwit/internal/stream"
)

// credit returns how much to add to the peer's window for s, and counts it as
// added. The window and the unread bytes together stay within the stream
// window, but a waiting reader is allowed the whole of what it waits for.
// s.mu is held.
func (s *Stream) credit() int {
	if s.recvErr != nil {
		return 0
	}
	window := int64(s.conn.window.Load())
	target := window - int64(s.in.len())
	if s.want > s.in.len() {
		// Room is left for the window to be raised by a setting.
		target = min(target+int64(min(s.want, MaxWindow)), max(MaxWindow-maxAdaptiveWindow, window))
	}
	credit := target - s.recvWindow
	if credit < window/4 {
		return 0
	}
	s.recvWindow = target
	return int(credit)
}

func (s *Stream) sendCredit(credit int) {
	if credit == 0 {
		return
	}
	c := s.conn
	c.mu.Lock()
	defer c.flushAndUnlock()
	if !s.closed {
		c.framer.WindowUpdate(c.controlFrame(), s.id, credit)
	}
}

func (c *Conn) connWindow() int {
	if c.config.adaptive() {
		return adaptiveConnWindow
	}
	return c.config.ConnWindow
}

// returnConnWindow gives back the connection's window for bytes that have
// arrived, read or not, so that a slow stream stalls only itself.
func (c *Conn) returnConnWindow() {
	if c.unacked >= c.connWindow()/4 && c.err == nil {
		c.framer.WindowUpdate(c.controlFrame(), 0, c.unacked)
		c.unacked = 0
	}
	c.stats.recvWindow = c.connWindow() - c.unacked
}

// OnWindowUpdate takes credit for a stream, or with id 0 for the connection.
func (c *Conn) OnWindowUpdate(id uint32, n uint32) error {
	if id == 0 {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.sendWindow += int64(n); n == 0 {
			return Violationf(stream.ProtocolError, "WINDOW_UPDATE of zero")
		} else if c.sendWindow > MaxWindow {
			return Violationf(stream.FlowControlError, "the connection's window overflowed")
		}
		return nil
	}
	s, err := c.find(id)
	if s == nil {
		return err
	}
	if n == 0 {
		return c.OnFault(id, stream.ProtocolError, "WINDOW_UPDATE of zero")
	}
	c.mu.Lock()
	fits := c.addSendWindow(s, int64(n))
	c.mu.Unlock()
	if !fits {
		return c.OnFault(id, stream.FlowControlError, "the stream's window overflowed")
	}
	return nil
}

func (c *Conn) addSendWindow(s *Stream, n int64) (fits bool) {
	if s.sendWindow += n; s.backlog != nil && s.sendWindow > 0 {
		c.ready.push(s)
	}
	return s.sendWindow <= MaxWindow
}

// setPeerWindow may leave windows negative (RFC 9113, section 6.9.2).
func (c *Conn) setPeerWindow(window int64) error {
	change := window - c.peerWindow
	if c.peerWindow = window; change == 0 {
		return nil
	}
	if second := now().Truncate(time.Second); second != c.movesSecond {
		c.movesSecond, c.windowMoves = second, 0
	}
	if c.windowMoves += len(c.streams); c.windowMoves > maxWindowMoves {
		return Violationf(stream.EnhanceYourCalm, "the initial window changes too often")
	}
	for _, s := range c.streams {
		if !c.addSendWindow(s, change) {
			return Violationf(stream.FlowControlError, "the window of stream %d overflowed", s.id)
		}
	}
	return nil
}
