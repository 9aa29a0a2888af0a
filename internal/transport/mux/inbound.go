package mux

import (
	"io"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
)

// The On methods are the parser's to call. An error from one ends the connection.

// find returns an open stream, or nil for a closed one.
func (c *Conn) find(id uint32) (*Stream, error) {
	if c.recent != nil && c.recent.id == id {
		return c.recent, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.streams[id]
	if s == nil && (id > c.lastID || id%2 == 0) {
		return nil, Violationf(stream.ProtocolError, "frame for idle stream %d", id) // RFC 9113, section 5.1
	}
	c.recent = s
	return s, nil
}

// OnFault resets one stream for a fault of the peer's.
func (c *Conn) OnFault(id uint32, code stream.Code, reason string) error {
	c.recent = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.streams[id]; s != nil {
		c.resetStream(s, &stream.ResetError{Code: code, Reason: reason})
	} else {
		c.sendReset(id, code)
	}
	c.control++
	return c.checkControlQueue()
}

// OnBadPriority is OnFault for a stream in any state. An idle one may not be
// reset (RFC 9113, section 6.4), so then the connection ends.
func (c *Conn) OnBadPriority(id uint32, code stream.Code, reason string) error {
	switch s, err := c.find(id); {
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
	crossed := id <= c.lastReset || c.err != nil || c.server != nil && id > c.server.lastAccepted
	c.mu.Unlock()
	if crossed {
		return nil
	}
	return c.OnFault(id, stream.StreamClosed, "frame after the stream closed")
}

// OnBlock takes a head or trailers.
func (c *Conn) OnBlock(id uint32, block *h2wire.Block, end bool) error {
	if c.server != nil && id > c.lastID { // on a server only the reader changes lastID
		return c.accept(id, block, end)
	}
	s, err := c.find(id)
	switch {
	case err != nil:
		return err
	case s == nil && c.server != nil && block.HasPseudo():
		code := stream.ProtocolError // RFC 9113, section 5.1.1
		if id == c.lastID {
			code = stream.StreamClosed
		}
		return Violationf(code, "request on stream %d, which is closed", id)
	case s == nil:
		return c.onClosed(id)
	case s.peerEnded.Load():
		return c.OnFault(id, stream.StreamClosed, "HEADERS after the end of the stream")
	case block.TooLarge:
		return c.OnFault(id, stream.FrameSizeError, "header list is larger than the limit")
	case s.head == nil: // only the reader sets it
		return c.onResponse(s, block, end)
	case !end:
		return c.OnFault(id, stream.ProtocolError, "trailers that do not end the stream")
	case block.TrailersFault() != "":
		return c.OnFault(id, stream.ProtocolError, block.TrailersFault())
	case c.server != nil && block.HasConnectionField():
		return c.OnFault(id, stream.ProtocolError, "connection-specific field in trailers")
	}
	if s.caller != nil {
		s.caller.trailersLen = block.Head.WireLen
	}
	return c.deliver(s, nil, 0, block.Head.Fields, true)
}

// OnData takes a frame's data. size is what it counts for in flow control,
// which includes any padding.
func (c *Conn) OnData(id uint32, data []byte, size int, end bool) error {
	s, err := c.find(id)
	if err != nil {
		return err
	}
	c.countData(size)
	switch {
	case s == nil:
		return c.onClosed(id)
	case s.peerEnded.Load():
		return c.OnFault(id, stream.StreamClosed, "DATA after the end of the stream")
	case s.head == nil:
		return c.OnFault(id, stream.ProtocolError, "DATA before the response's head")
	}
	return c.deliver(s, data, size, nil, end)
}

func (c *Conn) deliver(s *Stream, data []byte, size int, trailers []stream.Field, end bool) error {
	s.mu.Lock()
	if s.recvWindow -= int64(size); s.recvWindow < 0 {
		s.mu.Unlock()
		return c.OnFault(s.id, stream.FlowControlError, "more DATA than the window allows")
	}
	if s.remaining >= 0 { // RFC 9113, section 8.1.1
		if s.remaining -= int64(len(data)); s.remaining < 0 || end && s.remaining > 0 {
			s.mu.Unlock()
			return c.OnFault(s.id, stream.ProtocolError, "the body's length is not its content-length")
		}
	}
	if s.recvErr == nil && len(data) > 0 {
		s.store(data)
	}
	if end {
		s.peerEnded.Store(true)
		if s.recvErr == nil {
			s.recvErr, s.trailers = io.EOF, trailers
		}
	}
	if end || s.in.len() >= s.want {
		c.wakeReaders(s)
	}
	credit := s.credit()
	s.mu.Unlock()

	s.sendCredit(credit)
	if end && c.client != nil {
		c.responseEnded(s)
	}
	return nil
}

// store keeps data for the stream's reader. s.mu is held.
func (s *Stream) store(data []byte) {
	budget := s.conn.config.Budget
	if s.in.len() >= streamBacklog && budget.Exhausted() {
		s.stopRecv(stream.ErrOverloaded)
		return
	}
	budget.add(len(data))
	s.in.add(data, forecast{want: s.want, remaining: s.remaining})
}

func (c *Conn) wakeReaders(s *Stream) {
	if s.readers.last != nil {
		c.woken++
		s.readers.wake()
	}
}

// OnReset takes the peer's reset of a stream.
func (c *Conn) OnReset(id uint32, code stream.Code) error {
	s, err := c.find(id)
	if c.recent = nil; s == nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !s.closed {
		c.stats.resetsReceived++
		c.closeStream(s, &stream.ResetError{Code: code, Remote: true})
	}
	return nil
}

// OnSettings takes the peer's settings, which the parser has checked.
func (c *Conn) OnSettings(s Settings) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return nil
	}
	if s.StreamWindow >= 0 {
		if err := c.setPeerWindow(s.StreamWindow); err != nil {
			return err
		}
	}
	if s.MaxFrameSize >= 0 {
		c.peerFrame = int(min(s.MaxFrameSize, quantum))
	}
	if s.MaxHeaderList >= 0 {
		c.peerHeadList = s.MaxHeaderList
	}
	c.framer.AcceptSettings(c.controlFrame(), s)
	if c.client != nil {
		c.onServerSettings(s)
	} else if !c.greeted {
		stopTimer(c.server.handshake)
		c.server.handshake = nil
	}
	c.greeted = true
	return c.checkControlQueue()
}

// OnGoAway takes the peer's notice that the connection is ending.
func (c *Conn) OnGoAway(last uint32, code stream.Code, debug string) {
	c.sock.ExpectEnd()
	c.recent = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stats.goAwayReceived = describeGoAway(code, debug)
	if c.client != nil {
		c.onServerGoAway(last, &stream.GoAwayError{Code: code, Debug: debug})
	}
}
