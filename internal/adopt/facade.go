package adopt

import (
	"context"
	"reflect"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/balancer/base"
	"google.golang.org/grpc/channelz"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	estats "google.golang.org/grpc/experimental/stats"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/status"
)

// A ClientEngine does the work of a stock client.
type ClientEngine interface {
	Invoke(ctx context.Context, method string, request, reply any, opts []grpc.CallOption) error
	NewStream(ctx context.Context, desc *grpc.StreamDesc, method string, opts []grpc.CallOption) (grpc.ClientStream, error)
	// Wake leaves idleness, and returns once the resolver is built. Connect also
	// has the balancer connect.
	Wake()
	Connect()
	ResetBackoff()
	Close() error
}

// A Facade is a stock client that resolves and dials nothing. Each of its methods
// reaches an engine in its own way:
//
//	Invoke, NewStream               the interceptors
//	GetState, WaitForStateChange    a balancer, which reports the engine's state
//	Connect                         the idleness manager, and the balancer's ExitIdle
//	ResetConnectBackoff             a SubConn that never connects
//	Close                           the function that cancels the client's context
type Facade struct {
	Conn *grpc.ClientConn
	// Tally is nil unless channelz is on.
	Tally *Tally
	// Channelz and Metrics are for the engine's resolvers and balancers.
	Channelz channelz.Identifier
	Metrics  estats.MetricsRecorder

	// These point into the stock client.
	target      *string
	unary       *grpc.UnaryClientInterceptor
	stream      *grpc.StreamClientInterceptor
	callOptions *[]grpc.CallOption
	mu          *sync.RWMutex
	config      **grpc.ServiceConfig //nolint:staticcheck // GetMethodConfig reads it, under mu.
	parser      resolver.ClientConn
	resolved    interface{ Fire() bool }
	state       balancer.ClientConn
	balancers   interface{ SwitchTo(balancer.Builder) error }
	idleness    interface{ EnterIdleModeForTesting() }
	idleHooks   reflect.Value
	idleTimeout *time.Duration
	cancel      *context.CancelFunc

	engine  ClientEngine
	closing atomic.Bool
	closed  chan struct{}
}

// NewFacade checks a new stock client, which nobody else has yet, and leaves it as it was.
func NewFacade(stock *grpc.ClientConn) (*Facade, error) {
	f := open(reflect.ValueOf(stock))
	options, idleness := f.inner("dopts"), f.inner("idlenessMgr")
	facade := &Facade{
		Conn:     stock,
		Tally:    clientTally(f.inner("channelz")),
		Channelz: as[channelz.Identifier](f, "channelz"),
		Metrics:  as[estats.MetricsRecorder](f, "metricsRecorderList"),

		target:      at[string](f, "target"),
		unary:       at[grpc.UnaryClientInterceptor](options, "unaryInt"),
		stream:      at[grpc.StreamClientInterceptor](options, "streamInt"),
		callOptions: at[[]grpc.CallOption](options, "callOptions"),
		mu:          at[sync.RWMutex](f, "mu"),
		config:      at[*grpc.ServiceConfig](f, "sc"), //nolint:staticcheck // GetMethodConfig reads it.
		parser:      as[resolver.ClientConn](f, "resolverWrapper"),
		resolved:    as[interface{ Fire() bool }](f, "firstResolveEvent"),
		state:       as[balancer.ClientConn](f, "balancerWrapper"),
		balancers:   as[interface{ SwitchTo(balancer.Builder) error }](f.inner("balancerWrapper"), "balancer"),
		idleness:    as[interface{ EnterIdleModeForTesting() }](f, "idlenessMgr"),
		idleHooks:   idleness.field("cc"),
		idleTimeout: at[time.Duration](idleness, "timeout"),
		cancel:      at[context.CancelFunc](f, "cancel"),
		closed:      make(chan struct{}),
	}
	if f.err == nil && !reflect.TypeFor[*mirror]().AssignableTo(facade.idleHooks.Type()) {
		idleness.mismatch("cc", "is a "+facade.idleHooks.Type().String())
	}
	if f.err == nil {
		watchBackoff(f.open(reflect.ValueOf(Stock().SubConn)))
	}
	return facade, f.err
}

// Attach hands the client's work to an engine, and makes target its Target.
func (f *Facade) Attach(engine ClientEngine, target string) {
	f.engine = engine
	*f.target = target
	*f.callOptions = nil
	*f.unary = func(ctx context.Context, method string, request, reply any, _ *grpc.ClientConn, _ grpc.UnaryInvoker, opts ...grpc.CallOption) error {
		return engine.Invoke(ctx, method, request, reply, opts)
	}
	*f.stream = func(ctx context.Context, desc *grpc.StreamDesc, _ *grpc.ClientConn, method string, _ grpc.Streamer, opts ...grpc.CallOption) (grpc.ClientStream, error) {
		return engine.NewStream(ctx, desc, method, opts)
	}
	// The engine decides when it is idle.
	*f.idleTimeout = 0
	f.idleHooks.Set(reflect.ValueOf(&mirror{facade: f}))
	f.resolved.Fire()
	// Every Close ends by calling this. The balancer's Close would not do, since it is
	// skipped when two goroutines close the client at once.
	cancel := *f.cancel
	*f.cancel = func() {
		f.close()
		cancel()
	}
	facades.Store(f.Conn, f)
	// Neither can fail on a client that is open.
	_ = f.balancers.SwitchTo(&mirror{facade: f})
	subConn, _ := unconnected(f.state, target)
	nextReset := watchBackoff(open(reflect.ValueOf(subConn)))
	go f.passOnResets(nextReset(), nextReset)
}

// close does not wait for an earlier call, whose stats handler may be what calls it.
func (f *Facade) close() {
	if f.closing.Swap(true) {
		return
	}
	close(f.closed)
	_ = f.engine.Close() // It fails only if the engine was closed first.
	facades.Delete(f.Conn)
}

// facades holds each *Facade by its Conn, from Attach until Close.
var facades sync.Map

// EngineOf returns the engine behind a stock client that is open, or nil.
func EngineOf(stock *grpc.ClientConn) ClientEngine {
	found, _ := facades.Load(stock)
	if facade, ok := found.(*Facade); ok {
		return facade.engine
	}
	return nil
}

// bypassed fails a call that reaches the stock client behind its interceptors. Only
// an invoker of grpc-go's own, given this client in place of its own, can do that.
var bypassed = base.NewErrPicker(status.Error(codes.Unavailable,
	"godwit: an interceptor on a grpc-go connection passed a Godwit connection to its invoker; make both with Godwit, or call Invoke on the connection"))

// ShowState sets what GetState returns. Only Close sets Shutdown.
func (f *Facade) ShowState(state connectivity.State) {
	if state != connectivity.Shutdown {
		f.state.UpdateState(balancer.State{ConnectivityState: state, Picker: bypassed})
	}
}

// ShowConfig sets the service config that GetMethodConfig reads.
func (f *Facade) ShowConfig(text string) {
	config, _ := f.parser.ParseServiceConfig(text).Config.(*grpc.ServiceConfig) //nolint:staticcheck // GetMethodConfig reads it.
	f.mu.Lock()
	defer f.mu.Unlock()
	*f.config = config
}

// watchBackoff returns a function that gives the channel which the next
// ResetConnectBackoff closes.
func watchBackoff(subConn *fields) func() <-chan struct{} {
	address := subConn.inner("ac")
	mu, reset := at[sync.Mutex](address, "mu"), at[chan struct{}](address, "resetBackoff")
	return func() <-chan struct{} {
		mu.Lock()
		defer mu.Unlock()
		return *reset
	}
}

func (f *Facade) passOnResets(reset <-chan struct{}, next func() <-chan struct{}) {
	for {
		select {
		case <-reset:
			reset = next()
			f.engine.ResetBackoff()
		case <-f.closed:
			return
		}
	}
}

// A mirror is the facade's balancer, the builder of that, and its idleness hooks.
type mirror struct {
	inertBalancer
	facade *Facade
}

func (*mirror) Name() string { return "godwit" }

func (m *mirror) Build(balancer.ClientConn, balancer.BuildOptions) balancer.Balancer { return m }

// ExitIdleMode runs inside Connect, but only if the stock client counts as idle.
func (m *mirror) ExitIdleMode() { m.facade.engine.Wake() }

func (*mirror) EnterIdleMode() {}

// ExitIdle runs soon after every Connect. It makes the stock client count as idle
// again, for the Connect that follows the engine's next idleness.
func (m *mirror) ExitIdle() {
	m.facade.engine.Connect()
	m.facade.idleness.EnterIdleModeForTesting()
}
