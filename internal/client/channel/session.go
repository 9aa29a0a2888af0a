package channel

import (
	"context"
	"time"

	"google.golang.org/grpc/connectivity"
)

// A session is the resolver, balancers and addresses of a channel between
// leaving idleness and returning to it.
type session struct {
	ch       *Channel
	ctx      context.Context
	cancel   context.CancelFunc // called under ch.mu
	queue    queue              // every call into a balancer
	resolve  chan struct{}      // asks the resolver to look again
	finished chan struct{}      // closed once the resolver and balancers are
	built    chan struct{}      // closed after the first try to build the resolver
	buildErr error              // of that try; set before built is closed

	// Guarded by ch.mu.
	// A new balancer is pending until it is ready or the current one is not,
	// so that changing the policy fails no call.
	current, pending *policy
	subConns         map[*subConn]struct{}

	policies map[*policy]struct{} // not yet closed; used only on the queue
}

// startSession starts a session once previous, if any, has finished: a
// resolver's builder may not expect two of its resolvers at a time.
func startSession(ch *Channel, previous *session) *session {
	s := &session{
		ch:       ch,
		queue:    queue{wake: make(chan struct{}, 1)},
		resolve:  make(chan struct{}, 1),
		finished: make(chan struct{}),
		built:    make(chan struct{}),
		subConns: map[*subConn]struct{}{},
		policies: map[*policy]struct{}{},
	}
	s.ctx, s.cancel = context.WithCancel(ch.ctx)
	var after <-chan struct{}
	if previous != nil {
		after = previous.finished
	}
	ch.tasks.Go(func() {
		defer close(s.finished)
		if after != nil {
			<-after
		}
		resolved := make(chan struct{})
		go func() {
			defer close(resolved)
			s.runResolver()
		}()
		s.queue.run(s.ctx.Done())
		for p := range s.policies {
			p.close()
		}
		<-resolved
	})
	if ch.cfg.IdleTimeout > 0 {
		ch.tasks.Go(s.watchIdleness)
	}
	return s
}

// idleChecks is how often activity is sampled in one idle timeout. Sampling
// spares every call a reading of the clock.
const idleChecks = 8

// watchIdleness ends the session after an idle timeout without calls. A call
// that begins at that very moment is unharmed: its connection drains, or it
// starts the next session.
func (s *session) watchIdleness() {
	ch := s.ch
	last := ch.activity.Load()
	for quiet := 0; quiet < idleChecks; {
		if !Sleep(s.ctx, ch.cfg.IdleTimeout/idleChecks+time.Microsecond) {
			return
		}
		quiet++
		if now := ch.activity.Load(); now != last || ch.Calls() > 0 {
			last, quiet = now, 0
		}
	}
	ch.mu.Lock()
	defer ch.mu.Unlock()
	if ch.session == s {
		ch.endSession(view{state: connectivity.Idle, asleep: true})
	}
}

// publish edits the channel's view unless the session is over. The caller
// holds ch.mu.
func (s *session) publish(edit func(*view)) {
	if s.ctx.Err() == nil {
		s.ch.publish(edit)
	}
}

// latest returns the balancer that hears from the resolver, or nil.
func (s *session) latest() *policy {
	s.ch.mu.Lock()
	defer s.ch.mu.Unlock()
	if s.pending != nil {
		return s.pending
	}
	return s.current
}

func (s *session) awaitResolver() error {
	select {
	case <-s.built:
		return s.buildErr
	case <-s.ctx.Done():
		return nil
	}
}

func (s *session) exitIdle() {
	if p := s.latest(); p != nil {
		p.balancer.ExitIdle()
	}
}

func (s *session) resolveNow() { signal(s.resolve) }
