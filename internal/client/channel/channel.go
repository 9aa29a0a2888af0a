// Package channel keeps a client connected: it resolves a target, runs a
// balancer over its addresses, reconnects, checks health and goes idle. It drives
// grpc-go's public resolvers and balancers, and knows neither calls nor how a
// transport frames them.
//
//	Channel ── session ── policy ── subConn ── ReadyConn
//	           one per    one per   one per    one, or several
//	           busy spell balancer  address    at the stream limit
package channel

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/resolver"

	"github.com/godwit/godwit/internal/client/channel/proxy"
	"github.com/godwit/godwit/internal/client/channel/serviceconfig"
)

// ErrClosed is the status of calls on a closed channel. It is grpc-go's own
// value, since users compare with it.
var ErrClosed = grpc.ErrClientConnClosing //nolint:staticcheck // see above

// A view is all that a call needs to know of its channel. It is replaced, never
// changed, so that calls read it without a lock.
type view struct {
	state   connectivity.State
	asleep  bool                  // there is no session; a call must start one
	config  *serviceconfig.Config // nil until the resolver has spoken
	picker  balancer.Picker       // nil until the balancer has
	changed chan struct{}         // closed when the view is replaced
}

// A Channel is the connections to one target. It is safe for concurrent use.
type Channel struct {
	cfg           Config
	target        string
	parsed        resolver.Target
	builder       resolver.Builder
	authority     string
	defaultConfig *serviceconfig.Config
	proxyFor      proxy.Chooser // nil when no proxy may be used

	ctx    context.Context // ends with Close
	cancel context.CancelFunc
	tasks  sync.WaitGroup // every goroutine the channel starts, but for those that may call Close

	closed    context.Context // ends after ctx, when no connection takes calls
	setClosed context.CancelFunc

	view atomic.Pointer[view] // stored under mu
	// activity counts calls: those ever begun in its upper half, and those not
	// yet ended in its lower.
	activity atomic.Uint64

	// mu guards the fields below and the mutable fields of sessions, policies
	// and subConns. No resolver, balancer or handler is called under it.
	mu        sync.Mutex
	session   *session      // nil while idle
	retiring  *session      // the last session, which may still be closing
	conns     []*ReadyConn  // open ones; elements are never overwritten, so a copy of the slice can be read unlocked
	totals    Totals        // of closed connections
	pingEvery time.Duration // the keepalive time, which servers can lengthen
	// config is the last valid one, or nil. It outlives idleness (gRFC A21).
	config      *serviceconfig.Config
	lastFailure error    // of a dial
	observer    Observer // may be nil
}

// An Observer is told of changes in their order, before any waiting call wakes.
// It is called under the channel's lock.
type Observer interface {
	ShowState(connectivity.State)
	ShowConfig(text string)
}

// New returns an idle channel. It does no I/O.
func New(target string, cfg *Config) (*Channel, error) {
	ch := &Channel{cfg: *cfg, target: target, pingEvery: cfg.Keepalive.Time}
	parsed, err := cfg.checkTarget(target)
	if err != nil {
		return nil, err
	}
	ch.parsed, ch.builder, ch.authority = parsed.Target, parsed.Builder, parsed.Authority
	text := "{}"
	if cfg.ServiceConfig != nil {
		text = *cfg.ServiceConfig
	}
	ch.defaultConfig, err = cfg.configParser().Parse(text)
	if err != nil {
		return nil, fmt.Errorf("the provided default service config is invalid: %w", err)
	}
	if !cfg.NoProxy && cfg.Dialer == nil && cfg.Transport == nil {
		ch.proxyFor = proxy.FromEnvironment()
	}
	ch.ctx, ch.cancel = context.WithCancel(context.Background())
	ch.closed, ch.setClosed = context.WithCancel(context.Background())
	ch.view.Store(&view{state: connectivity.Idle, asleep: true, changed: make(chan struct{})})
	return ch, nil
}

// Observe tells o of the channel's state, now and from now on.
func (ch *Channel) Observe(o Observer) {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	ch.observer = o
	ch.show(&view{state: connectivity.Idle}, ch.view.Load())
}

// show tells the observer what differs between two views. The caller holds mu.
func (ch *Channel) show(old, next *view) {
	if ch.observer == nil {
		return
	}
	if next.config != nil && next.config != old.config {
		ch.observer.ShowConfig(next.config.Text)
	}
	if next.state != old.state {
		ch.observer.ShowState(next.state)
	}
}

// Target returns the target as it was given.
func (ch *Channel) Target() string { return ch.target }

// Authority returns the authority of calls, unless an address brings its own.
func (ch *Channel) Authority() string { return ch.authority }

// Parsed returns the target with its scheme.
func (ch *Channel) Parsed() resolver.Target { return ch.parsed }

// Context returns a context that ends when Close begins.
func (ch *Channel) Context() context.Context { return ch.ctx }

// Closed returns a context that ends once Close has closed every connection.
// A stream that ended any sooner would hand its slot to a waiting call, which
// would then reach the server.
func (ch *Channel) Closed() context.Context { return ch.closed }

// State returns the channel's connectivity.
func (ch *Channel) State() connectivity.State { return ch.view.Load().state }

// WaitForStateChange reports whether the state left from before ctx ended.
func (ch *Channel) WaitForStateChange(ctx context.Context, from connectivity.State) bool {
	for v := ch.view.Load(); v.state == from; v = ch.view.Load() {
		select {
		case <-v.changed:
		case <-ctx.Done():
			return false
		}
	}
	return true
}

// publish replaces the view with an edited copy. The caller holds mu.
func (ch *Channel) publish(edit func(*view)) {
	old := ch.view.Load()
	next := *old
	edit(&next)
	next.changed = make(chan struct{})
	// Whoever sees the new state must find the picker that goes with it, and a call
	// that has waited for that picker must find the state shown.
	ch.view.Store(&next)
	ch.show(old, &next)
	close(old.changed)
}

// Wake leaves idleness. It waits only until the resolver has been built, since its
// owner may then use it, and returns the error if that failed.
func (ch *Channel) Wake() error {
	if s := ch.wake(); s != nil {
		return s.awaitResolver()
	}
	return nil
}

// Connect is Wake, and also has the balancer connect.
func (ch *Channel) Connect() {
	if s := ch.wake(); s != nil {
		_ = s.awaitResolver() // Calls report a failure.
		s.queue.add(s.exitIdle)
	}
}

// wake returns the session, starting one if need be, or nil after Close.
func (ch *Channel) wake() *session {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.session == nil && ch.ctx.Err() == nil {
		ch.publish(func(v *view) { *v = view{state: connectivity.Connecting} })
		ch.session = startSession(ch, ch.retiring)
	}
	return ch.session
}

// endSession retires the session and shows calls next. The caller holds mu.
func (ch *Channel) endSession(next view) {
	if ch.session != nil {
		ch.session.cancel()
		ch.session, ch.retiring = nil, ch.session
	}
	ch.publish(func(v *view) { *v = next })
}

// ResetBackoff makes every address that is waiting to reconnect try at once.
func (ch *Channel) ResetBackoff() {
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.session != nil {
		for sc := range ch.session.subConns {
			sc.resetBackoff()
		}
	}
}

// Close ends every call and connection, and waits for the channel's goroutines. It
// does not wait for a dialer, credentials or a stats handler that is running, any of
// which may be its caller.
func (ch *Channel) Close() error {
	ch.mu.Lock()
	if ch.ctx.Err() != nil {
		ch.mu.Unlock()
		return ErrClosed
	}
	ch.cancel()
	ch.endSession(view{state: connectivity.Shutdown})
	conns := ch.conns
	unreported := slices.DeleteFunc(slices.Clone(conns), func(conn *ReadyConn) bool { return conn.announcing })
	ch.mu.Unlock()
	for _, conn := range conns {
		conn.Close(ErrClosed)
	}
	ch.setClosed()
	ch.tasks.Wait()
	for _, conn := range unreported {
		<-conn.reported
	}
	return nil
}
