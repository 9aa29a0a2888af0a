package mux

import (
	"sync/atomic"
	"time"
)

// A roundTrip measures the path with pings. It probes only while much data arrives,
// so small calls cause no pings. All but least is the reader's own.
type roundTrip struct {
	least atomic.Int64 // a time.Duration, or 0 before the first answer

	probing  bool
	sentAt   time.Duration
	received int64 // the reader's count at the last probe or answer
	next     time.Duration
	pause    time.Duration
}

// shortest returns the time of a round trip with nothing queued on the way, or 0.
func (r *roundTrip) shortest() time.Duration { return time.Duration(r.least.Load()) }

// probeIfDue is called by the reader when data has arrived.
func (c *Conn) probeIfDue() {
	r := &c.path
	if r.probing || c.reader.received-r.received < pacedAfter || !c.config.adaptive() {
		return
	}
	if time.Duration(c.lastRead.Load()) < r.next {
		return
	}
	r.probing, r.sentAt, r.received = true, now(), c.reader.received
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pingLocked(pingProbe)
}

func (c *Conn) onProbeAnswered() {
	r := &c.path
	if !r.probing {
		return
	}
	t := now()
	sample := max(t-r.sentAt, minRoundTrip)
	// Behind much data, a longer sample is queueing that a larger window would only
	// add to. Behind little, it says that the path has changed.
	if least := r.shortest(); least > 0 {
		queued := c.reader.received-r.received > 2*minAdaptiveWindow
		if queued {
			sample = min(sample, least)
		}
		sample = min(sample, 2*least)
	}
	r.least.Store(int64(sample))
	r.probing, r.received = false, c.reader.received
	r.pause = min(max(2*r.pause, minProbePause), maxProbePause)
	r.next = t + r.pause
}
