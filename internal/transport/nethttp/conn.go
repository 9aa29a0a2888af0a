package nethttp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"

	"github.com/godwit/godwit/internal/stream"
)

// A Carrier is what a Conn sends its requests through.
type Carrier struct {
	RoundTripper  http.RoundTripper
	Name          string // for stream.ConnStats
	Local, Remote net.Addr
	// Close releases the sockets, and returns when their goroutines are gone.
	Close func()
	// Translate returns an error of the RoundTripper or of a body as one of
	// package stream's, or nil for a lost connection. It may be nil.
	Translate func(error) error
}

// A Conn is a stream.Conn whose streams are an http.RoundTripper's requests.
type Conn struct {
	carrier       Carrier
	retired, done chan struct{}

	mu      sync.Mutex // guards the fields below
	streams map[*clientStream]struct{}
	total   uint64
	err     error // why it is retired
	closing bool
}

// NewConn returns a connection that owns carrier.
func NewConn(carrier Carrier) *Conn {
	return &Conn{
		carrier: carrier, streams: map[*clientStream]struct{}{},
		retired: make(chan struct{}), done: make(chan struct{}),
	}
}

// Open implements stream.Conn. A request that is whole leaves after Open has
// returned, so its stream is what reports that it could not be sent.
func (c *Conn) Open(ctx context.Context, first stream.Batch) (stream.Client, error) {
	s, request, err := newClientStream(ctx, c, first)
	if err != nil {
		return nil, err
	}
	if err := c.add(s); err != nil {
		s.cancel(err)
		return nil, fmt.Errorf("%w: %w", stream.ErrUnsent, err)
	}
	go s.roundTrip(request)
	if s.upload == nil {
		return s, nil
	}
	if err := s.awaitUpload(); err != nil {
		s.Reset(stream.Cancel)
		return nil, err
	}
	return s, nil
}

// add returns the reason why the connection is retired, if it is.
func (c *Conn) add(s *clientStream) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	c.streams[s] = struct{}{}
	c.total++
	return nil
}

// Saturated implements stream.Conn.
func (*Conn) Saturated() bool { return false }

// Retired implements stream.Conn.
func (c *Conn) Retired() <-chan struct{} { return c.retired }

// Done implements stream.Conn.
func (c *Conn) Done() <-chan struct{} { return c.done }

// Err implements stream.Conn.
func (c *Conn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Drain implements stream.Conn.
func (c *Conn) Drain() { c.Retire(stream.ErrDrained) }

// Retire is Drain with another reason.
func (c *Conn) Retire(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = reason
		close(c.retired)
	}
	c.closeIfIdleLocked()
}

// Close implements stream.Conn.
func (c *Conn) Close(cause error) {
	err := connError(cause)
	c.Retire(err)
	c.mu.Lock()
	defer c.mu.Unlock()
	for s := range c.streams {
		s.cancel(err)
	}
	clear(c.streams)
	c.closeIfIdleLocked()
}

// connError wraps the reason for a lost connection, hiding io.EOF.
func connError(cause error) *stream.ConnError {
	if errors.Is(cause, io.EOF) || errors.Is(cause, io.ErrUnexpectedEOF) {
		cause = errors.New("the server closed it early")
	}
	return &stream.ConnError{Cause: cause}
}

func (c *Conn) remove(s *clientStream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.streams, s)
	c.closeIfIdleLocked()
}

func (c *Conn) closeIfIdleLocked() {
	if c.err == nil || len(c.streams) > 0 || c.closing {
		return
	}
	c.closing = true
	go func() {
		c.carrier.Close()
		close(c.done)
	}()
}

// Stats implements stream.Conn.
func (c *Conn) Stats() stream.ConnStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return stream.ConnStats{
		Transport: c.carrier.Name, Local: c.carrier.Local, Remote: c.carrier.Remote,
		Streams: len(c.streams), TotalStreams: c.total,
	}
}
