package provider

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A TimeLimit is how long the proxy waits for the broker to do something. A
// client that hears only of a deadline would take it for its own.
type TimeLimit struct {
	Time time.Duration
	// Task completes the sentence "the broker did not ...".
	Task string
}

// Apply returns a context that ends at the limit, with the limit as its cause.
func (l *TimeLimit) Apply(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, l.Time, l)
}

func (l *TimeLimit) Error() string {
	return fmt.Sprintf("the broker did not %s within %v", l.Task, l.Time)
}

// ContextError turns an ended context into a status.
func ContextError(ctx context.Context) error {
	if limit, ok := errors.AsType[*TimeLimit](context.Cause(ctx)); ok {
		return status.Error(codes.DeadlineExceeded, limit.Error())
	}
	return status.FromContextError(ctx.Err()).Err()
}
