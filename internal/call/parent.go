package call

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
)

// follow cancels the call when another context ends: the one that a stats handler
// gave its connection, or that a tap gave the call. As in grpc-go, the status is
// still the handler's to choose.
func (c *serverCall) follow(other context.Context) {
	end := func() {
		c.cancel(other.Err())
		c.stream.StopRecv(other.Err())
		if c.sendMu.TryLock() {
			c.sendMu.Unlock()
		} else {
			c.interruptSend()
		}
	}
	stop := context.AfterFunc(other, end)
	(*callContext)(c).AfterFunc(func() { stop() })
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
