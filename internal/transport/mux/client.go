package mux

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
)

// A Client is a client's end of a connection. It implements stream.ClientConn.
type Client struct {
	Conn
	greeted chan struct{}
	retired chan struct{}

	// Conn.mu guards the fields below.
	maxStreams int64
	openers    waiters
	why        error // of retiring
}

// NewClient returns a connection that is to be given a wire format with Start, and
// then to Greet.
func NewClient(name string, nc net.Conn, config *Config) *Client {
	c := &Client{maxStreams: math.MaxInt64, greeted: make(chan struct{}), retired: make(chan struct{})}
	c.init(name, nc, config, c)
	return c
}

// Greet starts the reader and waits for the server's settings. If it fails the
// connection is closed.
func (c *Client) Greet(ctx context.Context) error {
	go c.Read(nil, func(error) {}) // Err has the cause.
	select {
	case <-c.greeted:
		return nil
	case <-c.retired:
	case <-ctx.Done():
	}
	select {
	case <-c.greeted: // It was then retired at once, which its user will see.
		return nil
	default:
	}
	c.Abort(context.Cause(ctx))
	<-c.Done()
	return c.Err()
}

// Open implements stream.ClientConn.
func (c *Client) Open(ctx context.Context, first stream.Batch) (stream.Client, error) {
	s := c.newStream(ctx)
	c.mu.Lock()
	err := c.awaitSlotLocked(ctx, &first)
	if err != nil {
		c.passSlotLocked()
		c.mu.Unlock()
		first.Data.Free()
		return nil, err
	}
	s.id = (c.lastID + 1) | 1
	c.lastID = s.id
	c.addStreamLocked(&s.Stream)
	if s.id >= maxStreamID-2 {
		c.retireLocked(stream.ErrDrained)
	}
	c.rouseKeepaliveLocked()

	// Requests must start in the order of their ids, so a head never waits.
	if first.Data.HasGap() || !c.fitsLocked(&s.Stream, first.Data.Len()) {
		c.writer.part = Part{Head: first.Head}
		c.frameLocked(&s.Stream, nil, nil)
		first.Head = nil
	}
	c.passSlotLocked()
	if first.Data.HasGap() {
		_ = c.sendBorrowedAndUnlock(&s.Stream, first) // Response reports what ended the stream.
		return s, nil
	}
	c.queueLocked(&s.Stream, &first)
	c.sentAndUnlock(first.End)
	return s, nil
}

func (c *Client) awaitSlotLocked(ctx context.Context, first *stream.Batch) error {
	for c.why == nil && !c.hasSlotLocked() {
		err := c.openers.wait(ctx, &c.mu, &c.waiters)
		if err != nil {
			return err
		}
	}
	if c.why != nil {
		return fmt.Errorf("%w: %w", stream.ErrUnsent, c.why)
	}
	if !c.peerTakesLocked(first) {
		return fmt.Errorf("%w (%d bytes)", stream.ErrHeadTooLarge, c.peer.headList)
	}
	return nil
}

// hasSlotLocked also holds callers back while the socket is behind, since a request's
// head is framed at once.
func (c *Client) hasSlotLocked() bool {
	return int64(len(c.streams)) < c.maxStreams && !c.behindLocked()
}

// passSlotLocked wakes the next waiting caller, who wakes the next in turn.
func (c *Client) passSlotLocked() {
	if !c.openers.empty() && c.hasSlotLocked() {
		c.openers.wakeFirst()
	}
}

// Saturated implements stream.ClientConn.
func (c *Client) Saturated() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return int64(len(c.streams)) >= c.maxStreams
}

// Retired implements stream.ClientConn.
func (c *Client) Retired() <-chan struct{} { return c.retired }

// Err implements stream.ClientConn.
func (c *Client) Err() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.why
}

// Drain implements stream.ClientConn.
func (c *Client) Drain() {
	c.mu.Lock()
	defer c.flushAndUnlock()
	c.retireLocked(stream.ErrDrained)
	c.closeIfDrainedLocked()
}

// Close implements stream.ClientConn. What is already framed is still written, if
// the server takes it promptly.
func (c *Client) Close(cause error) {
	c.sock.EndWithin(closeTimeout)
	c.mu.Lock()
	defer c.flushAndUnlock()
	c.goAwayLocked(0, stream.NoError, "")
	c.closeLocked(cause, prompt)
}

func (c *Client) retireLocked(why error) {
	if c.why == nil {
		c.why = why
		close(c.retired)
		c.openers.wake()
	}
}

func (c *Client) closeIfDrainedLocked() {
	if c.why != nil && c.openLocked() && len(c.streams) == 0 {
		c.goAwayLocked(0, stream.NoError, "")
		c.closeLocked(c.why, prompt)
	}
}

// The rest is the client's role.

func (*Client) startLocked(s Settings) Settings { return s }
func (*Client) framesReadLocked()               {}
func (*Client) onPingLocked(uint64, bool) error { return nil }
func (*Client) lastServedLocked() uint32        { return 0 }
func (*Client) ignoresLocked(uint32) bool       { return false }
func (*Client) busyLocked() bool                { return false }

func (c *Client) pingsLocked() bool { return len(c.streams) > 0 || c.config.PermitWithoutStream }
func (c *Client) roomLocked()       { c.passSlotLocked() }

func (c *Client) planEndLocked() flushPlan {
	if c.sharedLocked() {
		return afterOthers
	}
	return atOnce
}

func (c *Client) onSettingsLocked(s Settings, first bool) {
	if s.MaxStreams >= 0 {
		c.maxStreams = s.MaxStreams
		c.passSlotLocked()
	}
	if first {
		close(c.greeted)
	}
}

func (c *Client) onBlock(id uint32, block *h2wire.Block, end bool) error {
	found, err := c.find(id)
	switch {
	case err != nil:
		return err
	case found == nil:
		return c.onClosed(id)
	}
	if code, reason := found.blockFault(block); code != stream.NoError {
		return c.OnFault(id, code, reason)
	}
	s, _ := found.side.(*clientStream)
	if s.head == nil { // Only the reader sets it.
		return s.onResponse(block, end)
	}
	s.trailersLen = block.Head.WireLen
	return c.onTrailers(found, block, end)
}

func (c *Client) onGoAwayLocked(last uint32, notice *stream.GoAwayError) {
	c.retireLocked(notice)
	if notice.Code != stream.NoError {
		c.why = notice // It says more than a graceful one before it.
	}
	refused := fmt.Errorf("%w: %w", stream.ErrRefused, notice)
	for id, s := range c.streams {
		if id > last {
			c.lastReset = max(c.lastReset, id)
			c.closeStreamLocked(s, refused)
		}
	}
	c.closeIfDrainedLocked()
}

func (c *Client) streamClosedLocked() {
	c.passSlotLocked()
	c.closeIfDrainedLocked()
}

// closingLocked adds the server's GOAWAY, which usually says more, to the cause.
func (c *Client) closingLocked(cause error) error {
	c.retireLocked(&stream.ConnError{Cause: cause})
	if notice, ok := errors.AsType[*stream.GoAwayError](c.why); ok {
		return fmt.Errorf("%w; before that, %s", cause, notice.Error())
	}
	return cause
}
