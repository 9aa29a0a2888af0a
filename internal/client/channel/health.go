package channel

import (
	"context"
	"fmt"

	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/balancer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/status"
)

// healthService returns the service to watch, or nil. The caller holds ch.mu.
func (sc *subConn) healthService() *string {
	if config := sc.ch.config; config != nil && !sc.ch.cfg.DisableHealthCheck {
		return config.Health
	}
	return nil
}

// resetHealthListener ends the health listener, and says whether the balancer
// may register another.
func (sc *subConn) resetHealthListener(allowed bool) {
	sc.ch.mu.Lock()
	defer sc.ch.mu.Unlock()
	if sc.stopHealth != nil {
		sc.stopHealth()
	}
	sc.stopHealth = nil
	if allowed {
		sc.stopHealth = func() {}
	}
}

func (sc *subConn) RegisterHealthListener(listener func(balancer.SubConnState)) {
	sc.ch.mu.Lock()
	defer sc.ch.mu.Unlock()
	if sc.stopHealth == nil {
		return
	}
	sc.stopHealth()
	session, conn, service := sc.policy.session, sc.conn, sc.healthService()
	if listener == nil || conn == nil || session.ctx.Err() != nil {
		return
	}
	ctx, stop := context.WithCancel(session.ctx)
	sc.stopHealth = stop
	report := func(health balancer.SubConnState) {
		session.queue.addAndWait(ctx.Done(), func() {
			if ctx.Err() == nil && sc.policy.balancer != nil {
				listener(health)
			}
		})
	}
	sc.ch.tasks.Go(func() {
		if service == nil {
			report(balancer.SubConnState{ConnectivityState: connectivity.Ready})
		} else {
			sc.watchHealth(ctx, conn, *service, report)
		}
	})
}

// watchHealth reports a backend's health until ctx ends, by gRFC A17.
func (sc *subConn) watchHealth(ctx context.Context, conn *ReadyConn, service string, report func(balancer.SubConnState)) {
	client := sc.ch.cfg.Direct(func() *ReadyConn { return conn })
	unhealthy := func(err error) {
		report(balancer.SubConnState{ConnectivityState: connectivity.TransientFailure, ConnectionError: err})
	}
	for waits := 0; ; {
		report(balancer.SubConnState{ConnectivityState: connectivity.Connecting})
		watch, err := startHealthWatch(ctx, client, service)
		answered := false
		for err == nil {
			var health servingStatus
			health, err = watch.next()
			if err != nil {
				break
			}
			answered = true
			if health == serving {
				report(balancer.SubConnState{ConnectivityState: connectivity.Ready})
			} else {
				unhealthy(fmt.Errorf("connection active but health check failed. status=%s", health))
			}
		}
		switch {
		case ctx.Err() != nil || !conn.Usable():
			return
		case status.Code(err) == codes.Unimplemented: // a server without the service counts as healthy
			report(balancer.SubConnState{ConnectivityState: connectivity.Ready})
			return
		case answered:
			// A proxy's time-out ends healthy watches too. Calls wait for the next answer.
			waits = 0
			continue
		}
		unhealthy(fmt.Errorf("connection active but received health check RPC error: %v", err)) //nolint:errorlint // a wrapped status would make the picker drop calls
		// The backoff of connections is not used, since ConnectParams may leave it at zero.
		if !Sleep(ctx, Backoff(backoff.DefaultConfig, waits)) {
			return
		}
		waits++
	}
}
