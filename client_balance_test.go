package godwit_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/health"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func clientBalancer(name string) string { return `{"loadBalancingConfig":[{"` + name + `":{}}]}` }

func startClientFleet(t *testing.T, hook clientHook) (fleet []*clientBackend, addresses []string) {
	for range 3 {
		backend := startClientBackend(t, hook)
		fleet, addresses = append(fleet, backend), append(addresses, backend.address)
	}
	return fleet, addresses
}

// clientReaches calls until a run of calls has reached exactly these addresses.
func clientReaches(t *testing.T, echo echopb.EchoClient, addresses ...string) {
	t.Helper()
	ctx := clientContext(t)
	clientAwait(t, fmt.Sprint("calls to reach ", addresses), func() bool {
		reached := map[string]bool{}
		for range 30 {
			var server peer.Peer
			clientOK(t, clientEcho(ctx, echo, grpc.Peer(&server)))
			reached[server.Addr.String()] = true
		}
		for _, address := range addresses {
			if !reached[address] {
				return false
			}
		}
		return len(reached) == len(addresses)
	})
}

func clientAwaitState(t *testing.T, cc *godwit.ClientConn, want connectivity.State) {
	t.Helper()
	ctx := clientContext(t)
	for state := cc.GetState(); state != want; state = cc.GetState() {
		if !cc.WaitForStateChange(ctx, state) {
			t.Fatalf("the state is %v, want %v", state, want)
		}
	}
}

func TestClientFollowsTheResolver(t *testing.T) {
	_, addresses := startClientFleet(t, nil)
	r := clientResolver(clientDeadAddress(t), addresses[1], addresses[2])
	_, echo := clientDial(t, "fleet:///echo", godwit.WithResolvers(r))
	clientReaches(t, echo, addresses[1])

	update := func(config string, addresses ...string) error {
		state := clientAddresses(addresses...)
		state.ServiceConfig = r.CC().ParseServiceConfig(config)
		return r.CC().UpdateState(state)
	}
	clientOK(t, update(clientBalancer("round_robin"), addresses...))
	clientReaches(t, echo, addresses...)
	clientOK(t, update(clientBalancer("least_request"), addresses[:2]...))
	clientReaches(t, echo, addresses[:2]...)

	// A bad config or an error leaves the last good one in force.
	clientEqual(t, "bad config", update("{", addresses[1:]...), balancer.ErrBadResolverState)
	r.CC().ReportError(errors.New("the registry is down"))
	clientReaches(t, echo, addresses[1:]...)

	clientOK(t, update(`{"methodConfig":[{"name":[{}],"maxResponseMessageBytes":3}]}`, addresses[0]))
	clientWant(t, clientEcho(clientContext(t), echo, grpc.MaxCallRecvMsgSize(100)), codes.ResourceExhausted, "7 vs. 3")
}

func TestLeastRequestAvoidsABusyBackend(t *testing.T) {
	_, addresses := startClientFleet(t, nil)
	_, echo := clientDial(t, "fleet:///echo", godwit.WithResolvers(clientResolver(addresses[:2]...)),
		godwit.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"least_request_experimental":{"choiceCount":10}}]}`))
	clientReaches(t, echo, addresses[:2]...)

	ctx, cancel := context.WithCancel(clientContext(t))
	defer cancel()
	stream, err := echo.Bidi(ctx)
	clientOK(t, err)
	busy, _ := peer.FromContext(stream.Context())
	// All ten draws are the busy backend for one call in 1,024.
	shared := 0
	for range 100 {
		var server peer.Peer
		clientOK(t, clientEcho(ctx, echo, grpc.Peer(&server)))
		if server.Addr.String() == busy.Addr.String() {
			shared++
		}
	}
	if shared > 10 {
		t.Errorf("%d calls of 100 went to the backend with an open stream", shared)
	}
	cancel()
	clientReaches(t, echo, addresses[:2]...)
}

func TestClientReportsResolverFailures(t *testing.T) {
	address := startClientBackend(t, nil).address
	for want, speak := range map[string]func(resolver.ClientConn){
		"the registry is down": func(cc resolver.ClientConn) { cc.ReportError(errors.New("the registry is down")) },
		"zero addresses":       func(cc resolver.ClientConn) { _ = cc.UpdateState(resolver.State{}) },
		"error parsing service config": func(cc resolver.ClientConn) {
			state := clientAddresses(address)
			state.ServiceConfig = cc.ParseServiceConfig("[")
			_ = cc.UpdateState(state)
		},
	} {
		_, echo := clientDial(t, "fleet:///echo", godwit.WithResolvers(clientScript(speak)))
		clientWant(t, clientEcho(clientContext(t), echo), codes.Unavailable, want)
		if want == "error parsing service config" {
			_, echo = clientDial(t, "fleet:///echo", godwit.WithResolvers(clientScript(speak)), godwit.WithDisableServiceConfig())
			clientOK(t, clientEcho(clientContext(t), echo))
		}
	}
}

// A clientScript is a resolver that says one thing.
type clientScript func(resolver.ClientConn)

func (clientScript) Scheme() string                        { return "fleet" }
func (clientScript) ResolveNow(resolver.ResolveNowOptions) {}
func (clientScript) Close()                                {}

func (s clientScript) Build(_ resolver.Target, cc resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	s(cc)
	return s, nil
}

// clientPicker is a user's balancer: it sends calls to the address that their
// metadata names.
type clientPicker struct{ ready map[string]balancer.SubConn }

var clientPicksDone atomic.Int64

func init() {
	balancer.Register(base.NewBalancerBuilder("by_metadata", clientPicker{}, base.Config{HealthCheck: true}))
}

func (clientPicker) Build(info base.PickerBuildInfo) balancer.Picker {
	p := clientPicker{map[string]balancer.SubConn{}}
	for sc, about := range info.ReadySCs {
		p.ready[about.Address.Addr] = sc
	}
	return p
}

func (p clientPicker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
	md, _ := metadata.FromOutgoingContext(info.Ctx)
	if len(md["to"]) == 0 {
		return balancer.PickResult{}, status.Error(codes.NotFound, "no address")
	}
	sc := p.ready[md["to"][0]]
	if sc == nil {
		return balancer.PickResult{}, balancer.ErrNoSubConnAvailable
	}
	return balancer.PickResult{SubConn: sc, Metadata: metadata.Pairs("picked", info.FullMethodName), Done: func(done balancer.DoneInfo) {
		if done.Err == nil && done.BytesReceived {
			clientPicksDone.Add(1)
		}
	}}, nil
}

func TestClientRunsAUsersBalancer(t *testing.T) {
	hook, seen := clientHeads()
	fleet, addresses := startClientFleet(t, hook)
	_, echo := clientDial(t, "fleet:///echo", godwit.WithResolvers(clientResolver(addresses...)), godwit.WithDefaultServiceConfig(clientBalancer("by_metadata")))
	before := clientPicksDone.Load()
	for _, backend := range fleet {
		clientOK(t, clientEcho(metadata.AppendToOutgoingContext(clientContext(t), "to", backend.address), echo))
		clientEqual(t, "calls", backend.calls.Load(), 1)
	}
	clientEqual(t, "the picker's metadata", seen("picked"), "/godwit.echo.v1.Echo/Unary")
	clientEqual(t, "picks done", clientPicksDone.Load()-before, 3)
	clientWant(t, clientEcho(clientContext(t), echo, grpc.WaitForReady(true)), codes.Internal, "illegal status")
}

// A clientMover is a balancer in the older style, with one SubConn that it moves
// between addresses. It shows the test what it is given.
type clientMover struct {
	balancer.Balancer
	cc balancer.ClientConn
	sc balancer.SubConn
}

var clientMoverSubConn atomic.Pointer[balancer.SubConn]

func init() { balancer.Register(new(clientMover)) }

func (*clientMover) Name() string { return "mover" }
func (*clientMover) Close()       {}

func (*clientMover) Build(cc balancer.ClientConn, _ balancer.BuildOptions) balancer.Balancer {
	return &clientMover{cc: cc}
}

func (m *clientMover) UpdateClientConnState(state balancer.ClientConnState) (err error) {
	if m.sc != nil {
		m.cc.UpdateAddresses(m.sc, state.ResolverState.Addresses) //nolint:staticcheck // the older style
		return nil
	}
	if m.sc, err = m.cc.NewSubConn(state.ResolverState.Addresses, balancer.NewSubConnOptions{}); err == nil { //nolint:staticcheck // the older style
		clientMoverSubConn.Store(&m.sc)
		m.sc.Connect()
	}
	return err
}

func (m *clientMover) UpdateSubConnState(_ balancer.SubConn, state balancer.SubConnState) {
	m.cc.UpdateState(balancer.State{ConnectivityState: state.ConnectivityState, Picker: m})
}

func (m *clientMover) Pick(balancer.PickInfo) (balancer.PickResult, error) {
	return balancer.PickResult{SubConn: m.sc}, nil
}

// A clientProducer builds an echo client on one SubConn.
type clientProducer struct{ open atomic.Int64 }

func (p *clientProducer) Build(cc any) (balancer.Producer, func()) {
	p.open.Add(1)
	return echopb.NewEchoClient(cc.(grpc.ClientConnInterface)), func() { p.open.Add(-1) }
}

func TestClientRunsAnOlderBalancer(t *testing.T) {
	fleet, addresses := startClientFleet(t, nil)
	r := clientResolver(clientDeadAddress(t), addresses[0])
	_, echo := clientDial(t, "fleet:///echo", godwit.WithResolvers(r), godwit.WithDefaultServiceConfig(clientBalancer("mover")))
	clientReaches(t, echo, addresses[0])

	// An update that keeps the address keeps the connection.
	clientOK(t, r.CC().UpdateState(clientAddresses(addresses[1], addresses[0])))
	clientReaches(t, echo, addresses[0])
	clientEqual(t, "connections", fleet[0].accepted.Load(), 1)

	sc, builder := *clientMoverSubConn.Load(), new(clientProducer)
	_, release := sc.GetOrBuildProducer(builder)
	producer, releaseLate := sc.GetOrBuildProducer(builder)
	release()
	clientOK(t, clientEcho(clientContext(t), producer.(echopb.EchoClient)))
	clientEqual(t, "producers", builder.open.Load(), 1)

	clientOK(t, r.CC().UpdateState(clientAddresses(addresses[2])))
	clientReaches(t, echo, addresses[2])
	clientAwait(t, "the producer to close with its connection", func() bool { return builder.open.Load() == 0 })
	releaseLate()
	clientEqual(t, "producers", builder.open.Load(), 0)
}

func TestClientChecksHealth(t *testing.T) {
	checked, checker := newClientBackend(nil), health.NewServer()
	healthpb.RegisterHealthServer(checked, checker)
	checker.SetServingStatus("echo", healthpb.HealthCheckResponse_NOT_SERVING)
	checked.serve(t, clientListen(t, "127.0.0.1:0"))
	unchecked := startClientBackend(t, nil) // has no health service, so counts as healthy
	config := func(policy string) godwit.DialOption {
		return godwit.WithDefaultServiceConfig(`{"loadBalancingPolicy":"` + policy + `","healthCheckConfig":{"serviceName":"echo"}}`)
	}

	_, echo := clientDial(t, checked.address, config("ROUND_ROBIN"))
	clientWant(t, clientEcho(clientContext(t), echo), codes.Unavailable, "NOT_SERVING")
	_, echo = clientDial(t, checked.address, config("round_robin"), godwit.WithDisableHealthCheck())
	clientOK(t, clientEcho(clientContext(t), echo))
	_, echo = clientDial(t, checked.address, config("least_request"))
	clientWant(t, clientEcho(clientContext(t), echo), codes.Unavailable, "NOT_SERVING")
	older, _ := clientDial(t, checked.address, config("by_metadata")) // asks for checks in the older way
	older.Connect()
	clientAwaitState(t, older, connectivity.TransientFailure)

	_, echo = clientDial(t, "fleet:///echo", godwit.WithResolvers(clientResolver(checked.address, unchecked.address)), config("round_robin"))
	clientReaches(t, echo, unchecked.address)
	checker.Resume()
	clientReaches(t, echo, checked.address, unchecked.address)
	clientAwaitState(t, older, connectivity.Ready)
	checker.Shutdown()
	clientReaches(t, echo, unchecked.address)
}

func TestClientWaitsForReady(t *testing.T) {
	backend := startClientBackend(t, nil)
	var up atomic.Bool
	cc, echo := clientDial(t, backend.address, clientDialerWhile(&up),
		godwit.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Hour, MaxDelay: time.Hour}}))
	clientEqual(t, "state", cc.GetState(), connectivity.Idle)
	clientWant(t, clientEcho(clientContext(t), echo), codes.Unavailable, "unplugged")
	clientEqual(t, "state", cc.GetState(), connectivity.TransientFailure)

	brief, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	clientWant(t, clientEcho(brief, echo, grpc.WaitForReady(true)), codes.DeadlineExceeded, "")

	result := make(chan error)
	go func() { result <- clientEcho(clientContext(t), echo, grpc.WaitForReady(true)) }()
	up.Store(true)
	cc.ResetConnectBackoff()
	clientOK(t, <-result)
	clientEqual(t, "state", cc.GetState(), connectivity.Ready)
}

func clientDialerWhile(up *atomic.Bool) godwit.DialOption {
	return godwit.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if !up.Load() {
			return nil, errors.New("unplugged")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
}

func TestClientGoesIdleAndWakes(t *testing.T) {
	backend := startClientBackend(t, nil)
	cc, echo := clientDial(t, backend.address, godwit.WithIdleTimeout(20*time.Millisecond))
	stream, err := echo.ClientStream(clientContext(t))
	clientOK(t, err)
	time.Sleep(60 * time.Millisecond)
	clientEqual(t, "state with a call open", cc.GetState(), connectivity.Ready)
	_, err = stream.CloseAndRecv()
	clientOK(t, err)
	clientAwaitState(t, cc, connectivity.Idle)
	clientOK(t, clientEcho(clientContext(t), echo))
	clientEqual(t, "connections", backend.accepted.Load(), 2)

	// Calls that race with going idle must not notice.
	_, echo = clientDial(t, backend.address, godwit.WithIdleTimeout(time.Microsecond))
	for i := range 100 {
		clientOK(t, clientEcho(clientContext(t), echo))
		time.Sleep(time.Duration(i) * 10 * time.Microsecond)
	}
}

func TestClientOpensExtraConnections(t *testing.T) {
	backend := startClientBackend(t, nil, grpc.MaxConcurrentStreams(2))
	_, echo := clientDial(t, backend.address, godwit.WithMaxConnectionsPerAddress(3))
	for range 5 {
		clientOK(t, clientEcho(clientContext(t), echo))
	}
	clientEqual(t, "connections below the limit", backend.accepted.Load(), 1)

	held, release := context.WithCancel(clientContext(t))
	defer release()
	for range 6 {
		go func() { _, _ = echo.Bidi(held) }()
	}
	clientAwait(t, "six streams", func() bool { return backend.calls.Load() == 5+6 })
	brief, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	clientWant(t, clientEcho(brief, echo), codes.DeadlineExceeded, "")
	clientEqual(t, "connections", backend.accepted.Load(), 3)
	release()
	clientOK(t, clientEcho(clientContext(t), echo))
}

func TestClientWaitsForAnyConnectionOfAnAddress(t *testing.T) {
	backend := startClientBackend(t, nil, grpc.MaxConcurrentStreams(1))
	cc, echo := clientDial(t, backend.address, godwit.WithMaxConnectionsPerAddress(3))
	var release context.CancelFunc
	for range 3 {
		held, cancel := context.WithCancel(clientContext(t))
		defer cancel()
		_, err := echo.Bidi(held)
		clientOK(t, err)
		release = cancel
	}
	const waiters = 6
	results := make(chan error)
	for range waiters {
		go func() { results <- clientEcho(clientContext(t), echo) }()
	}
	clientAwait(t, "the calls to wait", func() bool { return cc.Snapshot().Calls == 3+waiters })
	release() // the other two streams never end
	for range waiters {
		clientOK(t, <-results)
	}

	_, err := echo.Bidi(clientContext(t))
	clientOK(t, err)
	go func() { results <- clientEcho(context.Background(), echo) }()
	clientAwait(t, "the call to wait", func() bool { return cc.Snapshot().Calls == 4 })
	clientOK(t, cc.Close())
	clientWant(t, <-results, codes.Canceled, "closing")
}
