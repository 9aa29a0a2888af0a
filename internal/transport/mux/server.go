package mux

import (
	"context"
	"errors"
	"math"
	"net"
	"time"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/worker"
)

const maxStreamID = math.MaxInt32

var (
	errHandshake = errors.New("timed out waiting for the peer's settings")
	errEvicted   = errors.New("the client takes no replies, and the server is at its limit")
)

// A Server is a server's end of a connection.
type Server struct {
	Conn
	handler stream.Handler
	link    stream.Link

	// Conn.mu guards the fields below.
	waiting   list // accepted streams whose handlers have not started
	running   int
	handshake *time.Timer
	drain     drain
	pings     pingPolicy
}

// NewServer returns a connection that is to be given a wire format with Start. Whoever
// calls Drain closes link.Draining, which connections may share to save memory; one
// that can drain by itself replaces it with its own.
func NewServer(name string, nc net.Conn, config *Config, link stream.Link, handler stream.Handler, pool *worker.Pool) *Server {
	c := &Server{handler: handler, link: link}
	c.init(name, nc, config, c)
	if c.config.MaxIdle > 0 || c.config.MaxAge > 0 {
		c.drain.signal = make(chan struct{})
		c.link.Draining = c.drain.signal
	}
	c.writer.client = link.Peer
	c.writer.account = link.Peer.Open((*outputHolder)(c))
	c.tasks.Attach(pool)
	return c
}

// An outputHolder is a connection as the holder of the frames that wait for its socket.
type outputHolder Server

// Evict implements quota.Holder.
func (c *outputHolder) Evict() { c.Abort(errEvicted) }

// SetContext replaces the context of the link. It goes before Read.
func (c *Server) SetContext(ctx context.Context) { c.link.SetContext(ctx) }

// ExpectSettings ends the connection unless the client's first settings come by the
// deadline. It goes between Start and Read.
func (c *Server) ExpectSettings(deadline time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.openLocked() {
		c.handshake = c.after(time.Until(deadline), func() { c.closeLocked(errHandshake, prompt) })
	}
}

func (c *Server) startLocked(settings Settings) Settings {
	settings.MaxStreams = int64(c.config.MaxStreams)
	c.startAgeingLocked()
	return settings
}

func (c *Server) onSettingsLocked(Settings, bool) {
	stopTimer(c.handshake)
	c.handshake = nil
}

// onGoAwayLocked has nothing to do, since a server opens no streams.
func (*Server) onGoAwayLocked(uint32, *stream.GoAwayError) {}

func (*Server) pingsLocked() bool { return true }
func (*Server) roomLocked()       {}

func (c *Server) onBlock(id uint32, block *h2wire.Block, end bool) error {
	if id > c.lastID { // Only the reader changes lastID.
		return c.accept(id, block, end)
	}
	s, err := c.find(id)
	switch {
	case err != nil:
		return err
	case s == nil && block.HasPseudo():
		code := stream.ProtocolError // RFC 9113, section 5.1.1
		if id == c.lastID {
			code = stream.StreamClosed
		}
		return Violationf(code, "request on stream %d, which is closed", id)
	case s == nil:
		return c.onClosed(id)
	}
	if code, reason := s.blockFault(block); code != stream.NoError {
		return c.OnFault(id, code, reason)
	}
	if block.HasConnectionField() {
		return c.OnFault(id, stream.ProtocolError, "connection-specific field in trailers")
	}
	return c.onTrailers(s, block, end)
}

// inspect returns the length that a request's body must have, or -1, and the code
// with which a faulty request is refused, or NoError.
func (c *Server) inspect(block *h2wire.Block, end bool) (length int64, refusal stream.Code) {
	var fault string
	if c.config.Tolerant {
		length, fault = block.Tolerated()
	} else {
		length, fault = block.ContentLength, block.RequestFault()
	}
	switch {
	case block.TooLarge:
		return length, stream.FrameSizeError
	case fault != "" || end && length > 0:
		return length, stream.ProtocolError
	}
	return length, stream.NoError
}

// accept opens a stream. Its handler starts once the frames that came with its
// head have been read, so a small call has its message in hand.
func (c *Server) accept(id uint32, block *h2wire.Block, end bool) error {
	if id%2 == 0 {
		return Violationf(stream.ProtocolError, "a client opened stream %d, which is even", id)
	}
	length, refusal := c.inspect(block, end)
	s := c.newStream(id, &block.Head, length, end)
	c.reader.recent = nil

	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID = id
	if !c.openLocked() || c.ignoresLocked(id) { // RFC 9113, section 6.8
		return nil
	}
	if c.hoardsResetsLocked() {
		return errUnreadAnswers
	}
	if refusal == stream.NoError && len(c.streams) >= c.config.MaxStreams {
		refusal = stream.RefusedStream
	}
	if refusal != stream.NoError {
		c.sendResetLocked(id, refusal)
		return c.countAnswerLocked()
	}
	if client := c.writer.client; client != nil {
		s.account = client.Open(s)
	}
	c.addStreamLocked(&s.Stream)
	c.waiting.push(&s.Stream)
	c.reader.recent = &s.Stream
	return nil
}

// hoardsResetsLocked reports whether the client opens streams without reading how the
// earlier ones ended. A reset frees its stream's slot, so nothing else bounds them. An
// honest client cannot know that yet, and has few more waiting than it has slots.
func (c *Server) hoardsResetsLocked() bool {
	out := c.writer.out
	return out != nil && out.resets > maxUnreadAnswers && out.resets/2 > c.config.MaxStreams
}

func (c *Server) framesReadLocked() { c.dispatchLocked() }

// dispatchLocked starts handlers. A reset stream keeps its handler's slot until the
// handler returns; otherwise a peer could start unbounded work by opening and
// cancelling streams in a loop.
func (c *Server) dispatchLocked() {
	for c.waiting.first != nil && c.running < c.config.MaxStreams {
		s, _ := c.waiting.first.side.(*serverStream)
		s.leaveList()
		c.running++
		c.tasks.Push((*handlerTask)(s))
	}
}

func (c *Server) busyLocked() bool { return c.running > 0 }

func (c *Server) planEndLocked() flushPlan {
	switch state := c.writer.state; {
	case state == idle && c.tasks.Empty():
		return atOnce
	case state == scheduled && c.overdueLocked():
		return aheadOfTasks
	}
	return behindTasks
}

// overdueLocked reports whether replies have been waiting for the scheduled flush
// behind handlers that are not quick.
func (c *Server) overdueLocked() bool {
	w, t := &c.writer, now()
	if w.awaitedSince == 0 {
		w.awaitedSince = t
	}
	if t-w.awaitedSince < maxFlushDelay {
		return false
	}
	w.awaitedSince = t
	return true
}

func (c *Server) closingLocked(cause error) error {
	stopTimer(c.handshake)
	c.drain.stopTimers()
	return cause
}

func (c *Server) onPingLocked(data uint64, ack bool) error {
	if !ack {
		return c.policePingLocked()
	}
	if data == pingDrain {
		c.drainPingAnsweredLocked()
	}
	return nil
}
