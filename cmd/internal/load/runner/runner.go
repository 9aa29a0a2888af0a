// Package runner makes the calls of a load run and measures them. It is given
// connections and requests, and knows nothing of flags, files or report formats.
package runner

import (
	"cmp"
	"context"
	"log/slog"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/scenario"
	"github.com/godwit/godwit/cmd/internal/load/schedule"
)

// Runner makes runs of one plan, one after another. Request numbers
// carry on from run to run.
type Runner struct {
	Conns    []grpc.ClientConnInterface
	Plan     *scenario.Plan
	Log      *slog.Logger   // if set, is told of every call
	Progress func(Snapshot) // if set, is called every ProgressInterval
	Stopped  func()         // if set, is called when the last call of a run has ended

	// OnReply, if set, is shown every reply message in the run's codec, with
	// the index of its step. Many goroutines call it at once, and it must
	// neither keep nor change the bytes, nor block.
	OnReply func(step int, reply []byte)

	// Sleep, if set, is how a run waits until a call is due. The usual way takes
	// a timer of the kernel, which does not follow a test's fake clock.
	Sleep func(time.Duration)

	firstNumber int64
	sample      replySample
	spot        spotCheck
	sessions    []*session
	setupCalls  atomic.Int64
	latest      atomic.Pointer[run]
}

// ProgressInterval is the time between two Snapshots.
const ProgressInterval = 500 * time.Millisecond

// run is the state of one run. Apart from the synchronisation types and the
// recorder, which has its own lock, it is fixed before any worker starts.
type run struct {
	*Runner
	config *config.Config
	total  int64 // the most runs of a scenario to make
	start  time.Time
	record *recorder

	calls context.Context // ends when calls in flight are to be cut off
	abort context.CancelFunc

	issued    atomic.Int64 // call numbers handed out; may pass total
	stopping  atomic.Bool
	stopped   chan struct{} // closed with stopping set
	exhausted chan struct{} // closed once no call is left to begin
	exhaust   func()
	failures  chan error  // requests that could not be rendered
	tickets   chan ticket // nil without a rate
	async     *asyncPool  // nil unless config.Async
	workers   sync.WaitGroup
}

// Run makes the calls that c describes. Ending ctx stops the run as the end
// of its duration would. If a template or the setup of a later worker fails,
// the run stops, and both what was measured and the error are returned.
func (rn *Runner) Run(ctx context.Context, c *config.Config) (*result.Result, error) {
	calls, length := c.Limits()
	rate, paced := c.Rate()
	r := &run{
		Runner: rn, config: c, total: int64(calls),
		stopped: make(chan struct{}), exhausted: make(chan struct{}), failures: make(chan error),
		record: newRecorder(c, rn.Plan),
	}
	if calls == 0 {
		r.total = math.MaxInt64
	}
	r.exhaust = sync.OnceFunc(func() { close(r.exhausted) })
	r.calls, r.abort = context.WithCancel(context.WithoutCancel(ctx))
	defer r.abort()
	if c.Async {
		r.async = newAsyncPool(r)
	}

	cpuBefore := processCPU()
	r.start = time.Now()
	rn.latest.Store(r)
	var pace pacer
	if paced {
		r.tickets = make(chan ticket)
		r.workers.Go(func() { pace.run(r, rate, length) })
	}
	end := r.supervise(ctx, length)
	elapsed, cpu := time.Since(r.start), processCPU()-cpuBefore
	if rn.Stopped != nil {
		rn.Stopped()
	}

	issued := min(r.issued.Load(), r.total)
	if paced && end.reason != result.EndNormal {
		r.record.addUnsent(rate, rn.firstNumber, issued, r.total, end.at)
	}
	rn.firstNumber += issued
	res := r.record.result(r.start, elapsed)
	res.EndReason = end.reason
	addLevels(&res.Timeline, c)
	assess(res, c, cpu, &pace)
	warnOfStalls(res)
	res.Warnings = append(res.Warnings, r.record.oddReplies()...)
	res.Summarize()
	return res, end.err
}

// ending is why and when a run stopped beginning calls.
type ending struct {
	reason string
	at     time.Duration
	err    error
}

// supervise keeps the number of workers at its level and returns when the
// last call has ended.
func (r *run) supervise(ctx context.Context, length time.Duration) ending {
	var timeUp, progress <-chan time.Time
	if length > 0 {
		timeUp = time.After(length)
	}
	if r.Progress != nil {
		progress = time.Tick(ProgressInterval)
	}
	end := ending{reason: result.EndNormal}
	stop := func(reason, mode string) {
		if !r.stopping.Swap(true) {
			end.reason, end.at = reason, time.Since(r.start)
			if reason == result.EndTimeout {
				end.at = length
			}
			close(r.stopped)
			r.exhaust()
		}
		if mode == "ignore" {
			r.record.ignoreRest()
		}
		if mode != "wait" {
			r.abort()
		}
	}
	staff := crew{run: r, level: r.config.WorkerCount()}
	interrupt, exhausted, change := ctx.Done(), r.exhausted, staff.adjust()
	done := make(chan struct{})
	for {
		select {
		case <-change:
			change = staff.adjust()
		case <-progress:
			r.Progress(r.record.snapshot(time.Since(r.start), len(staff.workers)))
		case <-timeUp:
			stop(result.EndTimeout, r.config.StopMode())
		case <-interrupt:
			interrupt = nil
			stop(result.EndCancel, r.config.StopMode())
			end.reason = result.EndCancel
		case err := <-r.failures:
			end.err = cmp.Or(end.err, err)
			stop(result.EndCancel, "close")
		case <-exhausted:
			exhausted, change = nil, nil
			go func() {
				r.workers.Wait()
				r.async.wait()
				close(done)
			}()
		case <-done:
			return end
		}
	}
}

// fail stops the run because a request could not be made, and returns once
// no further call will begin.
func (r *run) fail(err error) {
	r.failures <- err
	<-r.stopped
}

// crew is the workers that are meant to be running. Only supervise uses it.
type crew struct {
	run     *run
	level   schedule.Ramp
	workers []*worker
}

// adjust starts or retires workers and returns when to do so next.
func (c *crew) adjust() <-chan time.Time {
	level, until := c.level.At(time.Since(c.run.start))
	want := int(min(level, config.MaxWorkers))
	for len(c.workers) < want {
		s, err := c.run.session(len(c.workers), c.run.config)
		if err != nil {
			c.run.workers.Go(func() { c.run.fail(err) })
			return nil
		}
		w := &worker{run: c.run, session: s, retired: make(chan struct{})}
		c.workers = append(c.workers, w)
		c.run.workers.Go(w.work)
	}
	for _, w := range c.workers[want:] {
		close(w.retired)
	}
	c.workers = c.workers[:want]
	if until == schedule.Forever {
		return nil
	}
	return time.After(until - time.Since(c.run.start))
}
