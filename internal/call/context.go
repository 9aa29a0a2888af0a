package call

import (
	"context"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// A callContext is a call as a context. Its channel, timer and metadata are made
// only when asked for.
type callContext serverCall

// callKey finds the call from any context derived from its own.
type callKey struct{}

func fromContext(ctx context.Context) *serverCall {
	c, _ := ctx.Value(callKey{}).(*serverCall)
	return c
}

func (c *serverCall) startContext(req *protocol.Request) {
	c.ctx = (*callContext)(c)
	if !grpcKeys.known {
		c.ctx = grpc.NewContextWithServerTransportStream(metadata.NewIncomingContext(c.ctx, c.incoming()), c.transport())
	}
	if req.HasTimeout {
		var start time.Time
		if queued, ok := c.stream.(stream.Queued); ok {
			start = queued.Arrived()
		} else {
			start = time.Now()
		}
		c.deadline = start.Add(req.Timeout)
	}
	link := c.stream.Link()
	if link.PerRequest || link.Cancellable {
		if limit, ok := link.Context.Deadline(); ok && (c.deadline.IsZero() || limit.Before(c.deadline)) {
			c.deadline = limit
		}
	}
	// A unary call with its request in hand cannot block here, so it needs
	// a timer only if its handler asks for Done.
	if !c.deadline.IsZero() && c.method != nil && (c.method.unary == nil || !c.stream.Complete()) {
		c.mu.Lock()
		c.armTimer()
		c.mu.Unlock()
	}
	if c.method != nil && c.method.unary != nil && link.CostlyWatch {
		c.unwatched.Store(true)
	} else {
		c.stream.Watch((*callWatcher)(c))
	}
}

// watch makes up for a Watch that was put off.
func (c *serverCall) watch() {
	if c.unwatched.Load() && c.unwatched.Swap(false) {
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

func (c *serverCall) expired() bool { return !c.deadline.IsZero() && time.Until(c.deadline) <= 0 }

// armTimer is called with mu held.
func (c *serverCall) armTimer() {
	if x := c.more(); x.timer == nil && c.err == nil && !c.deadline.IsZero() {
		x.timer = time.AfterFunc(time.Until(c.deadline), c.expire)
	}
}

// expire ends the call at its deadline, whatever the handler is doing.
func (c *serverCall) expire() {
	c.cancel(context.DeadlineExceeded)
	c.stream.StopRecv(context.DeadlineExceeded)
	if c.sendMu.TryLock() {
		// Stats handlers hear of this from the handler's goroutine, in End.
		c.endUnannouncedAndUnlock(status.FromContextError(context.DeadlineExceeded))
	} else {
		c.interruptSend()
	}
}

// interruptSend is called when sendMu is held by another goroutine.
func (c *serverCall) interruptSend() {
	c.mu.Lock()
	ending := c.ended || c.ending
	c.mu.Unlock()
	if !ending {
		c.stream.Reset(stream.Cancel) // a send is waiting for the client
	}
}

func (c *serverCall) cancel(err error) {
	c.mu.Lock()
	c.cancelAndUnlock(err)
}

func (c *serverCall) cancelAndUnlock(err error) {
	x := c.extras
	first := c.err == nil
	if first {
		c.err = err
	}
	if x == nil || !first {
		c.mu.Unlock()
		return
	}
	if x.done != nil {
		close(x.done)
	}
	// A timer that is due still has the call to end.
	if x.timer != nil && err != context.DeadlineExceeded { //nolint:errorlint // one of two exact values
		x.timer.Stop()
	}
	children := x.children
	x.children = nil
	c.mu.Unlock()
	for ; children != nil; children = children.next {
		children.cancel()
	}
}

// contextError returns the status of a call that is cancelled or expired.
func (c *serverCall) contextError() error {
	if err := c.knownError(); err != nil {
		return status.FromContextError(err).Err()
	}
	return nil
}

func (ctx *callContext) Deadline() (time.Time, bool) { return ctx.deadline, !ctx.deadline.IsZero() }

func (ctx *callContext) Done() <-chan struct{} {
	c := (*serverCall)(ctx)
	c.watch()
	c.mu.Lock()
	defer c.mu.Unlock()
	x := c.more()
	if x.done == nil {
		if x.done = make(chan struct{}); c.err != nil {
			close(x.done)
		}
		c.armTimer()
	}
	return x.done
}

func (ctx *callContext) Err() error {
	c := (*serverCall)(ctx)
	c.watch()
	return c.knownError()
}

func (c *serverCall) knownError() error {
	c.mu.Lock()
	if err := c.err; err != nil || !c.expired() {
		c.mu.Unlock()
		return err
	}
	c.cancelAndUnlock(context.DeadlineExceeded)
	return context.DeadlineExceeded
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

// A child is a derived context's way to be cancelled.
type child struct {
	cancel     func()
	prev, next *child
	stopped    bool
}

// AfterFunc lets package context derive from a call without a goroutine. It
// passes only functions that cancel a context, so they are run in place.
func (ctx *callContext) AfterFunc(f func()) (stop func() bool) {
	c := (*serverCall)(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil {
		go f() // the caller holds a lock that f takes
		return func() bool { return false }
	}
	c.armTimer()
	x := c.more()
	node := &child{cancel: f, next: x.children}
	if node.next != nil {
		node.next.prev = node
	}
	x.children = node
	return func() bool { return c.removeChild(node) }
}

func (c *serverCall) removeChild(node *child) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err != nil || node.stopped {
		return false
	}
	if node.prev != nil {
		node.prev.next = node.next
	} else {
		c.extras.children = node.next
	}
	if node.next != nil {
		node.next.prev = node.prev
	}
	*node = child{stopped: true}
	return true
}

// Draining returns a channel that is closed when the server wants the call of
// ctx to end, or nil if ctx belongs to no call.
func Draining(ctx context.Context) <-chan struct{} {
	if c := fromContext(ctx); c != nil {
		return c.stream.Link().Draining
	}
	return nil
}
