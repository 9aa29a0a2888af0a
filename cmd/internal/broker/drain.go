package broker

import (
	"context"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errDraining = status.Error(codes.Unavailable, "the proxy is shutting down; reconnect")

// Drain sends GOAWAY, stops taking and delivering messages, and returns when
// those in flight are answered and settled or the context ends.
func (p *Proxy) Drain(ctx context.Context) error {
	p.drainOnce.Do(func() {
		p.health.leaving.Store(true)
		p.GoAway()
		close(p.draining)
	})
	for p.busy.Load() > 0 {
		select {
		case <-p.idle:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (p *Proxy) isDraining() bool {
	select {
	case <-p.draining:
		return true
	default:
		return false
	}
}

// enter admits a call that carries messages, which must then leave. The call is
// counted before the check, so either Drain waits for it or it is refused.
func (p *Proxy) enter() error {
	p.busy.Add(1)
	if p.isDraining() {
		p.leave()
		return errDraining
	}
	return nil
}

func (p *Proxy) leave() {
	busy := p.busy.Add(-1)
	if busy == 0 {
		wake(p.idle)
	}
}

// wake leaves a signal in a channel that has room for one, unless one is there.
func wake(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
