package mux

import (
	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
)

// The On methods are the parser's to call. An error from one ends the connection.

// find returns an open stream, or nil for a closed one.
func (c *Conn) find(id uint32) (*Stream, error) {
	if recent := c.reader.recent; recent != nil && recent.id == id {
		return recent, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.streams[id]
	if s == nil && (id > c.lastID || id%2 == 0) {
		return nil, Violationf(stream.ProtocolError, "frame for idle stream %d", id) // RFC 9113, section 5.1
	}
	c.reader.recent = s
	return s, nil
}

// OnFault resets one stream for a fault of the peer's.
func (c *Conn) OnFault(id uint32, code stream.Code, reason string) error {
	c.reader.recent = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.streams[id]; s != nil {
		c.resetStreamLocked(s, &stream.ResetError{Code: code, Reason: reason})
	} else {
		c.sendResetLocked(id, code)
	}
	return c.countAnswerLocked()
}

// OnBadPriority is OnFault for a stream in any state. An idle one may not be
// reset (RFC 9113, section 6.4), so then the connection ends.
func (c *Conn) OnBadPriority(id uint32, code stream.Code, reason string) error {
	s, err := c.find(id)
	switch {
	case err != nil:
		return &Violation{Code: code, Reason: reason}
	case s == nil:
		return nil
	}
	return c.OnFault(id, code, reason)
}

// onClosed answers a frame for a closed stream. Frames that crossed a reset of
// ours are dropped in silence (RFC 9113, section 5.1).
func (c *Conn) onClosed(id uint32) error {
	c.mu.Lock()
	crossed := id <= c.lastReset || !c.openLocked() || c.role.ignoresLocked(id)
	c.mu.Unlock()
	if crossed {
		return nil
	}
	return c.OnFault(id, stream.StreamClosed, "frame after the stream closed")
}

// OnBlock takes a head or trailers.
func (c *Conn) OnBlock(id uint32, block *h2wire.Block, end bool) error {
	return c.role.onBlock(id, block, end)
}

// blockFault returns why an open stream cannot take a block, or NoError.
func (s *Stream) blockFault(block *h2wire.Block) (code stream.Code, reason string) {
	switch {
	case s.peerEnded.Load():
		return stream.StreamClosed, "HEADERS after the end of the stream"
	case block.TooLarge:
		return stream.FrameSizeError, "header list is larger than the limit"
	}
	return stream.NoError, ""
}

func (c *Conn) onTrailers(s *Stream, block *h2wire.Block, end bool) error {
	if !end {
		return c.OnFault(s.id, stream.ProtocolError, "trailers that do not end the stream")
	}
	if fault := block.TrailersFault(); fault != "" {
		return c.OnFault(s.id, stream.ProtocolError, fault)
	}
	return c.deliver(s, &arrival{trailers: &block.Head, end: true})
}

// OnData takes a frame's data. size is what it counts for in flow control,
// which includes any padding.
func (c *Conn) OnData(id uint32, data []byte, size int, end bool) error {
	s, err := c.find(id)
	if err != nil {
		return err
	}
	c.reader.received += int64(size)
	switch {
	case s == nil:
		return c.onClosed(id)
	case s.peerEnded.Load():
		return c.OnFault(id, stream.StreamClosed, "DATA after the end of the stream")
	case s.head == nil: // Only the reader sets it.
		return c.OnFault(id, stream.ProtocolError, "DATA before the response's head")
	}
	if !end {
		c.probeIfDue()
	}
	return c.deliver(s, &arrival{data: data, size: size, end: end})
}

// OnReset takes the peer's reset of a stream.
func (c *Conn) OnReset(id uint32, code stream.Code) error {
	s, err := c.find(id)
	if s == nil {
		return err
	}
	c.reader.recent = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.state != gone {
		c.stats.resetsReceived++
		c.closeStreamLocked(s, &stream.ResetError{Code: code, Remote: true})
	}
	return nil
}

// OnSettings takes the peer's settings, which the parser has checked.
func (c *Conn) OnSettings(s Settings) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.openLocked() {
		return nil
	}
	if s.StreamWindow >= 0 {
		err := c.setPeerWindowLocked(s.StreamWindow)
		if err != nil {
			return err
		}
	}
	if s.MaxFrameSize >= 0 {
		c.peer.frameSize = int(min(s.MaxFrameSize, quantum))
	}
	if s.MaxHeaderList >= 0 {
		c.peer.headList = s.MaxHeaderList
	}
	c.framer.AcceptSettings(c.tailLocked(), s)
	c.role.onSettingsLocked(s, !c.reader.greeted)
	c.reader.greeted = true
	return c.countAnswerLocked()
}

// OnGoAway takes the peer's notice that the connection is ending.
func (c *Conn) OnGoAway(last uint32, code stream.Code, debug string) {
	c.sock.ExpectEnd()
	c.reader.recent = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.goAwayReceived = describeGoAway(code, debug)
	c.role.onGoAwayLocked(last, &stream.GoAwayError{Code: code, Debug: debug})
}

// OnPing takes a ping or the answer to one.
func (c *Conn) OnPing(data uint64, ack bool) error {
	if ack && data == pingProbe {
		c.onProbeAnswered()
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.openLocked() {
		return nil
	}
	if !ack {
		c.framer.Ping(c.tailLocked(), data, true)
		c.writer.out.answers++
	}
	err := c.role.onPingLocked(data, ack)
	if err != nil {
		return err
	}
	return c.checkAnswersLocked()
}

// countAnswerLocked notes a frame that the peer can provoke at will. Those are the
// only frames that count as its flood.
func (c *Conn) countAnswerLocked() error {
	if c.writer.out != nil {
		c.writer.out.answers++
	}
	return c.checkAnswersLocked()
}

func (c *Conn) checkAnswersLocked() error {
	if c.writer.out != nil && c.writer.out.answers > maxUnreadAnswers {
		return errUnreadAnswers
	}
	return nil
}

var errUnreadAnswers = Violationf(stream.EnhanceYourCalm, "more than %d control frames are waiting to be read", maxUnreadAnswers)
