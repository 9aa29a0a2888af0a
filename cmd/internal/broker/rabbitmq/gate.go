package rabbitmq

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// A gate bounds the goroutines inside the client libraries, whose calls take no
// context and wait for as long as the broker does.
type gate chan struct{}

func (g gate) enter(ctx context.Context) error {
	select {
	case g <- struct{}{}:
		return nil
	default:
	}
	select {
	case g <- struct{}{}:
		return nil
	case <-ctx.Done():
		return provider.ContextError(ctx)
	}
}

func (g gate) leave() { <-g }

// do runs call behind the gate and stops waiting for it when the context ends.
// If the call succeeds after that, undo, which may be nil, releases its result.
func (g gate) do(ctx context.Context, call func() error, undo func()) error {
	if err := g.enter(ctx); err != nil {
		return err
	}
	result := make(chan error)
	go func() {
		defer g.leave()
		err := contain(call)
		select {
		case result <- err:
		case <-ctx.Done():
			if err == nil && undo != nil {
				undo()
			}
		}
	}()
	select {
	case err := <-result:
		return toStatus(err)
	case <-ctx.Done():
		return provider.ContextError(ctx)
	}
}

// contain turns a panic into an error. The stream library panics when a
// connection closes under a request, and one client's bad luck must not end
// the process.
func contain(call func() error) (err error) {
	defer func() {
		switch cause := recover().(type) {
		case nil:
		case redialFailure:
			err = cause.err
		default:
			err = status.Errorf(codes.Unavailable, "the RabbitMQ client failed: %v", cause)
		}
	}()
	return call()
}
