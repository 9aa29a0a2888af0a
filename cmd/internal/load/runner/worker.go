package runner

import (
	"sync"
	"time"
)

// ticket is the right to make one run of a scenario, which may be a single call.
type ticket struct {
	number int64         // from 0 within the run
	due    time.Duration // only at a fixed rate
}

// worker takes tickets and makes their calls on one connection.
type worker struct {
	run     *run
	session *session
	retired chan struct{}
}

func (w *worker) work() {
	if err := w.run.setUp(w.session); err != nil {
		if w.run.calls.Err() == nil { // Otherwise it is the stop that ended the setup.
			w.run.fail(err)
		}
		return
	}
	if pool := w.run.async; pool != nil {
		for pool.reserve() {
			t, ok := w.next()
			if !ok {
				pool.release()
				return
			}
			pool.launch(w, t)
		}
		return
	}
	c := newCaller(w.run)
	defer c.close()
	for t, ok := w.next(); ok; t, ok = w.next() {
		c.play(w.session, t)
	}
}

func (w *worker) next() (t ticket, ok bool) {
	r := w.run
	select {
	case <-w.retired:
		return t, false
	default:
	}
	if r.tickets != nil {
		select {
		case t, ok = <-r.tickets:
		case <-w.retired:
		}
		return t, ok
	}
	if r.stopping.Load() {
		return t, false
	}
	issued := r.issued.Add(1)
	if issued >= r.total {
		r.exhaust()
	}
	return ticket{number: issued - 1}, issued <= r.total
}

// asyncPool makes calls that their workers do not wait for. Its goroutines
// are reused, so that a call does not pay for growing a new stack.
type asyncPool struct {
	run     *run
	slots   chan struct{} // one for each call in flight, and each worker about to make one
	jobs    chan job
	callers sync.WaitGroup
}

type job struct {
	worker *worker
	ticket ticket
}

func newAsyncPool(r *run) *asyncPool {
	return &asyncPool{run: r, slots: make(chan struct{}, r.config.MaxInFlight), jobs: make(chan job)}
}

// reserve comes before taking a ticket, so that a ticket taken is a call made.
func (p *asyncPool) reserve() bool {
	select {
	case p.slots <- struct{}{}:
		return true
	case <-p.run.exhausted:
		return false
	}
}

func (p *asyncPool) release() { <-p.slots }

func (p *asyncPool) launch(w *worker, t ticket) {
	select {
	case p.jobs <- job{w, t}:
	default:
		p.callers.Go(func() {
			c := newCaller(p.run)
			defer c.close()
			for j, ok := (job{w, t}), true; ok; j, ok = <-p.jobs {
				c.play(j.worker.session, j.ticket)
				p.release()
			}
		})
	}
}

// wait returns when every call has ended. No worker may be left. p may be nil.
func (p *asyncPool) wait() {
	if p != nil {
		close(p.jobs)
		p.callers.Wait()
	}
}
