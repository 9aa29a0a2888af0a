package channel

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"
)

// A subConn connects to one backend when its balancer asks.
//
//	Idle ─Connect─▶ Connecting ─▶ Ready ─lost─▶ Idle
//	                    └─▶ TransientFailure ─backoff─▶ Idle
type subConn struct {
	balancer.SubConn // a closed client's, for the methods that grpc-go may add

	ch     *Channel
	policy *policy
	opts   balancer.NewSubConnOptions
	ready  atomic.Pointer[ReadyConn] // set while the state is Ready

	// Guarded by ch.mu.
	addresses []resolver.Address
	state     connectivity.State
	conn      *ReadyConn         // the connection, healthy or not
	stop      context.CancelFunc // ends the current run; nil while Idle
	hurry     context.CancelFunc // ends the current backoff
	failures  int
	// stopHealth ends the health listener. It is nil unless the balancer was
	// last told Ready.
	stopHealth context.CancelFunc

	producersMu sync.Mutex
	producers   map[balancer.ProducerBuilder]*producer
}

func (sc *subConn) Connect() {
	sc.ch.mu.Lock()
	defer sc.ch.mu.Unlock()
	if sc.state == connectivity.Idle {
		sc.start()
	}
}

// start begins a run, ending any other. The caller holds ch.mu.
func (sc *subConn) start() {
	sc.halt()
	session := sc.policy.session
	if session.ctx.Err() != nil {
		return
	}
	ctx, stop := context.WithCancel(session.ctx)
	sc.stop = stop
	sc.setState(connectivity.Connecting, nil)
	addresses, wait := sc.addresses, Backoff(sc.ch.cfg.Backoff, sc.failures)
	sc.ch.tasks.Go(func() { sc.run(ctx, addresses, wait) })
}

// halt ends the current run, which drains its connection. The caller holds ch.mu.
func (sc *subConn) halt() {
	if sc.stop != nil {
		sc.stop()
	}
	sc.stop, sc.conn = nil, nil
}

// run is one trip from Connecting back to Idle.
func (sc *subConn) run(ctx context.Context, addresses []resolver.Address, wait time.Duration) {
	conn, err := sc.connect(ctx, addresses, max(wait, sc.ch.cfg.MinConnectTimeout))
	if err == nil {
		sc.serve(ctx, conn)
	} else {
		if ctx.Err() == nil {
			sc.ch.record(metricFailed, 1, nil)
		}
		pause, hurry := context.WithCancel(ctx)
		defer hurry()
		sc.during(ctx, func() {
			sc.policy.session.resolveNow()
			sc.failures++
			sc.hurry = hurry
			sc.setState(connectivity.TransientFailure, err)
		})
		Sleep(pause, wait)
	}
	sc.during(ctx, func() {
		sc.halt()
		sc.setState(connectivity.Idle, err)
	})
}

// during calls change under ch.mu, unless the run that ctx belongs to is over.
func (sc *subConn) during(ctx context.Context, change func()) {
	sc.ch.mu.Lock()
	defer sc.ch.mu.Unlock()
	if ctx.Err() == nil {
		change()
	}
}

// connect tries the addresses in order and reports the first one's failure.
func (sc *subConn) connect(ctx context.Context, addresses []resolver.Address, timeout time.Duration) (*ReadyConn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	firstErr := errNoAddresses
	for i, address := range addresses {
		conn, err := sc.ch.dial(ctx, address, sc.opts.CredsBundle) //nolint:staticcheck // deprecated, but balancers may set it
		if err == nil {
			return conn, nil
		}
		if i == 0 {
			firstErr = err
		}
	}
	return nil, firstErr
}

// serve offers conn to calls until it retires or the run ends.
func (sc *subConn) serve(run context.Context, conn *ReadyConn) {
	ctx, cancel := context.WithCancel(run)
	defer cancel()
	defer conn.Drain()
	recordEnd := sc.ch.recordConnection(conn)
	defer recordEnd()
	if sc.ch.cfg.MaxConnections > 1 {
		conn.pool = newPool(ctx, sc, conn)
	}
	sc.during(ctx, func() {
		sc.conn, sc.failures = conn, 0
		service := sc.healthService()
		if service == nil || !sc.opts.HealthCheckEnabled {
			sc.setState(connectivity.Ready, nil)
			return
		}
		sc.ch.tasks.Go(func() {
			sc.watchHealth(ctx, conn, *service, func(health balancer.SubConnState) {
				sc.during(ctx, func() { sc.setState(health.ConnectivityState, health.ConnectionError) })
				sc.policy.session.queue.addAndWait(ctx.Done(), func() {})
			})
		})
	})
	select {
	case <-conn.Retired():
		sc.ch.heed(conn)
		sc.policy.session.resolveNow()
	case <-ctx.Done():
	}
}

// setState records a state and has the balancer told. The caller holds ch.mu.
func (sc *subConn) setState(state connectivity.State, err error) {
	if state == sc.state {
		return
	}
	sc.state = state
	if state == connectivity.Ready {
		sc.ready.Store(sc.conn)
	} else {
		sc.ready.Store(nil)
	}
	sc.policy.session.queue.add(func() {
		sc.closeProducers()
		sc.resetHealthListener(state == connectivity.Ready)
		update := balancer.SubConnState{ConnectivityState: state, ConnectionError: err}
		switch {
		case sc.policy.balancer == nil:
		case sc.opts.StateListener != nil:
			sc.opts.StateListener(update)
		default:
			sc.policy.balancer.UpdateSubConnState(sc, update) //nolint:staticcheck // for balancers that set no listener
		}
	})
}

// resetBackoff forgets past failures. The caller holds ch.mu.
func (sc *subConn) resetBackoff() {
	sc.failures = 0
	if sc.hurry != nil {
		sc.hurry()
	}
}

func (sc *subConn) UpdateAddresses(addresses []resolver.Address) {
	sc.ch.mu.Lock()
	defer sc.ch.mu.Unlock()
	if slices.EqualFunc(sc.addresses, addresses, sameBackend) {
		return
	}
	sc.addresses = slices.Clone(addresses)
	if sc.conn != nil && slices.ContainsFunc(addresses, func(a resolver.Address) bool { return sameBackend(a, sc.conn.address) }) {
		return
	}
	if sc.conn != nil || sc.state == connectivity.Connecting {
		sc.start()
	}
}

func sameBackend(a, b resolver.Address) bool {
	a.BalancerAttributes, b.BalancerAttributes = nil, nil //nolint:staticcheck // deprecated, but resolvers still set it
	return a.Equal(b)
}

func (sc *subConn) Shutdown() {
	sc.closeProducers()
	sc.ch.mu.Lock()
	defer sc.ch.mu.Unlock()
	sc.halt()
	sc.setState(connectivity.Shutdown, nil)
	delete(sc.policy.session.subConns, sc)
}

// A producer is something that balancers share on one subConn, such as a stream
// of load reports.
type producer struct {
	value balancer.Producer
	close func()
	users int
}

func (sc *subConn) GetOrBuildProducer(builder balancer.ProducerBuilder) (balancer.Producer, func()) {
	sc.producersMu.Lock()
	defer sc.producersMu.Unlock()
	p := sc.producers[builder]
	if p == nil {
		value, closeProducer := builder.Build(sc.ch.cfg.Direct(sc.ready.Load))
		p = &producer{value: value, close: closeProducer}
		if sc.producers == nil {
			sc.producers = map[balancer.ProducerBuilder]*producer{}
		}
		sc.producers[builder] = p
	}
	p.users++
	return p.value, sync.OnceFunc(func() {
		sc.producersMu.Lock()
		p.users--
		last := p.users == 0 && sc.producers[builder] == p
		if last {
			delete(sc.producers, builder)
		}
		sc.producersMu.Unlock()
		if last {
			p.close()
		}
	})
}

func (sc *subConn) closeProducers() {
	sc.producersMu.Lock()
	producers := sc.producers
	sc.producers = nil
	sc.producersMu.Unlock()
	for _, p := range producers {
		p.close()
	}
}
