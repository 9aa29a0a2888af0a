package call

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

// sendGrace is how long the handler of a cancelled call has to send its last words.
// After that, a send that is under way is taken to be waiting for the client.
const sendGrace = time.Second

// follow cancels the call when another context ends: the one that a stats handler
// gave its connection, or that a tap gave the call. As in grpc-go, the status is
// still the handler's to choose.
func (c *serverCall) follow(other context.Context) {
	end := func() {
		c.cancel(other.Err())
		c.stream.StopRecv(other.Err())
		c.watchSends()
	}
	stop := context.AfterFunc(other, end)
	context.AfterFunc(c.getSignal(), func() { stop() })
}

// watchSends keeps the handler of a cancelled call from waiting for its client for ever.
func (c *serverCall) watchSends() {
	time.AfterFunc(sendGrace, func() {
		if !c.resetIfSending() && !c.hasEnded() {
			c.watchSends()
		}
	})
}

func (c *serverCall) hasEnded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.stage == ended
}

// runTap lets the tap refuse the call, or change its context. Its error is a status.
func (c *serverCall) runTap() error {
	ctx, err := c.server.config.Tap(c.ctx, &tap.Info{FullMethodName: c.name, Header: c.incoming()})
	if err != nil {
		if _, ok := status.FromError(err); !ok {
			err = status.Error(codes.PermissionDenied, err.Error())
		}
		return err
	}
	if ctx == c.ctx {
		return nil
	}
	own := c.ctx.Done()
	c.ctx = ctx
	if ctx.Done() != own {
		c.follow(ctx)
	}
	return endedEarly(ctx)
}

// endedEarly returns grpc-go's status for a call whose context has ended before it began.
func endedEarly(ctx context.Context) error {
	if ctx.Err() != nil {
		return status.FromContextError(context.DeadlineExceeded).Err()
	}
	return nil
}

// screen applies what comes before the stats handlers hear of a call.
func (c *serverCall) screen() error {
	if link := c.stream.Link(); link.Cancellable {
		if err := endedEarly(link.Context); err != nil {
			return err
		}
		c.follow(link.Context)
	}
	if c.server.config.Tap != nil {
		return c.runTap()
	}
	return nil
}
