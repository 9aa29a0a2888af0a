package runner

import (
	"time"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/result"
)

// Snapshot is a run so far.
type Snapshot struct {
	Elapsed       time.Duration
	Calls, Errors int64 // calls ended, skipped ones included
	Unmet         int64
	Runs          int64 // what the run's total counts
	Workers       int
	Recent        *result.Latency // of the latest whole interval; may be nil
}

func (r *recorder) snapshot(elapsed time.Duration, workers int) Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if elapsed >= r.pointEnd {
		r.closePointLocked(elapsed)
	}
	s := Snapshot{Elapsed: elapsed, Calls: r.skipped, Runs: r.runs, Workers: workers, Recent: r.previous}
	for i := range r.steps {
		s.Calls += r.steps[i].count
		s.Errors += r.steps[i].errors
		s.Unmet += r.steps[i].unmet
	}
	return s
}

// Live is the figures of a run that may still be going on.
type Live struct {
	Steps, Scenarios    []result.Part // without scenarios there is one step, which has no name
	Workers, TargetRate int64
}

// Live returns the figures of the latest run. Any goroutine may call it.
func (rn *Runner) Live() Live {
	r := rn.latest.Load()
	if r == nil {
		return Live{}
	}
	parts := r.record.parts()
	live := Live{Steps: parts.Steps, Scenarios: parts.Scenarios}
	rate, _ := r.config.Rate()
	live.TargetRate, _ = rate.At(time.Since(r.start))
	live.Workers, _ = r.config.WorkerCount().At(time.Since(r.start))
	return live
}

// Outline returns the result of a run of c in which no call was made, which
// shows what there will be figures of.
func (rn *Runner) Outline(c *config.Config) *result.Result {
	return newRecorder(c, rn.Plan).result(time.Now(), 0)
}

// parts returns a result with only its steps, scenarios and expectations. It
// lets go of the lock between two of them, so that calls are not held up.
func (r *recorder) parts() *result.Result {
	res := new(result.Result)
	for i, step := range r.plan.Measured {
		r.mu.Lock()
		r.steps[i].addStep(res, step)
		r.mu.Unlock()
	}
	if !r.plan.Named {
		return res
	}
	for i, s := range r.plan.Scenarios {
		r.mu.Lock()
		part := r.scenarios[i].part(s.Name)
		r.mu.Unlock()
		part.Weight = s.Weight
		res.Scenarios = append(res.Scenarios, part)
	}
	return res
}

// result may be called once every call has ended.
func (r *recorder) result(start time.Time, elapsed time.Duration) *result.Result {
	res := r.parts()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closePointLocked(elapsed)
	r.timeline.Add(elapsed, result.Point{}) // a stall at the end is part of the run
	res.FormatVersion, res.Options.CountErrors = result.Version, r.countErrors
	res.Start, res.Date, res.Total = start.Round(0), start.Add(elapsed).Truncate(time.Second), elapsed
	res.Skipped, res.Unsent, res.Timeline = r.skipped, r.unsent, r.timeline
	res.Stalls = r.stalls.finish(elapsed, usualWait(res.Steps))
	res.SumSteps()
	res.ErrorDistribution = map[string]int64{}
	for _, e := range r.errors {
		res.ErrorDistribution[e.text] = e.count
	}
	if len(r.details) > 0 {
		res.Details = make([]result.Detail, len(r.details))
	}
	for i, d := range r.details {
		res.Details[i] = result.Detail{
			Timestamp: res.Start.Add(d.end), Latency: d.latency, Status: d.code.String(), Step: res.Steps[d.step].Name, Unmet: d.unmet,
		}
		if d.err != nil {
			res.Details[i].Error = d.err.text
		}
	}
	if !r.plan.Named {
		res.Steps = nil
	}
	return res
}

// addLevels writes into each point what the schedules asked for at its time.
func addLevels(t *result.Timeline, c *config.Config) {
	rate, _ := c.Rate()
	workers := c.WorkerCount()
	for i := range t.Points {
		from := time.Duration(i) * t.Interval
		t.Points[i].TargetRate = rate.Mean(from, from+t.Interval)
		t.Points[i].Workers = workers.Mean(from, from+t.Interval)
	}
}
