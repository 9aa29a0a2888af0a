package runner

import (
	"context"
	"sync/atomic"
	"time"
)

// deadline is the context of one unary call after another, until one of them
// times out. context.WithTimeout would cost each call a timer, a channel and
// several allocations (BenchmarkDeadline); here a call stores one integer, and a
// timer that fires once per timeout looks at whichever call is then in flight.
type deadline struct {
	context.Context
	cancel  context.CancelFunc
	origin  time.Time
	timeout time.Duration
	timer   *time.Timer

	at      atomic.Int64 // from origin, or one of the constants below
	expired atomic.Bool
}

const (
	between = -1 // no call is in flight
	spent   = -2 // no call may use this context again
)

// longestTimeout keeps deadlines from overflowing.
const longestTimeout = 100 * 365 * 24 * time.Hour

// newDeadline returns a context whose first call begins at now.
func newDeadline(parent context.Context, origin time.Time, timeout, now time.Duration) *deadline {
	d := &deadline{origin: origin, timeout: min(timeout, longestTimeout)}
	d.Context, d.cancel = context.WithCancel(parent)
	d.at.Store(int64(now + d.timeout))
	d.timer = time.AfterFunc(longestTimeout, d.check)
	// The timer may fire only once d.timer is set, because check uses that field.
	d.timer.Reset(timeout)
	return d
}

// begin starts the timeout of a call at now, which is measured from origin.
// It reports false if the context is spent.
func (d *deadline) begin(now time.Duration) bool {
	return d.at.CompareAndSwap(between, int64(now+d.timeout))
}

func (d *deadline) end() {
	if at := d.at.Load(); at >= 0 {
		d.at.CompareAndSwap(at, between)
	}
}

func (d *deadline) check() {
	for {
		at := d.at.Load()
		if left := time.Duration(at) - time.Since(d.origin); at >= 0 && left > 0 {
			d.timer.Reset(left)
			return
		}
		// An idle context is retired too, so that its timer need not keep firing.
		if d.at.CompareAndSwap(at, spent) {
			d.expired.Store(at >= 0 && d.Context.Err() == nil)
			d.cancel()
			return
		}
	}
}

func (d *deadline) close() {
	d.at.Store(spent)
	d.timer.Stop()
	d.cancel()
}

// Deadline implements context.Context.
func (d *deadline) Deadline() (time.Time, bool) {
	return d.origin.Add(time.Duration(max(d.at.Load(), 0))), true
}

// Err implements context.Context.
func (d *deadline) Err() error {
	err := d.Context.Err()
	if err != nil && d.expired.Load() {
		return context.DeadlineExceeded
	}
	return err
}
