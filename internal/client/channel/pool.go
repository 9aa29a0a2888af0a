package channel

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/resolver"
)

// A pool is a subConn's connection and the extra ones that it opens while all
// are at the server's stream limit. They all drain when the first retires.
type pool struct {
	ctx   context.Context
	sc    *subConn
	first *ReadyConn
	// turn is full from the search for a connection with room until the stream is
	// open, so that two calls cannot count on one slot. Others queue for it.
	turn chan struct{}
	// changed tells the call whose turn it is to search again.
	changed chan struct{}

	mu       sync.Mutex // guards the fields below
	conns    []*ReadyConn
	dialing  bool
	failures int
	notUntil time.Time // no dial before this, after a failure
}

func newPool(ctx context.Context, sc *subConn, first *ReadyConn) *pool {
	return &pool{ctx: ctx, sc: sc, first: first, conns: []*ReadyConn{first}, turn: make(chan struct{}, 1), changed: make(chan struct{}, 1)}
}

// Reserve returns the connection to open a stream on: c, or whichever other to
// its address first has room. Unless ctx ends first, the caller calls Unreserve
// once the stream is open or has failed to.
func (c *ReadyConn) Reserve(ctx context.Context) (*ReadyConn, error) {
	if c.pool == nil {
		return c, nil
	}
	return c.pool.reserve(ctx)
}

// Unreserve ends a reservation.
func (c *ReadyConn) Unreserve() {
	if c.pool != nil {
		<-c.pool.turn
	}
}

// StreamEnded says that a call has finished with its stream.
func (c *ReadyConn) StreamEnded() {
	if c.pool != nil {
		signal(c.pool.changed)
	}
}

// Room can also appear unannounced, as when the server raises its limit or ends
// a stream that nobody is reading. A waiting call looks for it after pauses that
// double between these lengths.
const (
	minSlotRecheck = time.Millisecond
	maxSlotRecheck = 50 * time.Millisecond
)

func (p *pool) reserve(ctx context.Context) (*ReadyConn, error) {
	select {
	case p.turn <- struct{}{}:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	for pause := minSlotRecheck; ; pause = min(2*pause, maxSlotRecheck) {
		if conn := p.find(); conn != nil {
			return conn, nil
		}
		select {
		case <-p.changed:
		case <-time.After(pause):
		case <-p.first.retired:
			return p.first, nil // which sends the call back to the balancer
		case <-ctx.Done():
			<-p.turn
			return nil, ctx.Err()
		}
	}
}

// find returns a connection with room. If there is none it has one dialed, if
// that is allowed.
func (p *pool) find() *ReadyConn {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, conn := range p.conns {
		if conn.Usable() && !conn.Saturated() {
			return conn
		}
	}
	ch := p.sc.ch
	if !p.dialing && len(p.conns) < ch.cfg.MaxConnections && p.first.Usable() && time.Now().After(p.notUntil) {
		p.sc.during(p.ctx, func() {
			p.dialing = true
			ch.tasks.Go(p.keepExtra)
		})
	}
	return nil
}

// keepExtra dials one more connection and keeps it in the pool while it is usable.
func (p *pool) keepExtra() {
	ch := p.sc.ch
	conn, err := p.sc.connect(p.ctx, []resolver.Address{p.first.address}, max(ch.cfg.MinConnectTimeout, time.Second))
	p.mu.Lock()
	p.dialing = false
	if err != nil {
		p.notUntil = time.Now().Add(Backoff(ch.cfg.Backoff, p.failures))
		p.failures++
		p.mu.Unlock()
		return
	}
	conn.pool = p
	p.conns, p.failures = append(p.conns, conn), 0
	p.mu.Unlock()
	signal(p.changed)

	select {
	case <-conn.Retired():
		ch.heed(conn)
	case <-p.ctx.Done():
	}
	p.mu.Lock()
	p.conns = slices.DeleteFunc(p.conns, func(other *ReadyConn) bool { return other == conn })
	p.mu.Unlock()
	conn.Drain()
}
