package runner

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/scenario"
	"github.com/godwit/godwit/cmd/internal/load/schedule"
)

// A server may put a request ID in every error, so error text is bounded too.
const (
	maxErrorLength    = 4096
	maxDistinctErrors = 1000
	maxDetailText     = 64 << 20
)

// recorder accounts for every call of a run, in memory that does not grow
// with their number beyond the details asked for.
type recorder struct {
	plan        *scenario.Plan
	skipFirst   int64 // calls; with scenarios it is 0, and whole runs are marked instead
	maxDetails  int
	countErrors bool
	paced       bool

	mu               sync.Mutex // guards the rest
	ignoring         bool
	runs             int64 // that have ended, skipped ones included
	skipped, unsent  int64
	steps, scenarios []tally
	errors           map[string]*errorCount
	stalls           stalls

	details    []detail
	detailText int // bytes of error text held by details alone

	timeline result.Timeline
	point    result.Point // the open interval
	recent   *result.Recorder
	pointAt  time.Duration
	pointEnd time.Duration
	previous *result.Latency // of the last closed interval
}

type errorCount struct {
	text  string
	count int64
}

// detail is a third the size of a result.Detail.
type detail struct {
	end, latency time.Duration
	err          *errorCount
	code         codes.Code
	step         uint16
	unmet        bool
}

func newRecorder(c *config.Config, plan *scenario.Plan) *recorder {
	r := &recorder{
		plan: plan, countErrors: c.CountErrors, errors: map[string]*errorCount{}, stalls: newStalls(),
		recent: result.NewRecorder(result.TimelineDigits), scenarios: make([]tally, len(plan.Scenarios)),
	}
	_, r.paced = c.Rate()
	if !plan.Named {
		r.skipFirst = int64(c.SkipFirst)
	}
	if c.Format != "summary" && c.Format != "influx-summary" && c.Format != "prometheus" {
		r.maxDetails = c.MaxDetails
	}
	for _, step := range plan.Measured {
		r.steps = append(r.steps, newStepTally(step))
	}
	return r
}

// ignoreRest leaves every call that has not ended yet out of the counts and latencies.
func (r *recorder) ignoreRest() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ignoring = true
}

// add takes a call and, if that ends a run of a scenario, the whole run.
func (r *recorder) add(step *scenario.Step, o *outcome, of *scenario.Scenario, whole *outcome) {
	var text string
	var code codes.Code
	if o.err != nil && !o.cutOff {
		s := status.Convert(o.err)
		code, text = s.Code(), errorText(s.Code(), s.Message())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.addCallLocked(step, o, code, text)
	if whole == nil {
		return
	}
	r.runs++
	if r.plan.Named && !whole.skip {
		r.countLocked(&r.scenarios[of.Index], whole, whole.err == nil && !whole.unmet)
	}
}

// abandon takes a run of a scenario that the stop ended between two calls.
func (r *recorder) abandon(s *scenario.Scenario, whole *outcome) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if whole.skip {
		return
	}
	t := &r.scenarios[s.Index]
	t.cutOff++
	// The calls that it did make may have been slow, which thresholds must see.
	if whole.end > whole.begin {
		t.waited.record(whole.end-whole.begin, 1)
	}
}

func (r *recorder) addCallLocked(step *scenario.Step, o *outcome, code codes.Code, text string) {
	r.stalls.waited(o.heard, o.end, !o.unanswered)
	t := &r.steps[step.Index]
	uncounted := o.cutOff || r.ignoring
	if !uncounted && (o.skip || r.skipped < r.skipFirst) {
		r.skipped++
		return
	}
	timed := r.countLocked(t, o, o.failure() == nil)
	// A wrong message counts even if the stop cut its stream off afterwards.
	if o.verdict != nil {
		t.countChecks(step, o)
	}
	t.sent += o.sent
	t.received += o.received
	if uncounted {
		return
	}
	if o.end >= r.pointEnd {
		r.closePointLocked(o.end)
	}
	r.point.Count++
	if o.err == nil {
		t.countOddReplies(o)
	}
	d := detail{end: o.end, latency: o.end - o.begin, code: code, step: uint16(step.Index), unmet: o.unmet}
	if o.err != nil {
		t.countStatus(code)
	}
	if o.failure() != nil {
		r.point.Errors++
		d.err = r.countErrorLocked(code, text)
	}
	if o.unmet {
		r.point.Unmet++
	}
	switch {
	case timed && r.paced:
		r.recent.Record(o.end - o.due)
	case timed:
		r.recent.Record(d.latency)
	}
	if len(r.details) < r.maxDetails {
		if d.err != nil && d.err.text != text && r.detailText < maxDetailText {
			d.err = &errorCount{text: text}
			r.detailText += len(text)
		}
		r.details = append(r.details, d)
	}
}

// countLocked adds a call or a run to t, and reports whether it ended and its
// time counts.
func (r *recorder) countLocked(t *tally, o *outcome, succeeded bool) bool {
	if o.unmet {
		t.unmet++
	}
	if r.ignoring {
		// It stays out of the report's latencies, but not out of the verdicts.
		t.cutOff++
		t.waited.record(o.end-o.begin, 1)
		return false
	}
	times := &t.latency
	if o.cutOff {
		// Leaving its wait out would hide a stall at the end of the run.
		t.cutOff++
		times = &t.waited
	} else {
		t.count++
		if o.failure() != nil {
			t.errors++
		}
		if !succeeded && !r.countErrors {
			t.failed.record(o.end-o.begin, 1)
			return false
		}
	}
	times.record(o.end-o.begin, 1)
	if r.paced {
		t.due.record(o.end-o.due, 1)
	}
	return !o.cutOff
}

// addArrivals takes the waits for some messages of a stream.
func (r *recorder) addArrivals(step *scenario.Step, a *arrivals, skip bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if a.until > a.lastFlush {
		r.stalls.waited(a.from, a.until, true)
	}
	if skip || r.skipped < r.skipFirst {
		return
	}
	t := &r.steps[step.Index]
	for i, wait := range a.waits {
		waits := &t.gap
		if i == 0 && a.hasFirst {
			waits = &t.first
		}
		if a.gaveUp && i == len(a.waits)-1 {
			waits.givenUp.record(wait, 1)
		} else {
			waits.answered.record(wait, 1)
		}
	}
}

func errorText(code codes.Code, message string) string {
	if len(message) > maxErrorLength {
		message = message[:maxErrorLength] + "..."
	}
	return fmt.Sprintf("rpc error: code = %s desc = %s", code, strings.ToValidUTF8(message, "\ufffd"))
}

func (r *recorder) countErrorLocked(code codes.Code, text string) *errorCount {
	if r.errors[text] == nil && len(r.errors) >= maxDistinctErrors {
		if code > codes.Unauthenticated {
			code = codes.Unknown
		}
		text = errorText(code, "(other messages)")
	}
	e := r.errors[text]
	if e == nil {
		e = &errorCount{text: text}
		r.errors[text] = e
	}
	e.count++
	return e
}

// closePointLocked moves the open interval to the timeline and opens the one at now.
func (r *recorder) closePointLocked(now time.Duration) {
	r.point.Latency = r.recent.Latency()
	r.timeline.Add(r.pointAt, r.point)
	r.previous, r.point = r.point.Latency, result.Point{}
	r.recent.Reset()
	r.pointAt = now.Truncate(r.timeline.Interval)
	r.pointEnd = r.pointAt + r.timeline.Interval
}

// addUnsent accounts for the runs that were due before the stop but never
// begun. Each had waited at least until the stop, and is recorded with that.
// The first run of the schedule has the number first.
func (r *recorder) addUnsent(rate schedule.Ramp, first, issued, total int64, stop time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	dueBefore := func(t time.Duration) int64 { return max(min(schedule.DueBefore(rate, t), total), issued) }
	r.unsent = dueBefore(stop) - issued
	// There may be billions, so they are counted in bands of waiting time
	// that are as narrow as 1%.
	later := dueBefore(stop)
	for waited := time.Duration(0); later > issued && !r.ignoring; {
		longer := waited + max(waited/100, 10*time.Microsecond)
		earlier := dueBefore(max(stop-longer, 0))
		for _, s := range r.plan.Scenarios {
			if n := r.plan.RunsBefore(s, first+later) - r.plan.RunsBefore(s, first+earlier); n > 0 {
				r.scenarios[s.Index].due.record(waited, n)
				r.steps[s.First.Index].due.record(waited, n)
			}
		}
		waited, later = longer, earlier
	}
}
