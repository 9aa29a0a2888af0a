package channel

import (
	"context"
	"errors"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/client/channel/serviceconfig"
)

// Begin counts a call, which keeps the channel from going idle until End.
func (ch *Channel) Begin() { ch.activity.Add(1<<32 + 1) }

// End undoes Begin.
func (ch *Channel) End() { ch.activity.Add(^uint64(0)) }

// Calls returns how many calls are in progress.
func (ch *Channel) Calls() int { return int(ch.activity.Load() & (1<<31 - 1)) }

// ServiceConfig returns the config in force, and whether it had to wait for the
// resolver's first word.
func (ch *Channel) ServiceConfig(ctx context.Context) (config *serviceconfig.Config, waited bool, err error) {
	for {
		v := ch.view.Load()
		if v.config != nil {
			return v.config, waited, nil
		}
		if err := ch.await(ctx, v); err != nil {
			return nil, false, status.FromContextError(err).Err()
		}
		if ch.ctx.Err() != nil {
			return nil, false, ErrClosed
		}
		waited = true
	}
}

// await waits for the view after v. Its error is the context's.
func (ch *Channel) await(ctx context.Context, v *view) error {
	if v.state == connectivity.Shutdown {
		return nil
	}
	if v.asleep {
		ch.wake()
	}
	select {
	case <-v.changed:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// A Pick is the balancer's choice for one attempt.
type Pick struct {
	Conn     *ReadyConn
	Done     func(balancer.DoneInfo) // to be called when the attempt ends, if set
	Metadata metadata.MD
	Waited   bool
	// Dropped is set with an error when the balancer refused the call for good.
	Dropped bool
}

// Pick chooses a connection, waiting while the channel connects and, with
// waitForReady, also while it fails to. Its errors are statuses.
func (ch *Channel) Pick(ctx context.Context, method string, waitForReady bool) (Pick, error) {
	var lastErr error
	for waited := false; ; waited = true {
		v := ch.view.Load()
		if v.state == connectivity.Shutdown {
			return Pick{Dropped: true}, ErrClosed
		}
		if v.picker != nil {
			result, err := v.picker.Pick(balancer.PickInfo{FullMethodName: method, Ctx: ctx})
			switch {
			case err == nil:
				if conn := readyConn(result.SubConn); conn != nil {
					return Pick{Conn: conn, Done: result.Done, Metadata: result.Metadata, Waited: waited}, nil
				}
				// The balancer is about to hear that the connection is gone.
				if result.Done != nil {
					result.Done(balancer.DoneInfo{})
				}
			case errors.Is(err, balancer.ErrNoSubConnAvailable):
			case isStatus(err):
				return Pick{Dropped: true}, ControlPlaneStatus(err, "received picker error")
			case !waitForReady:
				return Pick{}, status.Error(codes.Unavailable, err.Error())
			default:
				lastErr = err
			}
		}
		if err := ch.await(ctx, v); err != nil {
			code := status.FromContextError(err).Code()
			if lastErr != nil {
				return Pick{}, status.Errorf(code, "latest balancer error: %v", lastErr)
			}
			return Pick{}, status.Errorf(code, "%v while waiting for connections to become ready", err)
		}
	}
}

func readyConn(picked balancer.SubConn) *ReadyConn {
	if sc, ok := picked.(*subConn); ok {
		if conn := sc.ready.Load(); conn != nil && conn.Usable() {
			return conn
		}
	}
	return nil
}

func isStatus(err error) bool {
	_, ok := status.FromError(err)
	return ok
}

// ControlPlaneStatus returns err, unless its code is one that only a server's
// handler may give (gRFC A54).
func ControlPlaneStatus(err error, source string) error {
	switch status.Code(err) {
	case codes.InvalidArgument, codes.NotFound, codes.AlreadyExists, codes.FailedPrecondition,
		codes.Aborted, codes.OutOfRange, codes.DataLoss:
		return status.Errorf(codes.Internal, "%s with illegal status: %v", source, err)
	default:
		return err
	}
}
