package client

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
	"github.com/godwit/godwit/internal/test/fixture"
)

func balancerConfig(name string) string { return `{"loadBalancingConfig":[{"` + name + `":{}}]}` }

func startClientFleet(t *testing.T, hook fixture.Hook) (fleet []*fixture.Backend, addresses []string) {
	for range 3 {
		backend := fixture.StartBackend(t, hook)
		fleet, addresses = append(fleet, backend), append(addresses, backend.Address)
	}
	return fleet, addresses
}

// reaches calls until a run of calls has reached exactly these addresses.
func reaches(t *testing.T, echo echopb.EchoClient, addresses ...string) {
	t.Helper()
	ctx := fixture.Context(t)
	fixture.Until(t, fmt.Sprint("calls to reach ", addresses), func() bool {
		reached := map[string]bool{}
		for range 30 {
			var server peer.Peer
			fixture.OK(t, fixture.Echo(ctx, echo, grpc.Peer(&server)))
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

func awaitState(t *testing.T, cc *godwit.ClientConn, want connectivity.State) {
	t.Helper()
	ctx := fixture.Context(t)
	for state := cc.GetState(); state != want; state = cc.GetState() {
		if !cc.WaitForStateChange(ctx, state) {
			t.Fatalf("the state is %v, want %v", state, want)
		}
	}
}

func TestClientFollowsTheResolver(t *testing.T) {
	_, addresses := startClientFleet(t, nil)
	r := fixture.Resolver(fixture.DeadAddress(t), addresses[1], addresses[2])
	_, echo := fixture.Dial(t, "fleet:///echo", godwit.WithResolvers(r))
	reaches(t, echo, addresses[1])

	update := func(config string, addresses ...string) error {
		state := fixture.Addresses(addresses...)
		state.ServiceConfig = r.CC().ParseServiceConfig(config)
		return r.CC().UpdateState(state)
	}
	fixture.OK(t, update(balancerConfig("round_robin"), addresses...))
	reaches(t, echo, addresses...)
	fixture.OK(t, update(balancerConfig("least_request"), addresses[:2]...))
	reaches(t, echo, addresses[:2]...)

	// A bad config or an error leaves the last good one in force.
	fixture.Equal(t, "bad config", update("{", addresses[1:]...), balancer.ErrBadResolverState)
	r.CC().ReportError(errors.New("the registry is down"))
	reaches(t, echo, addresses[1:]...)

	fixture.OK(t, update(`{"methodConfig":[{"name":[{}],"maxResponseMessageBytes":3}]}`, addresses[0]))
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo, grpc.MaxCallRecvMsgSize(100)), codes.ResourceExhausted, "7 vs. 3")
}

func TestLeastRequestAvoidsABusyBackend(t *testing.T) {
	_, addresses := startClientFleet(t, nil)
	_, echo := fixture.Dial(t, "fleet:///echo", godwit.WithResolvers(fixture.Resolver(addresses[:2]...)),
		godwit.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"least_request_experimental":{"choiceCount":10}}]}`))
	reaches(t, echo, addresses[:2]...)

	ctx, cancel := context.WithCancel(fixture.Context(t))
	defer cancel()
	stream, err := echo.Bidi(ctx)
	fixture.OK(t, err)
	busy, _ := peer.FromContext(stream.Context())
	// All ten draws are the busy backend for one call in 1,024.
	shared := 0
	for range 100 {
		var server peer.Peer
		fixture.OK(t, fixture.Echo(ctx, echo, grpc.Peer(&server)))
		if server.Addr.String() == busy.Addr.String() {
			shared++
		}
	}
	if shared > 10 {
		t.Errorf("%d calls of 100 went to the backend with an open stream", shared)
	}
	cancel()
	reaches(t, echo, addresses[:2]...)
}

func TestClientReportsResolverFailures(t *testing.T) {
	address := fixture.StartBackend(t, nil).Address
	for want, speak := range map[string]func(resolver.ClientConn){
		"the registry is down": func(cc resolver.ClientConn) { cc.ReportError(errors.New("the registry is down")) },
		"zero addresses":       func(cc resolver.ClientConn) { _ = cc.UpdateState(resolver.State{}) },
		"error parsing service config": func(cc resolver.ClientConn) {
			state := fixture.Addresses(address)
			state.ServiceConfig = cc.ParseServiceConfig("[")
			_ = cc.UpdateState(state)
		},
	} {
		_, echo := fixture.Dial(t, "fleet:///echo", godwit.WithResolvers(resolverScript(speak)))
		fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Unavailable, want)
		if want == "error parsing service config" {
			_, echo = fixture.Dial(t, "fleet:///echo", godwit.WithResolvers(resolverScript(speak)), godwit.WithDisableServiceConfig())
			fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
		}
	}
}

// A resolverScript is a resolver that says one thing.
type resolverScript func(resolver.ClientConn)

func (resolverScript) Scheme() string                        { return "fleet" }
func (resolverScript) ResolveNow(resolver.ResolveNowOptions) {}
func (resolverScript) Close()                                {}

func (s resolverScript) Build(_ resolver.Target, cc resolver.ClientConn, _ resolver.BuildOptions) (resolver.Resolver, error) {
	s(cc)
	return s, nil
}

// picker is a user's balancer: it sends calls to the address that their
// metadata names.
type picker struct{ ready map[string]balancer.SubConn }

var picksDone atomic.Int64

func init() {
	balancer.Register(base.NewBalancerBuilder("by_metadata", picker{}, base.Config{HealthCheck: true}))
}

func (picker) Build(info base.PickerBuildInfo) balancer.Picker {
	p := picker{map[string]balancer.SubConn{}}
	for sc, about := range info.ReadySCs {
		p.ready[about.Address.Addr] = sc
	}
	return p
}

func (p picker) Pick(info balancer.PickInfo) (balancer.PickResult, error) {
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
			picksDone.Add(1)
		}
	}}, nil
}

func TestClientRunsAUsersBalancer(t *testing.T) {
	hook, seen := heads()
	fleet, addresses := startClientFleet(t, hook)
	_, echo := fixture.Dial(t, "fleet:///echo", godwit.WithResolvers(fixture.Resolver(addresses...)), godwit.WithDefaultServiceConfig(balancerConfig("by_metadata")))
	before := picksDone.Load()
	for _, backend := range fleet {
		fixture.OK(t, fixture.Echo(metadata.AppendToOutgoingContext(fixture.Context(t), "to", backend.Address), echo))
		fixture.Equal(t, "calls", backend.Calls.Load(), 1)
	}
	fixture.Equal(t, "the picker's metadata", seen("picked"), "/godwit.echo.v1.Echo/Unary")
	fixture.Equal(t, "picks done", picksDone.Load()-before, 3)
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo, grpc.WaitForReady(true)), codes.Internal, "illegal status")
}

// A mover is a balancer in the older style, with one SubConn that it moves
// between addresses. It shows the test what it is given.
type mover struct {
	balancer.Balancer
	cc balancer.ClientConn
	sc balancer.SubConn
}

var moverSubConn atomic.Pointer[balancer.SubConn]

func init() { balancer.Register(new(mover)) }

func (*mover) Name() string { return "mover" }
func (*mover) Close()       {}

func (*mover) Build(cc balancer.ClientConn, _ balancer.BuildOptions) balancer.Balancer {
	return &mover{cc: cc}
}

func (m *mover) UpdateClientConnState(state balancer.ClientConnState) (err error) {
	if m.sc != nil {
		m.cc.UpdateAddresses(m.sc, state.ResolverState.Addresses) //nolint:staticcheck // the older style
		return nil
	}
	if m.sc, err = m.cc.NewSubConn(state.ResolverState.Addresses, balancer.NewSubConnOptions{}); err == nil { //nolint:staticcheck // the older style
		moverSubConn.Store(&m.sc)
		m.sc.Connect()
	}
	return err
}

func (m *mover) UpdateSubConnState(_ balancer.SubConn, state balancer.SubConnState) {
	m.cc.UpdateState(balancer.State{ConnectivityState: state.ConnectivityState, Picker: m})
}

func (m *mover) Pick(balancer.PickInfo) (balancer.PickResult, error) {
	return balancer.PickResult{SubConn: m.sc}, nil
}

// A countingProducer builds an echo client on one SubConn.
type countingProducer struct{ open atomic.Int64 }

func (p *countingProducer) Build(cc any) (balancer.Producer, func()) {
	p.open.Add(1)
	return echopb.NewEchoClient(cc.(grpc.ClientConnInterface)), func() { p.open.Add(-1) }
}

func TestClientRunsAnOlderBalancer(t *testing.T) {
	fleet, addresses := startClientFleet(t, nil)
	r := fixture.Resolver(fixture.DeadAddress(t), addresses[0])
	_, echo := fixture.Dial(t, "fleet:///echo", godwit.WithResolvers(r), godwit.WithDefaultServiceConfig(balancerConfig("mover")))
	reaches(t, echo, addresses[0])

	// An update that keeps the address keeps the connection.
	fixture.OK(t, r.CC().UpdateState(fixture.Addresses(addresses[1], addresses[0])))
	reaches(t, echo, addresses[0])
	fixture.Equal(t, "connections", fleet[0].Accepted.Load(), 1)

	sc, builder := *moverSubConn.Load(), new(countingProducer)
	_, release := sc.GetOrBuildProducer(builder)
	producer, releaseLate := sc.GetOrBuildProducer(builder)
	release()
	fixture.OK(t, fixture.Echo(fixture.Context(t), producer.(echopb.EchoClient)))
	fixture.Equal(t, "producers", builder.open.Load(), 1)

	fixture.OK(t, r.CC().UpdateState(fixture.Addresses(addresses[2])))
	reaches(t, echo, addresses[2])
	fixture.Until(t, "the producer to close with its connection", func() bool { return builder.open.Load() == 0 })
	releaseLate()
	fixture.Equal(t, "producers", builder.open.Load(), 0)
}

func TestClientChecksHealth(t *testing.T) {
	checked, checker := fixture.NewBackend(nil), health.NewServer()
	healthpb.RegisterHealthServer(checked, checker)
	checker.SetServingStatus("echo", healthpb.HealthCheckResponse_NOT_SERVING)
	checked.Start(t, fixture.Listen(t))
	unchecked := fixture.StartBackend(t, nil) // has no health service, so counts as healthy
	config := func(policy string) godwit.DialOption {
		return godwit.WithDefaultServiceConfig(`{"loadBalancingPolicy":"` + policy + `","healthCheckConfig":{"serviceName":"echo"}}`)
	}

	_, echo := fixture.Dial(t, checked.Address, config("ROUND_ROBIN"))
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Unavailable, "NOT_SERVING")
	_, echo = fixture.Dial(t, checked.Address, config("round_robin"), godwit.WithDisableHealthCheck())
	fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
	_, echo = fixture.Dial(t, checked.Address, config("least_request"))
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Unavailable, "NOT_SERVING")
	older, _ := fixture.Dial(t, checked.Address, config("by_metadata")) // asks for checks in the older way
	older.Connect()
	awaitState(t, older, connectivity.TransientFailure)

	_, echo = fixture.Dial(t, "fleet:///echo", godwit.WithResolvers(fixture.Resolver(checked.Address, unchecked.Address)), config("round_robin"))
	reaches(t, echo, unchecked.Address)
	checker.Resume()
	reaches(t, echo, checked.Address, unchecked.Address)
	awaitState(t, older, connectivity.Ready)
	checker.Shutdown()
	reaches(t, echo, unchecked.Address)
}

func TestClientWaitsForReady(t *testing.T) {
	backend := fixture.StartBackend(t, nil)
	var up atomic.Bool
	cc, echo := fixture.Dial(t, backend.Address, dialerWhile(&up),
		godwit.WithConnectParams(grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: time.Hour, MaxDelay: time.Hour}}))
	fixture.Equal(t, "state", cc.GetState(), connectivity.Idle)
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Unavailable, "unplugged")
	fixture.Equal(t, "state", cc.GetState(), connectivity.TransientFailure)

	brief, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	fixture.WantStatus(t, fixture.Echo(brief, echo, grpc.WaitForReady(true)), codes.DeadlineExceeded, "")

	result := make(chan error)
	go func() { result <- fixture.Echo(fixture.Context(t), echo, grpc.WaitForReady(true)) }()
	up.Store(true)
	cc.ResetConnectBackoff()
	fixture.OK(t, <-result)
	fixture.Equal(t, "state", cc.GetState(), connectivity.Ready)
}

func dialerWhile(up *atomic.Bool) godwit.DialOption {
	return godwit.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		if !up.Load() {
			return nil, errors.New("unplugged")
		}
		return new(net.Dialer).DialContext(ctx, "tcp", address)
	})
}

func TestClientGoesIdleAndWakes(t *testing.T) {
	backend := fixture.StartBackend(t, nil)
	cc, echo := fixture.Dial(t, backend.Address, godwit.WithIdleTimeout(20*time.Millisecond))
	stream, err := echo.ClientStream(fixture.Context(t))
	fixture.OK(t, err)
	time.Sleep(60 * time.Millisecond)
	fixture.Equal(t, "state with a call open", cc.GetState(), connectivity.Ready)
	_, err = stream.CloseAndRecv()
	fixture.OK(t, err)
	awaitState(t, cc, connectivity.Idle)
	fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
	fixture.Equal(t, "connections", backend.Accepted.Load(), 2)

	// Calls that race with going idle must not notice.
	_, echo = fixture.Dial(t, backend.Address, godwit.WithIdleTimeout(time.Microsecond))
	for i := range 100 {
		fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
		time.Sleep(time.Duration(i) * 10 * time.Microsecond)
	}
}

func TestClientOpensExtraConnections(t *testing.T) {
	backend := fixture.StartBackend(t, nil, grpc.MaxConcurrentStreams(2))
	_, echo := fixture.Dial(t, backend.Address, godwit.WithMaxConnectionsPerAddress(3))
	for range 5 {
		fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
	}
	fixture.Equal(t, "connections below the limit", backend.Accepted.Load(), 1)

	held, release := context.WithCancel(fixture.Context(t))
	defer release()
	for range 6 {
		go func() { _, _ = echo.Bidi(held) }()
	}
	fixture.Until(t, "six streams", func() bool { return backend.Calls.Load() == 5+6 })
	brief, cancel := context.WithTimeout(context.Background(), 20*time.Millisecond)
	defer cancel()
	fixture.WantStatus(t, fixture.Echo(brief, echo), codes.DeadlineExceeded, "")
	fixture.Equal(t, "connections", backend.Accepted.Load(), 3)
	release()
	fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
}

func TestClientWaitsForAnyConnectionOfAnAddress(t *testing.T) {
	backend := fixture.StartBackend(t, nil, grpc.MaxConcurrentStreams(1))
	cc, echo := fixture.Dial(t, backend.Address, godwit.WithMaxConnectionsPerAddress(3))
	var release context.CancelFunc
	for range 3 {
		held, cancel := context.WithCancel(fixture.Context(t))
		defer cancel()
		_, err := echo.Bidi(held)
		fixture.OK(t, err)
		release = cancel
	}
	const waiters = 6
	results := make(chan error)
	for range waiters {
		go func() { results <- fixture.Echo(fixture.Context(t), echo) }()
	}
	fixture.Until(t, "the calls to wait", func() bool { return cc.Snapshot().Calls == 3+waiters })
	release() // the other two streams never end
	for range waiters {
		fixture.OK(t, <-results)
	}

	_, err := echo.Bidi(fixture.Context(t))
	fixture.OK(t, err)
	go func() { results <- fixture.Echo(context.Background(), echo) }()
	fixture.Until(t, "the call to wait", func() bool { return cc.Snapshot().Calls == 4 })
	fixture.OK(t, cc.Close())
	fixture.WantStatus(t, <-results, codes.Canceled, "closing")
}
