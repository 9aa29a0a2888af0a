package adopt

import (
	"context"
	"errors"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/attributes"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/stats"
)

// Specimens are values that grpc-go gives only to its plug-ins. They come from a
// client that never connected and is closed.
type Specimens struct {
	// Invoke and NewStream start a call on any stock connection, past its interceptors.
	Invoke    grpc.UnaryInvoker
	NewStream grpc.Streamer

	// The engine's implementations of these interfaces embed grpc-go's own, so that
	// a method that grpc-go adds meets a closed client and not a nil value.
	Resolver resolver.ClientConn
	Balancer balancer.ClientConn
	SubConn  balancer.SubConn

	attempt    context.Context        // as a stats handler was given it
	attributes *attributes.Attributes // as the balancer was given them
}

// Stock returns the specimens of this program's grpc-go.
var Stock = sync.OnceValue(func() *Specimens { return collect(func(*grpc.ClientConn) {}) })

var errSpecimen = errors.New("this client exists only to be examined")

// collect makes a client, has prepare change it, and tries a call of each kind.
func collect(prepare func(*grpc.ClientConn)) *Specimens {
	found := new(Specimens)
	source := manual.NewBuilderWithScheme(collectorName)
	source.InitialState(resolver.State{Attributes: attributes.New(collector{}, found)})
	conn, err := grpc.NewClient(collectorName+":///specimen",
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithNoProxy(),
		grpc.WithResolvers(&resolverSpy{source, found}),
		grpc.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"`+collectorName+`":{}}]}`),
		grpc.WithStatsHandler(attemptSpy{found}),
		grpc.WithChainUnaryInterceptor(func(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, _ ...grpc.CallOption) error {
			found.Invoke = invoke
			return invoke(ctx, method, request, reply, cc)
		}),
		grpc.WithChainStreamInterceptor(func(_ context.Context, _ *grpc.StreamDesc, _ *grpc.ClientConn, _ string, start grpc.Streamer, _ ...grpc.CallOption) (grpc.ClientStream, error) {
			found.NewStream = start
			return nil, errSpecimen
		}),
	)
	if err != nil {
		panic("godwit: grpc-go refuses a client that uses only its public API: " + err.Error())
	}
	prepare(conn)
	// Both calls fail, by design.
	_ = conn.Invoke(context.Background(), "/godwit.Specimen/Unary", nil, nil)
	_, _ = conn.NewStream(context.Background(), new(grpc.StreamDesc), "/godwit.Specimen/Stream")
	_ = conn.Close()
	return found
}

type resolverSpy struct {
	resolver.Builder
	found *Specimens
}

func (s *resolverSpy) Build(target resolver.Target, cc resolver.ClientConn, opts resolver.BuildOptions) (resolver.Resolver, error) {
	s.found.Resolver = cc
	return s.Builder.Build(target, cc, opts)
}

type attemptSpy struct{ found *Specimens }

func (s attemptSpy) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	s.found.attempt = ctx
	return ctx
}

func (attemptSpy) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (attemptSpy) HandleRPC(context.Context, stats.RPCStats)                         {}
func (attemptSpy) HandleConn(context.Context, stats.ConnStats)                       {}

const collectorName = "godwit-specimen"

func init() { balancer.Register(collector{}) }

// A collector is a balancer that keeps what it is given, and fails every call.
type collector struct {
	inertBalancer
	cc balancer.ClientConn
}

func (collector) Name() string { return collectorName }

func (collector) Build(cc balancer.ClientConn, _ balancer.BuildOptions) balancer.Balancer {
	return collector{cc: cc}
}

func (c collector) UpdateClientConnState(state balancer.ClientConnState) error {
	defer c.cc.UpdateState(balancer.State{ConnectivityState: connectivity.TransientFailure, Picker: base.NewErrPicker(errSpecimen)})
	found, ok := state.ResolverState.Attributes.Value(collector{}).(*Specimens)
	if !ok {
		return balancer.ErrBadResolverState
	}
	found.Balancer, found.attributes = c.cc, state.ResolverState.Attributes
	var err error
	found.SubConn, err = unconnected(c.cc, collectorName)
	return err
}

// unconnected returns a SubConn that nobody will ask to connect.
func unconnected(cc balancer.ClientConn, name string) (balancer.SubConn, error) {
	return cc.NewSubConn([]resolver.Address{{Addr: name}}, balancer.NewSubConnOptions{StateListener: func(balancer.SubConnState) {}}) //nolint:staticcheck // One address is the use that remains.
}

// An inertBalancer has the methods of a balancer, and does nothing in them.
type inertBalancer struct{}

func (inertBalancer) UpdateClientConnState(balancer.ClientConnState) error       { return nil }
func (inertBalancer) ResolverError(error)                                        {}
func (inertBalancer) UpdateSubConnState(balancer.SubConn, balancer.SubConnState) {}
func (inertBalancer) ExitIdle()                                                  {}
func (inertBalancer) Close()                                                     {}
