package dropin

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
)

// A countedResolver knows how often it has been built and closed.
type countedResolver struct {
	*manual.Resolver
	built, closed atomic.Int64
}

func resolving(scheme string, addresses ...string) *countedResolver {
	r := &countedResolver{Resolver: manual.NewBuilderWithScheme(scheme)}
	var state resolver.State
	for _, address := range addresses {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: address})
	}
	r.InitialState(state)
	r.BuildCallback = func(resolver.Target, resolver.ClientConn, resolver.BuildOptions) { r.built.Add(1) }
	r.CloseCallback = func() { r.closed.Add(1) }
	return r
}

func TestTheClientsLifeCycle(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		l := &countingListener{Listener: fixture.Listen(t)}
		startOn(t, (*grpc.Server).Serve, newStock(), l)
		r := resolving("test", l.Addr().String())
		var ends atomic.Int64
		conn := connect(t, dial, "test:///echo", grpc.WithResolvers(r), grpc.WithStatsHandler(&hooks{conn: func(event stats.ConnStats) {
			if _, ended := event.(*stats.ConnEnd); ended {
				ends.Add(1)
			}
		}}))
		equal(t, "the state at first", conn.GetState(), connectivity.Idle)
		equal(t, "resolvers at first", r.built.Load(), 0)

		conn.Connect()
		equal(t, "resolvers once Connect has returned", r.built.Load(), 1)
		equal(t, "idle after Connect", conn.GetState() == connectivity.Idle, false)
		awaitState(t, conn, connectivity.Ready)
		stream, err := echopb.NewEchoClient(conn).Bidi(fixture.Context(t))
		fixture.OK(t, err)
		fixture.OK(t, echo(fixture.Context(t), conn))

		fixture.OK(t, conn.Close())
		equal(t, "the state after Close", conn.GetState(), connectivity.Shutdown)
		equal(t, "resolvers built", r.built.Load(), 1)
		equal(t, "resolvers closed", r.closed.Load(), 1)
		equal(t, "connections made", l.accepted.Load(), 1)
		equal(t, "connections ended", ends.Load(), 1)
		if _, err = stream.Recv(); err == nil {
			t.Error("a stream outlived Close")
		}
		wantCode(t, echo(fixture.Context(t), conn), codes.Canceled)
		wantCode(t, conn.Close(), codes.Canceled)
		conn.Connect()
		conn.ResetConnectBackoff()
		equal(t, "resolvers built after Close", r.built.Load(), 1)
	})
}

func TestClosesAtTheSameTimeEndTheEngine(t *testing.T) {
	target := stockTarget(t)
	for range 300 {
		conn := connect(t, godwit.NewClientConn, target)
		engine, err := godwit.ClientOf(conn)
		fixture.OK(t, err)
		conn.Connect()
		var all sync.WaitGroup
		for range 4 {
			all.Go(func() { _ = conn.Close() })
		}
		all.Wait()
		equal(t, "the engine's state", engine.GetState(), connectivity.Shutdown)
	}
}

func TestCloseBeforeAnyUse(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		r := resolving("test", deadAddress(t))
		conn := connect(t, dial, "test:///echo", grpc.WithResolvers(r))
		fixture.OK(t, conn.Close())
		wantCode(t, echo(fixture.Context(t), conn), codes.Canceled)
		equal(t, "resolvers built", r.built.Load(), 0)
	})
}

func TestIdlenessIsShownAndLeft(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		r := resolving("test", start(t, (*grpc.Server).Serve, newStock()))
		conn := connect(t, dial, "test:///echo", grpc.WithResolvers(r), grpc.WithIdleTimeout(50*time.Millisecond))
		for range 3 {
			built := r.built.Load()
			conn.Connect()
			equal(t, "resolvers that Connect built", r.built.Load()-built, 1)
			awaitState(t, conn, connectivity.Idle)
			fixture.OK(t, echo(fixture.Context(t), conn))
			awaitState(t, conn, connectivity.Idle)
		}
	})
}

func TestConnectAfterALostConnection(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		address := start(t, (*grpc.Server).Serve, newStock())
		sockets := make(chan net.Conn, 1)
		conn := connect(t, dial, "passthrough:///echo", grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
			socket, err := net.Dial("tcp", address)
			sockets <- socket
			return socket, err
		}))
		fixture.OK(t, echo(fixture.Context(t), conn))
		equal(t, "the state once a call has succeeded", conn.GetState(), connectivity.Ready)
		for range 3 {
			fixture.OK(t, (<-sockets).Close())
			awaitState(t, conn, connectivity.Idle)
			conn.Connect()
			awaitState(t, conn, connectivity.Ready)
		}
	})
}

func TestResetConnectBackoff(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		address := start(t, (*grpc.Server).Serve, newStock())
		var dials atomic.Int64
		conn := connect(t, dial, "passthrough:///echo",
			grpc.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Hour, MaxDelay: time.Hour, Multiplier: 1}}),
			grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) {
				if dials.Add(1) == 1 {
					return nil, errors.New("not yet")
				}
				return net.Dial("tcp", address)
			}))
		wantError(t, echo(fixture.Context(t), conn), "Unavailable", "not yet")
		awaitState(t, conn, connectivity.TransientFailure)
		conn.ResetConnectBackoff()
		awaitState(t, conn, connectivity.Ready)
	})
}

//nolint:staticcheck // Deprecated functions must work.
func TestTargetsAreReadAsGRPCGoReadsThem(t *testing.T) {
	refuse := grpc.WithContextDialer(func(context.Context, string) (net.Conn, error) { return nil, errors.New("no") })
	for _, target := range []string{"localhost:1", "127.0.0.1:1", "[::1]:1", ":1", "dns:///localhost:1", "passthrough:///name", "unix:relative", "unix:///tmp/absent"} {
		for _, pair := range [][2]dialFunc{{grpc.NewClient, godwit.NewClientConn}, {grpc.Dial, godwit.Dial}} {
			want, got := connect(t, pair[0], target, refuse), connect(t, checked(pair[1]), target, refuse)
			equal(t, "Target", got.Target(), want.Target())
			equal(t, "CanonicalTarget", got.CanonicalTarget(), want.CanonicalTarget())
		}
	}
}

func TestAMalformedTargetFailsCallsAndNotTheConstructor(t *testing.T) {
	onBothClients(t, func(t *testing.T, dial dialFunc) {
		for _, target := range []string{"dns:///localhost:", "unix://host/path", "passthrough:///"} {
			wantCode(t, echo(fixture.Context(t), connect(t, dial, target)), codes.Unavailable)
		}
	})
}

func TestANativeClientGivesAStockOne(t *testing.T) {
	seen := make(chan *grpc.ClientConn, 2)
	intercepted := godwit.WithUnaryInterceptor(func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
		seen <- cc
		return invoke(ctx, method, request, reply, cc, options...)
	})
	for name, option := range map[string]godwit.DialOption{"plain": nil, "intercepted": intercepted} {
		t.Run(name, func(t *testing.T) {
			target := stockTarget(t)
			native, err := godwit.NewClient(target, godwit.WithTransportCredentials(insecure.NewCredentials()), option)
			fixture.OK(t, err)
			fixture.OK(t, echo(fixture.Context(t), native))
			stock, err := native.GRPCConn()
			fixture.OK(t, err)
			equal(t, "the state", stock.GetState(), connectivity.Ready)
			equal(t, "Target", stock.Target(), target)
			fixture.OK(t, echo(fixture.Context(t), stock))
			fixture.OK(t, echoStream(fixture.Context(t), stock))
			equal(t, "streams", native.Snapshot().TotalStreams, 3)
			if option != nil {
				equal(t, "what the interceptor was given", [2]*grpc.ClientConn{<-seen, <-seen}, [2]*grpc.ClientConn{stock, stock})
				fixture.OK(t, native.Close())
			} else {
				fixture.OK(t, stock.Close())
			}
			equal(t, "the native state", native.GetState(), connectivity.Shutdown)
			equal(t, "the stock state", stock.GetState(), connectivity.Shutdown)
		})
	}
}

func TestClientOfTellsTheEnginesApart(t *testing.T) {
	target := stockTarget(t)
	ours := connect(t, godwit.NewClientConn, target)
	fixture.OK(t, echo(fixture.Context(t), ours))
	client, err := godwit.ClientOf(ours)
	fixture.OK(t, err)
	equal(t, "streams", client.Snapshot().TotalStreams, 1)
	fixture.OK(t, client.Close())
	equal(t, "the state", ours.GetState(), connectivity.Shutdown)

	_, err = godwit.ClientOf(connect(t, grpc.NewClient, target))
	wantError(t, err, "grpc-go's own engine")
}
