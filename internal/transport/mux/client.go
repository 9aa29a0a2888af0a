package mux

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
)

// maxInterimHeads bounds the 1xx heads before a response.
const maxInterimHeads = 16

// clientState is what only a client's Conn has, guarded by Conn.mu.
type clientState struct {
	maxStreams int64
	openers    waiters
	greeted    chan struct{}
	retired    chan struct{}
	why        error // of retiring
}

// caller is what only a client's Stream has.
type caller struct {
	ctx         context.Context
	bare        bool // guarded by Stream.mu
	interim     int  // the reader's own
	trailersLen int  // set by the reader before it delivers the end
}

func (c *caller) context() context.Context {
	if c == nil {
		return context.Background()
	}
	return c.ctx
}

// NewClient returns a client's end of a connection, to be given a wire format
// with Start and then Greet.
func NewClient(name string, nc net.Conn, config *Config) *Conn {
	c := newConn(name, nc, config)
	c.client = &clientState{maxStreams: math.MaxInt64, greeted: make(chan struct{}), retired: make(chan struct{})}
	return c
}

// Greet starts the reader and waits for the server's settings. If it fails the
// connection is closed.
func (c *Conn) Greet(ctx context.Context) error {
	go c.Read(nil, func(error) {}) // Err has the cause
	select {
	case <-c.client.greeted:
		return nil
	case <-c.client.retired:
	case <-ctx.Done():
	}
	select {
	case <-c.client.greeted: // and then retired at once, which its user will see
		return nil
	default:
	}
	c.Abort(context.Cause(ctx))
	<-c.Done()
	return c.Err()
}

func (c *Conn) onServerSettings(s Settings) {
	if s.MaxStreams >= 0 {
		c.client.maxStreams = s.MaxStreams
		c.client.openers.wakeFirst()
	}
	if !c.greeted {
		close(c.client.greeted)
	}
}

// Open implements stream.Conn.
func (c *Conn) Open(ctx context.Context, first stream.Batch) (stream.Client, error) {
	both := &struct {
		Stream
		caller
	}{}
	s := &both.Stream
	s.conn, s.caller, s.remaining, both.ctx = c, &both.caller, -1, ctx

	c.mu.Lock()
	if err := c.awaitSlot(ctx, &first); err != nil {
		c.passSlot()
		c.mu.Unlock()
		first.Data.Free()
		return nil, err
	}
	s.id = (c.lastID + 1) | 1
	s.sendWindow, s.recvWindow = c.peerWindow, int64(c.window.Load())
	c.lastID = s.id
	c.addStream(s)
	c.stats.streams++
	// A request's head is framed at once, and data with a gap then follows it.
	var borrowed stream.Batch
	if first.Data.HasGap() {
		borrowed = stream.Batch{Data: first.Data, Trailers: first.Trailers, End: first.End}
		first = stream.Batch{Head: first.Head}
	}
	c.queue(s, &first)
	if s.id >= maxStreamID-2 {
		c.retire(stream.ErrDrained)
	}
	c.passSlot()
	c.rouseKeepalive()
	if borrowed.Data != nil {
		_ = s.sendBorrowedAndUnlock(borrowed) // Response reports what ended the stream.
		return s, nil
	}
	c.flushAfter(&first)
	return s, nil
}

func (c *Conn) awaitSlot(ctx context.Context, first *stream.Batch) error {
	for c.client.why == nil && !c.hasSlot() {
		if err := c.client.openers.wait(ctx, &c.mu, &c.waiters); err != nil {
			return err
		}
	}
	if c.client.why != nil {
		return fmt.Errorf("%w: %w", stream.ErrUnsent, c.client.why)
	}
	if !c.peerTakes(first) {
		return fmt.Errorf("%w (%d bytes)", stream.ErrHeadTooLarge, c.peerHeadList)
	}
	return nil
}

// hasSlot also holds callers back while the socket is behind, since a request's
// head is framed at once.
func (c *Conn) hasSlot() bool {
	return int64(len(c.streams)) < c.client.maxStreams && c.out.len() < highWater
}

// passSlot wakes the next waiting caller, who wakes the next in turn.
func (c *Conn) passSlot() {
	if c.client.openers.last != nil && c.hasSlot() {
		c.client.openers.wakeFirst()
	}
}

// Saturated implements stream.Conn.
func (c *Conn) Saturated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return int64(len(c.streams)) >= c.client.maxStreams
}

// Retired implements stream.Conn.
func (c *Conn) Retired() <-chan struct{} { return c.client.retired }

// Err implements stream.Conn.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.client.why
}

func (c *Conn) retire(why error) {
	if c.client.why == nil {
		c.client.why = why
		close(c.client.retired)
		c.client.openers.wake()
	}
}

// explain adds the server's GOAWAY, which usually says more, to the cause of a
// connection's end. It accepts a nil receiver.
func (c *clientState) explain(cause error) error {
	if c != nil {
		if notice, ok := errors.AsType[*stream.GoAwayError](c.why); ok {
			return fmt.Errorf("%w; before that, %s", cause, notice.Error())
		}
	}
	return cause
}

func (c *Conn) clientStreamClosed() {
	c.passSlot()
	c.closeIfDrained()
}

func (c *Conn) closeIfDrained() {
	if c.client.why != nil && c.err == nil && len(c.streams) == 0 {
		c.goAway(0, stream.NoError, "")
		c.cut(c.client.why)
	}
}

func (c *Conn) onServerGoAway(last uint32, notice *stream.GoAwayError) {
	c.retire(notice)
	if notice.Code != stream.NoError {
		c.client.why = notice // says more than a graceful one before it
	}
	refused := fmt.Errorf("%w: %w", stream.ErrRefused, notice)
	for id, s := range c.streams {
		if id > last {
			c.lastReset = max(c.lastReset, id)
			c.closeStream(s, refused)
		}
	}
	c.closeIfDrained()
}

func (c *Conn) onResponse(s *Stream, block *h2wire.Block, end bool) error {
	if fault := block.ResponseFault(); fault != "" {
		return c.OnFault(s.id, stream.ProtocolError, fault)
	}
	if block.Head.Status < http.StatusOK { // RFC 9113, section 8.1
		if s.caller.interim++; end || s.caller.interim > maxInterimHeads {
			return c.OnFault(s.id, stream.ProtocolError, "1xx heads and no response")
		}
		return nil
	}
	s.mu.Lock()
	s.head, s.caller.bare = &block.Head, end
	if end {
		if s.peerEnded.Store(true); s.recvErr == nil {
			s.recvErr = io.EOF
		}
	}
	c.wakeReaders(s)
	s.mu.Unlock()
	if end {
		c.responseEnded(s)
	}
	return nil
}

func (c *Conn) responseEnded(s *Stream) {
	c.recent = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.closed {
		return
	}
	if !s.ended { // nobody is listening any more
		c.sendReset(s.id, stream.NoError)
	}
	c.closeStream(s, nil)
}

// Response implements stream.Client.
func (s *Stream) Response() (*stream.Head, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.head == nil {
		if s.recvErr != nil {
			return nil, false, s.recvErr
		}
		if err := s.readers.wait(s.caller.ctx, &s.mu, &s.conn.waiters); err != nil {
			return nil, false, err
		}
	}
	return s.head, s.caller.bare, nil
}

// TrailersWireLen returns the size of the trailers as they were sent, once Recv
// has returned io.EOF.
func (s *Stream) TrailersWireLen() int { return s.caller.trailersLen }
