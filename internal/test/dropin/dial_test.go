//nolint:staticcheck // This file is about deprecated functions, which must work.
package dropin

import (
	"context"
	"errors"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/fixture"
)

func onBothDials(t *testing.T, test func(*testing.T, dialFunc)) {
	t.Run("grpc-go", func(t *testing.T) { test(t, grpc.Dial) })
	t.Run("Dial", func(t *testing.T) { test(t, checked(godwit.Dial)) })
}

func TestDialConnectsAtOnceAndResolvesNothing(t *testing.T) {
	onBothDials(t, func(t *testing.T, dial dialFunc) {
		address := start(t, (*grpc.Server).Serve, newStock())
		asked := make(chan string, 1)
		conn := connect(t, dial, "bufnet", grpc.WithInsecure(), grpc.WithDialer(func(name string, _ time.Duration) (net.Conn, error) {
			asked <- name
			return net.Dial("tcp", address)
		}))
		equal(t, "what the dialer was given", fixture.Await(t, asked, "the dialer"), "bufnet")
		awaitState(t, conn, connectivity.Ready)
	})
}

func TestWithBlockReturnsAReadyClient(t *testing.T) {
	onBothDials(t, func(t *testing.T, dial dialFunc) {
		equal(t, "the state", connect(t, dial, stockTarget(t), grpc.WithBlock()).GetState(), connectivity.Ready)
	})
}

func TestWithBlockFailures(t *testing.T) {
	onBothDials(t, func(t *testing.T, dial dialFunc) {
		dead := deadAddress(t)
		conn, err := dial(dead, plaintext, grpc.WithBlock(), grpc.WithTimeout(20*time.Millisecond))
		equal(t, "the client", conn, nil)
		equal(t, "the error of WithTimeout", err, context.DeadlineExceeded)

		_, err = dial(dead, plaintext, grpc.WithBlock(), grpc.FailOnNonTempDialError(true))
		wantError(t, err, "connection refused")
		_, wraps := errors.AsType[*net.OpError](err)
		equal(t, "the dialer's error is wrapped", wraps, true)
		equal(t, "Temporary", err.(interface{ Temporary() bool }).Temporary(), false)
	})
}

func TestDialContextEndsWithItsContext(t *testing.T) {
	for name, dial := range map[string]func(context.Context, string, ...grpc.DialOption) (*grpc.ClientConn, error){
		"grpc-go": grpc.DialContext, "DialContext": godwit.DialContext,
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(fixture.Context(t))
			dials := 0
			// By the second attempt, the failure of the first has been noted.
			_, err := dial(ctx, "name", plaintext, grpc.WithReturnConnectionError(), grpc.WithBackoffMaxDelay(time.Millisecond),
				grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
					if dials++; dials == 2 {
						cancel()
					}
					return nil, errors.New("the line is busy")
				}))
			wantError(t, err, "context canceled", "the line is busy")

			// Without WithBlock, the context does not matter.
			conn, err := dial(ctx, stockTarget(t), plaintext)
			fixture.OK(t, err)
			defer conn.Close()
			fixture.OK(t, echo(fixture.Context(t), conn))
		})
	}
}

type brokenResolver struct{}

func (brokenResolver) Scheme() string { return "broken" }

func (brokenResolver) Build(resolver.Target, resolver.ClientConn, resolver.BuildOptions) (resolver.Resolver, error) {
	return nil, errors.New("no directory")
}

func TestDialReportsBadOptionsAndResolvers(t *testing.T) {
	onBothDials(t, func(t *testing.T, dial dialFunc) {
		_, err := dial("broken:///echo", plaintext, grpc.WithResolvers(brokenResolver{}))
		wantError(t, err, "failed to start resolver: no directory")
		_, err = dial("localhost:1")
		wantError(t, err, "grpc: no transport security set")
	})
}
