package call

import (
	"context"
	"errors"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// A callContext is a call as a context. Its metadata and its signal are made only
// when asked for, since most handlers want neither.
type callContext serverCall

// A signal is the standard library's context behind a call's Done. Package context
// finds it through Value, and so derives from the call without a goroutine, however
// many values have been added in between.
type signal struct {
	context.Context
	cancel context.CancelFunc
}

// callKey finds the call from any context derived from its own.
type callKey struct{}

func fromContext(ctx context.Context) *serverCall {
	c, _ := ctx.Value(callKey{}).(*serverCall)
	return c
}

func (c *serverCall) startContext() {
	c.ctx = (*callContext)(c)
	if !grpcKeys.known {
		c.ctx = grpc.NewContextWithServerTransportStream(metadata.NewIncomingContext(c.ctx, c.incoming()), c.transport())
	}
	if c.method != nil && c.method.unary != nil && c.stream.Link().CostlyWatch {
		c.unwatched.Store(true)
	} else {
		c.stream.Watch((*callWatcher)(c))
	}
}

// watch makes up for a Watch that was put off.
func (c *serverCall) watch() {
	if c.unwatched.Load() && c.unwatched.CompareAndSwap(true, false) {
		c.stream.Watch((*callWatcher)(c))
	}
}

type callWatcher serverCall

func (w *callWatcher) Aborted(error) {
	// A client resets the stream when its own deadline passes, which is about
	// when ours does.
	c := (*serverCall)(w)
	if c.expired() {
		c.cancel(context.DeadlineExceeded)
	} else {
		c.cancel(context.Canceled)
	}
}

// cancel ends the call's context with err, unless it has ended.
func (c *serverCall) cancel(err error) {
	c.mu.Lock()
	first := c.err == nil
	if first {
		c.err = err
	}
	s := c.signal.Load()
	c.mu.Unlock()
	if !first || s == nil {
		return
	}
	// Only the signal's own timer, which is due, can give it this error.
	if errors.Is(err, context.DeadlineExceeded) && c.expired() {
		return
	}
	s.cancel()
}

// knownError returns the context's error, without asking the transport for news.
func (c *serverCall) knownError() error {
	if c.expired() {
		c.cancel(context.DeadlineExceeded)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.err
}

// contextError returns the status of a call that is cancelled or expired.
func (c *serverCall) contextError() error {
	if err := c.knownError(); err != nil {
		return status.FromContextError(err).Err()
	}
	return nil
}

func (c *serverCall) getSignal() *signal {
	if s := c.signal.Load(); s != nil {
		return s
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.signal.Load(); s != nil {
		return s
	}
	s := new(signal)
	switch {
	case errors.Is(c.err, context.DeadlineExceeded):
		s.Context, s.cancel = context.WithDeadline(context.Background(), time.Time{})
	case c.err == nil && !c.deadline.IsZero():
		s.Context, s.cancel = context.WithDeadline(context.Background(), c.deadline)
	default:
		s.Context, s.cancel = context.WithCancel(context.Background())
	}
	if c.err != nil {
		s.cancel()
	}
	c.signal.Store(s)
	return s
}

func (ctx *callContext) Deadline() (time.Time, bool) { return ctx.deadline, !ctx.deadline.IsZero() }

func (ctx *callContext) Done() <-chan struct{} {
	c := (*serverCall)(ctx)
	c.watch()
	return c.getSignal().Done()
}

func (ctx *callContext) Err() error {
	c := (*serverCall)(ctx)
	c.watch()
	err := c.knownError()
	if err == nil {
		return nil
	}
	// Err must not get ahead of Done, which is about to be closed. context.Cause
	// then finds the signal too.
	s := c.getSignal()
	<-s.Done()
	return s.Err()
}

func (ctx *callContext) Value(key any) any {
	c := (*serverCall)(ctx)
	switch key {
	case callKey{}:
		return c
	case grpcKeys.incoming:
		return c.incoming()
	case grpcKeys.transport:
		if adopt.AskedForCompression() {
			return c.compressionStream()
		}
		return c.transport()
	}
	link := c.stream.Link()
	if s := c.signal.Load(); s != nil {
		// A call that was cancelled with its link has that context's cause.
		own := s.Value(key)
		if own != nil && (link.Context.Err() == nil || !errors.Is(s.Err(), context.Canceled)) {
			return own
		}
	}
	switch {
	case adopt.IsSocketKey(key):
		return adopt.AddressOnly(link.Local, link.Remote)
	case adopt.IsPreparationKey(key):
		return adopt.Preparation(key, codec.ToV2(c.codec))
	}
	return link.Context.Value(key)
}

func (ctx *callContext) String() string { return "godwit call " + ctx.name }

func (c *serverCall) incoming() metadata.MD {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.metadata == nil {
		c.metadata = c.exchange.Metadata()
	}
	return c.metadata
}

// Draining returns a channel that is closed when the server wants the call of
// ctx to end, or nil if ctx belongs to no call.
func Draining(ctx context.Context) <-chan struct{} {
	if c := fromContext(ctx); c != nil {
		return c.stream.Link().Draining
	}
	return nil
}

// Carrier returns the exchange and the link of the call of ctx, or nils if ctx belongs to no call.
func Carrier(ctx context.Context) (protocol.Exchange, *stream.Link) {
	if c := fromContext(ctx); c != nil {
		return c.exchange, c.stream.Link()
	}
	return nil, nil
}
