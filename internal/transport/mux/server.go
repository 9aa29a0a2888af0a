package mux

import (
	"context"
	"io"
	"math"
	"net"
	"time"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/worker"
)

const (
	maxStreamID = math.MaxInt32
	// accepting is above every id, since a client may use maxStreamID itself.
	accepting = maxStreamID + 1
)

// serverState is what only a server's Conn has. Conn.mu guards all but handler
// and link.
type serverState struct {
	handler stream.Handler
	link    stream.Link

	waiting list // accepted streams whose handlers have not started
	running int

	draining     chan struct{} // link.Draining, if that is not shared
	drainReason  string
	drainStarted bool
	silent       bool   // the peer has sent nothing since the drain began
	lastAccepted uint32 // accepting until the final GOAWAY

	idleSince                  time.Duration
	handshake, idle, age, wait *time.Timer

	lastPing time.Duration
	strikes  int
}

// NewServer returns a server's end of a connection, to be given a wire format
// with Start. Whoever calls Drain closes link.Draining, which connections may
// share to save memory; one that can drain by itself replaces it with its own.
func NewServer(name string, nc net.Conn, config *Config, link stream.Link, handler stream.Handler, pool *worker.Pool) *Conn {
	c := newConn(name, nc, config)
	c.server = &serverState{handler: handler, link: link, lastAccepted: accepting}
	if c.config.MaxIdle > 0 || c.config.MaxAge > 0 {
		c.server.draining = make(chan struct{})
		c.server.link.Draining = c.server.draining
	}
	c.tasks.Attach(pool)
	return c
}

// SetContext replaces the context of a server's link. It goes before Read.
func (c *Conn) SetContext(ctx context.Context) { c.server.link.SetContext(ctx) }

// inspect returns the length that a request's body must have, or -1, and why the
// request is malformed, or "".
func (c *Conn) inspect(block *h2wire.Block) (length int64, fault string) {
	if c.config.Tolerant {
		return block.Tolerated()
	}
	return block.ContentLength, block.RequestFault()
}

// accept opens a stream. Its handler starts once the frames that came with its
// head have been read, so a small call has its message in hand.
func (c *Conn) accept(id uint32, block *h2wire.Block, end bool) error {
	if id%2 == 0 {
		return Violationf(stream.ProtocolError, "a client opened stream %d, which is even", id)
	}
	length, fault := c.inspect(block)
	s := &Stream{conn: c, id: id, head: &block.Head, remaining: length, arrived: time.Duration(c.lastRead.Load())}
	if end {
		s.peerEnded.Store(true)
		s.recvErr = io.EOF
	}
	c.recent = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID = id
	var refusal stream.Code
	switch {
	case c.err != nil || id > c.server.lastAccepted: // RFC 9113, section 6.8
		return nil
	case block.TooLarge:
		refusal = stream.FrameSizeError
	case fault != "" || end && length > 0:
		refusal = stream.ProtocolError
	case len(c.streams) >= c.config.MaxStreams:
		refusal = stream.RefusedStream
	default:
		s.sendWindow, s.recvWindow = c.peerWindow, int64(c.window.Load())
		c.addStream(s)
		c.recent = s
		c.server.waiting.push(s)
		c.stats.streams++
		return nil
	}
	c.sendReset(id, refusal)
	c.control++
	return c.checkControlQueue()
}

// dispatch starts handlers. A reset stream keeps its handler's slot until the
// handler returns; otherwise a peer could start unbounded work by opening and
// cancelling streams in a loop.
func (c *Conn) dispatch() {
	for s := c.server; s.waiting.len > 0 && s.running < c.config.MaxStreams; s.running++ {
		c.tasks.Push((*handlerTask)(s.waiting.pop()))
	}
}

type handlerTask Stream

func (t *handlerTask) Run() {
	s := (*Stream)(t)
	defer s.handlerReturned()
	s.conn.server.handler.ServeStream(s)
}

func (s *Stream) handlerReturned() {
	s.StopRecv(stream.ErrEnded)
	c := s.conn
	c.mu.Lock()
	defer c.flushAndUnlock()
	if !s.ending && !s.closed {
		c.resetStream(s, &stream.ResetError{Code: stream.InternalError})
	}
	limited := c.server.running == c.config.MaxStreams
	if c.server.running--; limited {
		c.dispatch()
	}
	c.finishIfDone()
}

// Request implements stream.Server.
func (s *Stream) Request() *stream.Head { return s.head }

// Link implements stream.Server.
func (s *Stream) Link() *stream.Link { return &s.conn.server.link }

// Arrived implements stream.Queued.
func (s *Stream) Arrived() time.Time {
	// The wall clock is read afresh, since it may have been set since epoch.
	t := time.Now()
	return t.Add(s.arrived - t.Sub(epoch))
}

// Unblock implements stream.Unblocker.
func (s *Stream) Unblock() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.unblocked = true; s.backlog != nil {
		s.backlog.senders.wake()
	}
}

// Complete implements stream.Server.
func (s *Stream) Complete() bool { return s.peerEnded.Load() }

// Watch implements stream.Server.
func (s *Stream) Watch(w stream.Watcher) {
	s.mu.Lock()
	cause := s.aborted
	if cause == nil {
		s.watcher = w
	}
	s.mu.Unlock()
	if cause != nil {
		w.Aborted(cause)
	}
}

func (c *Conn) lastAccepted() uint32 {
	if c.server == nil {
		return 0
	}
	return min(c.lastID, c.server.lastAccepted)
}
