package runner

import (
	"time"

	"github.com/godwit/godwit/cmd/internal/load/schedule"
)

const (
	// At high rates calls leave in small groups; a wake-up each would cost
	// more than the call.
	shortestSleep = 50 * time.Microsecond
	// longestSleep is how soon a sleeping pacer notices a stop.
	longestSleep = 20 * time.Millisecond
	// Waking later than this means that the process was not given a core.
	tolerableLateness = time.Millisecond
)

// pacer hands out tickets when they are due. It keeps no queue: when every
// worker is busy it waits, and the tickets still carry their true due times.
type pacer struct {
	overslept time.Duration // time lost to waking late
	blocked   time.Duration // time with a call due and no worker free
}

// run stops before the first call that is due at or after length, if that is set.
func (p *pacer) run(r *run, rate schedule.Ramp, length time.Duration) {
	defer close(r.tickets)
	sleep := r.Sleep
	if sleep == nil {
		precise := newSleeper()
		defer precise.close()
		sleep = precise.sleep
	}
	times := schedule.NewPacer(rate)
	for number := range r.total {
		due := times.Next()
		if length > 0 && due >= length {
			<-r.stopped
			return
		}
		now := time.Since(r.start)
		for now < due && !r.stopping.Load() {
			nap := min(max(due-now, shortestSleep), longestSleep)
			sleep(nap)
			now = time.Since(r.start)
			if now-due > tolerableLateness {
				p.overslept += now - due
			}
		}
		if r.stopping.Load() || !p.hand(r, ticket{number, due}, now) {
			return
		}
		r.issued.Add(1)
	}
	r.exhaust()
}

func (p *pacer) hand(r *run, t ticket, now time.Duration) bool {
	select {
	case r.tickets <- t:
		return true
	default:
	}
	defer func() { p.blocked += time.Since(r.start) - now }()
	select {
	case r.tickets <- t:
		return true
	case <-r.stopped:
		return false
	}
}
