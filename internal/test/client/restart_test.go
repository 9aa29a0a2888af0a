package client

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
)

// A fleetNode is a backend of either stack.
type fleetNode struct {
	server interface {
		GracefulStop()
		Stop()
	}
	address string
	calls   *atomic.Int64
}

type startNode func(t *testing.T, address string) fleetNode

func startStockNode(t *testing.T, address string) fleetNode {
	backend := fixture.NewBackend(nil).Start(t, fixture.ListenOn(t, "tcp", address))
	return fleetNode{backend, backend.Address, &backend.Calls}
}

func startGodwitNode(t *testing.T, address string) fleetNode {
	node := fleetNode{calls: new(atomic.Int64)}
	node.server, node.address = fixture.StartAt(t, address, godwit.Protocols(godwit.Lean), godwit.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			node.calls.Add(1)
			return next(ctx, request)
		}))
	return node
}

// fleets runs a test against three backends of each kind.
func fleets(t *testing.T, test func(*testing.T, echopb.EchoClient, []fleetNode, startNode)) {
	for _, kind := range []struct {
		name, policy string
		start        startNode
		opt          godwit.DialOption
	}{
		{"grpc-go", "round_robin", startStockNode, nil},
		{"grpc-go", "least_request", startStockNode, nil},
		{"Godwit", "round_robin", startGodwitNode, godwit.WithMaxConnectionsPerAddress(2)},
		{"Godwit", "least_request", startGodwitNode, nil},
		{"lean", "round_robin", startGodwitNode, godwit.WithLean()},
	} {
		t.Run(kind.name+"/"+kind.policy, func(t *testing.T) {
			var (
				fleet     []fleetNode
				addresses []string
			)
			for range 3 {
				node := kind.start(t, "127.0.0.1:0")
				fleet, addresses = append(fleet, node), append(addresses, node.address)
			}
			_, echo := fixture.Dial(t, "fleet:///echo", kind.opt,
				godwit.WithResolvers(fixture.Resolver(addresses...)), godwit.WithDefaultServiceConfig(balancerConfig(kind.policy)))
			test(t, echo, fleet, kind.start)
		})
	}
}

// keepCalling makes unary and streaming calls until the function it returns is
// called, which returns the calls that failed, by the address they were sent to.
func keepCalling(t *testing.T, echo echopb.EchoClient, callers int) (stop func() map[string][]error) {
	var (
		running  sync.WaitGroup
		stopped  atomic.Bool
		mu       sync.Mutex
		failures = map[string][]error{}
	)
	ctx := fixture.Context(t)
	for i := range callers {
		call := []callKind{fixture.Echo, upload}[i%2]
		running.Go(func() {
			for !stopped.Load() {
				var server peer.Peer
				if err := call(ctx, echo, grpc.Peer(&server)); err != nil {
					mu.Lock()
					failures[fmt.Sprint(server.Addr)] = append(failures[fmt.Sprint(server.Addr)], err)
					mu.Unlock()
				}
			}
		})
	}
	stop = func() map[string][]error {
		stopped.Store(true)
		running.Wait()
		return failures
	}
	t.Cleanup(func() { stop() })
	return stop
}

func awaitCalls(t *testing.T, nodes ...fleetNode) {
	t.Helper()
	for _, node := range nodes {
		from := node.calls.Load()
		fixture.Until(t, "calls to "+node.address, func() bool { return node.calls.Load() > from+30 })
	}
}

func TestClientRollingRestartFailsNoCall(t *testing.T) {
	fleets(t, func(t *testing.T, echo echopb.EchoClient, fleet []fleetNode, start startNode) {
		stop := keepCalling(t, echo, 12)
		for i := range fleet {
			awaitCalls(t, fleet...)
			fleet[i].server.GracefulStop()
			fleet[i] = start(t, fleet[i].address)
		}
		awaitCalls(t, fleet...)
		if failures := stop(); len(failures) > 0 {
			t.Error(failures)
		}
	})
}

func TestClientKilledBackendFailsOnlyItsCalls(t *testing.T) {
	const callers = 12
	fleets(t, func(t *testing.T, echo echopb.EchoClient, fleet []fleetNode, _ startNode) {
		// One call is certain to be in flight on the victim.
		var doomed grpc.BidiStreamingClient[echopb.Message, echopb.Message]
		fixture.Until(t, "a stream on the victim", func() bool {
			var err error
			doomed, err = echo.Bidi(fixture.Context(t))
			fixture.OK(t, err)
			fixture.OK(t, doomed.Send(new(echopb.Message)))
			_, err = doomed.Recv()
			fixture.OK(t, err)
			server, _ := peer.FromContext(doomed.Context())
			return server.Addr.String() == fleet[0].address
		})
		stop := keepCalling(t, echo, callers)
		awaitCalls(t, fleet...)
		fleet[0].server.Stop()
		_, err := doomed.Recv()
		fixture.WantStatus(t, err, codes.Unavailable, "")
		awaitCalls(t, fleet[1:]...)
		for address, failures := range stop() {
			if address != fleet[0].address || len(failures) > callers {
				t.Errorf("%d calls to %s failed: %v", len(failures), address, failures)
			}
		}
	})
}
