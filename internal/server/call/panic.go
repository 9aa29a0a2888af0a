package call

import (
	"context"
	"fmt"
	"runtime/debug"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errPanicked = status.Error(codes.Internal, "the handler panicked")

// panicked takes the value that a deferred function recovered, which is nil
// after runtime.Goexit.
func (c *serverCall) panicked(value any) {
	if value != nil && c.server.config.Crash {
		c.crash(value)
	}
	c.server.panics.Add(1)
	if value == nil {
		value = "runtime.Goexit"
	}
	c.server.config.Logger.ErrorContext(c.ctx, "godwit: handler panicked",
		"method", c.name, "panic", fmt.Sprint(value), "stack", string(debug.Stack()))
}

// crash ends the process. The frames that panicked are still on the stack.
func (c *serverCall) crash(value any) {
	link := c.stream.Link()
	if mayBeRecovered := link.PerRequest || link.HTTPMajor != 2; !mayBeRecovered {
		panic(value)
	}
	// An HTTP server recovers from panics on its own goroutines.
	report := fmt.Sprintf("%v\n\n%s", value, debug.Stack())
	go func() { panic(report) }()
	select {}
}

// endPanicked allows for a stats handler that has panicked, perhaps after the
// status was sent, and will again.
func (c *serverCall) endPanicked() {
	defer c.cancel(context.Canceled)
	defer c.recoverFromStats()
	c.end(status.Convert(errPanicked))
}

func (c *serverCall) recoverFromStats() {
	if value := recover(); value != nil {
		c.panicked(value)
	}
}
