// Package httpclient carries a client's streams over an http.RoundTripper: a pool of
// HTTP/1.1 sockets, or an HTTP/3 connection.
package httpclient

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

// A Carrier is what a RoundTripConn sends its requests through.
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

// A RoundTripConn is a stream.ClientConn whose streams are an http.RoundTripper's requests.
type RoundTripConn struct {
	carrier       Carrier
	retired, done chan struct{}

	mu      sync.Mutex // guards the fields below
	streams map[*clientStream]struct{}
	total   uint64
	err     error // why it is retired
	closing bool
}

// NewRoundTripConn returns a connection that owns carrier.
func NewRoundTripConn(carrier Carrier) *RoundTripConn {
	return &RoundTripConn{
		carrier: carrier, streams: map[*clientStream]struct{}{},
		retired: make(chan struct{}), done: make(chan struct{}),
	}
}

// Open implements stream.ClientConn. A request that is whole leaves after Open has
// returned, so its stream is what reports that it could not be sent.
func (c *RoundTripConn) Open(ctx context.Context, first stream.Batch) (stream.Client, error) {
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
func (c *RoundTripConn) add(s *clientStream) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		return c.err
	}
	c.streams[s] = struct{}{}
	c.total++
	return nil
}

// Saturated implements stream.ClientConn.
func (*RoundTripConn) Saturated() bool { return false }

// Retired implements stream.ClientConn.
func (c *RoundTripConn) Retired() <-chan struct{} { return c.retired }

// Done implements stream.ClientConn.
func (c *RoundTripConn) Done() <-chan struct{} { return c.done }

// Err implements stream.ClientConn.
func (c *RoundTripConn) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// Drain implements stream.ClientConn.
func (c *RoundTripConn) Drain() { c.Retire(stream.ErrDrained) }

// Retire is Drain with another reason.
func (c *RoundTripConn) Retire(reason error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.err = reason
		close(c.retired)
	}
	c.closeIfIdleLocked()
}

// Close implements stream.ClientConn.
func (c *RoundTripConn) Close(cause error) {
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

func (c *RoundTripConn) remove(s *clientStream) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.streams, s)
	c.closeIfIdleLocked()
}

func (c *RoundTripConn) closeIfIdleLocked() {
	if c.err == nil || len(c.streams) > 0 || c.closing {
		return
	}
	c.closing = true
	go func() {
		c.carrier.Close()
		close(c.done)
	}()
}

// Stats implements stream.ClientConn.
func (c *RoundTripConn) Stats() stream.ConnStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	return stream.ConnStats{
		Transport: c.carrier.Name, Local: c.carrier.Local, Remote: c.carrier.Remote,
		Streams: len(c.streams), TotalStreams: c.total,
	}
}
