package call

import (
	"context"
	"time"

	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// maxOverdue bounds the handlers that go on after their calls have ended, on the
// transports that cannot count them against a connection.
const maxOverdue = 4096

// findDeadline returns the call's deadline, or zero.
func (c *serverCall) findDeadline(req *protocol.Request) time.Time {
	var deadline time.Time
	if req.HasTimeout {
		deadline = c.arrived().Add(req.Timeout)
	}
	link := c.stream.Link()
	if !link.PerRequest && !link.Cancellable {
		return deadline
	}
	limit, limited := link.Context.Deadline()
	if limited && (deadline.IsZero() || limit.Before(deadline)) {
		return limit
	}
	return deadline
}

func (c *serverCall) arrived() time.Time {
	if queued, ok := c.stream.(stream.Multiplexed); ok {
		return queued.Arrived()
	}
	return time.Now()
}

func (c *serverCall) expired() bool { return !c.deadline.IsZero() && time.Until(c.deadline) <= 0 }

// serveByDeadline is observe for a call with a deadline, which ends it on every
// transport: before the handler returns, and while its reply waits for the client.
func (c *serverCall) serveByDeadline(req *protocol.Request) {
	if tethered, ok := c.stream.(stream.Tethered); ok && tethered.Tethered(!c.method.kind.Unary()) {
		c.serveUntethered(*req, tethered)
		return
	}
	timer := time.AfterFunc(time.Until(c.deadline), c.expire)
	defer timer.Stop()
	if queued, ok := c.stream.(stream.Multiplexed); ok {
		defer queued.DeliverBy(c.deadline.Add(statusGrace))
	}
	c.observe(req)
}

// serveUntethered runs the handler on another goroutine, so that this one can return
// at the deadline and let the transport finish the response.
func (c *serverCall) serveUntethered(req protocol.Request, transport stream.Tethered) {
	returned, expired := make(chan struct{}), make(chan struct{})
	timer := time.AfterFunc(time.Until(c.deadline), func() {
		c.expire()
		close(expired)
	})
	defer timer.Stop()
	go func() {
		defer close(returned)
		c.observe(&req)
	}()
	select {
	case <-returned:
		return
	case <-expired:
	}
	overdue := &c.server.overdue
	if overdue.Add(1) > maxOverdue {
		<-returned
		overdue.Add(-1)
		return
	}
	transport.Untether(returned)
	go func() {
		<-returned
		overdue.Add(-1)
	}()
}

// expire ends the call at its deadline.
func (c *serverCall) expire() {
	c.cancel(context.DeadlineExceeded)
	c.stream.StopRecv(context.DeadlineExceeded)
	c.interrupt(status.FromContextError(context.DeadlineExceeded))
}
