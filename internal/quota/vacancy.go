package quota

import (
	"sync/atomic"
	"time"
)

// A vacancy is the wait for some evicted calls to give up their places. No more new
// calls wait than were evicted, so that they form no queue.
type vacancy struct {
	deadline  time.Duration // by now
	pending   atomic.Int64  // places that are yet to be given up
	freed     chan struct{} // wakes one waiting call for each place
	unclaimed int           // places for which no call has waited; the ledger's searchMu guards it
}

func newVacancy(places int) *vacancy {
	v := &vacancy{deadline: now() + vacateTimeout, freed: make(chan struct{}, places), unclaimed: places}
	v.pending.Store(int64(places))
	return v
}

// open reports whether more places are expected. It accepts a nil receiver.
func (v *vacancy) open() bool { return v != nil && v.pending.Load() > 0 && now() < v.deadline }

// claimLocked reports whether one more call may wait.
func (v *vacancy) claimLocked() bool {
	if v.unclaimed == 0 {
		return false
	}
	v.unclaimed--
	return true
}

// wait returns when a place has been given up, or at the deadline.
func (v *vacancy) wait() {
	timer := time.NewTimer(v.deadline - now())
	defer timer.Stop()
	select {
	case <-v.freed:
	case <-timer.C:
	}
}

// fill counts one place as given up. It accepts a nil receiver.
func (v *vacancy) fill() {
	if v != nil {
		v.pending.Add(-1)
		v.freed <- struct{}{}
	}
}
