package server

import (
	"context"
	"maps"
	"net"
	"slices"
	"sync"

	"github.com/godwit/godwit/internal/activity"
	"github.com/godwit/godwit/internal/worker"
)

// A Roster is the listeners and connections that one stop ends and one snapshot
// shows. The Servers that were made from one *grpc.Server share theirs.
type Roster struct {
	workers  *worker.Pool
	activity activity.Switch

	draining chan struct{} // closed by a graceful stop
	drained  sync.Once

	mu        sync.Mutex // guards the fields below
	servers   []*Server
	serving   bool // services can no longer be registered
	stopping  bool
	accepting int  // calls of Serve that are waiting for connections
	resting   bool // the workers have been sent away, for want of work
	listeners map[net.Listener]struct{}
	conns     map[*serverConn]struct{}
	closed    closedConns
	changed   chan struct{} // if not nil, closed when a listener or connection goes
	stopped   chan struct{} // closed once the server has stopped
}

// NewRoster returns a Roster with no servers.
func NewRoster() *Roster {
	return &Roster{
		workers:   worker.NewPool(),
		listeners: map[net.Listener]struct{}{},
		conns:     map[*serverConn]struct{}{},
		stopped:   make(chan struct{}),
		draining:  make(chan struct{}),
	}
}

func (r *Roster) enrol(s *Server) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.servers = append(r.servers, s)
}

// addListener reports false if the server is stopping.
func (r *Roster) addListener(l net.Listener) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serving = true
	if !r.stopping {
		r.listeners[l] = struct{}{}
	}
	return !r.stopping
}

func (r *Roster) removeListener(l net.Listener) (stopping bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.listeners, l)
	r.notifyLocked()
	return r.stopping
}

// addConn reports false if the server is stopping.
func (r *Roster) addConn(c *serverConn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.serving = true
	if !r.stopping {
		r.conns[c] = struct{}{}
	}
	if r.resting && !r.stopping && c.raw != nil {
		r.resting = false
		r.workers.Reopen()
	}
	return !r.stopping
}

func (r *Roster) removeConn(c *serverConn) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.removeConnLocked(c)
}

func (r *Roster) removeConnLocked(c *serverConn) {
	delete(r.conns, c)
	r.restIfUnusedLocked()
	r.notifyLocked()
}

// beginLingering counts a connection that has closed while its handlers still run.
func (r *Roster) beginLingering() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed.lingering++
	r.notifyLocked()
}

// endLingeringLocked removes such a connection once its handlers have returned.
func (r *Roster) endLingeringLocked(c *serverConn) {
	r.closed.lingering--
	r.removeConnLocked(c)
}

func (r *Roster) countAccepting(change int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.accepting += change
	r.restIfUnusedLocked()
}

// restIfUnusedLocked leaves no goroutine behind in a program that closes its listener
// and never stops the server.
func (r *Roster) restIfUnusedLocked() {
	if r.accepting == 0 && len(r.conns) == 0 && !r.resting {
		r.resting = true
		r.workers.Close()
	}
}

// Drain begins a graceful stop.
func (r *Roster) Drain() {
	r.emptyBacklogs()
	for _, c := range r.beginStop() {
		c.drain()
	}
	// This follows the GOAWAYs, so that a client whose stream ends for it does not start another here.
	r.drained.Do(func() { close(r.draining) })
}

// AwaitHandlers finishes a stop once every handler has returned. It reports false
// if ctx is done first.
func (r *Roster) AwaitHandlers(ctx context.Context) bool {
	if !r.await(ctx, true) {
		return false
	}
	r.finishStop()
	return true
}

// Abort is a hard stop.
func (r *Roster) Abort() {
	for _, c := range r.beginStop() {
		c.abort()
	}
	r.mu.Lock()
	handlers := slices.ContainsFunc(r.servers, func(s *Server) bool { return s.config.WaitForHandlers })
	r.mu.Unlock()
	r.await(context.Background(), handlers)
	r.finishStop()
}

func (r *Roster) beginStop() []*serverConn {
	r.mu.Lock()
	r.stopping = true
	listeners := slices.Collect(maps.Keys(r.listeners))
	conns := slices.Collect(maps.Keys(r.conns))
	r.mu.Unlock()
	for _, l := range listeners {
		_ = l.Close() // A stop has no way to fail.
	}
	return conns
}

// await waits until no listener or connection is open, and with handlers until
// their handlers have returned too. It reports false if ctx is done first.
func (r *Roster) await(ctx context.Context, handlers bool) bool {
	for {
		r.mu.Lock()
		busy := len(r.listeners) > 0 || len(r.conns) > r.closed.lingering || handlers && len(r.conns) > 0
		if r.changed == nil {
			r.changed = make(chan struct{})
		}
		changed := r.changed
		r.mu.Unlock()
		if !busy {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

func (r *Roster) notifyLocked() {
	if r.changed != nil {
		close(r.changed)
		r.changed = nil
	}
}

func (r *Roster) finishStop() {
	r.workers.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	select {
	case <-r.stopped:
	default:
		close(r.stopped)
	}
}
