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
	skipFirst   int64
	maxDetails  int
	countErrors bool

	mu              sync.Mutex // guards the rest
	ignoring        bool
	count, failed   int64
	skipped, cutOff int64
	unsent          int64
	messages        result.Messages
	errors          map[string]*errorCount
	latency         *result.Recorder
	dueLatency      *result.Recorder // nil without a rate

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
	code  codes.Code
	count int64
}

// detail is a third the size of a result.Detail.
type detail struct {
	end, latency time.Duration
	err          *errorCount
}

func newRecorder(c *config.Config, paced bool) *recorder {
	r := &recorder{
		skipFirst: int64(c.SkipFirst), countErrors: c.CountErrors, errors: map[string]*errorCount{},
		latency: result.NewRecorder(result.RunDigits), recent: result.NewRecorder(result.TimelineDigits),
	}
	if c.Format != "summary" && c.Format != "influx-summary" && c.Format != "prometheus" {
		r.maxDetails = c.MaxDetails
	}
	if paced {
		r.dueLatency = result.NewRecorder(result.RunDigits)
	}
	return r
}

// ignoreRest leaves every call that has not ended yet out of the results.
func (r *recorder) ignoreRest() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.ignoring = true
}

func (r *recorder) add(o *outcome) {
	var text string
	var code codes.Code
	if o.err != nil && !o.cutOff {
		s := status.Convert(o.err)
		code, text = s.Code(), errorText(s.Code(), s.Message())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case o.cutOff || r.ignoring:
		r.cutOff++
		// Leaving these out would hide a stall at the end of the run.
		if r.dueLatency != nil && !r.ignoring {
			r.dueLatency.Record(o.end - o.due)
		}
		return
	case r.skipped < r.skipFirst:
		r.skipped++
		return
	}
	if o.end >= r.pointEnd {
		r.closePoint(o.end)
	}
	r.count++
	r.point.Count++
	r.messages.Sent += o.sent
	r.messages.Received += o.received
	d := detail{end: o.end, latency: o.end - o.begin}
	if o.err != nil {
		r.failed++
		r.point.Errors++
		d.err = r.countError(code, text)
	}
	if o.err == nil || r.countErrors {
		r.latency.Record(d.latency)
		shown := d.latency
		if r.dueLatency != nil {
			shown = o.end - o.due
			r.dueLatency.Record(shown)
		}
		r.recent.Record(shown)
	}
	if len(r.details) < r.maxDetails {
		if d.err != nil && d.err.text != text && r.detailText < maxDetailText {
			d.err = &errorCount{text: text, code: code}
			r.detailText += len(text)
		}
		r.details = append(r.details, d)
	}
}

func errorText(code codes.Code, message string) string {
	if len(message) > maxErrorLength {
		message = message[:maxErrorLength] + "..."
	}
	return fmt.Sprintf("rpc error: code = %s desc = %s", code, strings.ToValidUTF8(message, "\ufffd"))
}

func (r *recorder) countError(code codes.Code, text string) *errorCount {
	if r.errors[text] == nil && len(r.errors) >= maxDistinctErrors {
		if code > codes.Unauthenticated {
			code = codes.Unknown
		}
		text = errorText(code, "(other messages)")
	}
	e := r.errors[text]
	if e == nil {
		e = &errorCount{text: text, code: code}
		r.errors[text] = e
	}
	e.count++
	return e
}

// closePoint moves the open interval to the timeline and opens the one at now.
func (r *recorder) closePoint(now time.Duration) {
	r.point.Latency = r.recent.Latency()
	r.timeline.Add(r.pointAt, r.point)
	r.previous, r.point = r.point.Latency, result.Point{}
	r.recent.Reset()
	r.pointAt = now.Truncate(r.timeline.Interval)
	r.pointEnd = r.pointAt + r.timeline.Interval
}

// addUnsent accounts for the calls that were due before the stop but never
// begun. Each had waited at least until the stop, and is recorded with that.
func (r *recorder) addUnsent(rate schedule.Ramp, issued, total int64, stop time.Duration) {
	dueBefore := func(t time.Duration) int64 { return max(min(schedule.DueBefore(rate, t), total), issued) }
	r.unsent = dueBefore(stop) - issued
	// There may be billions, so they are counted in bands of waiting time
	// that are as narrow as 1%.
	later := dueBefore(stop)
	for waited := time.Duration(0); later > issued && !r.ignoring; {
		longer := waited + max(waited/100, 10*time.Microsecond)
		earlier := dueBefore(max(stop-longer, 0))
		if later > earlier {
			r.dueLatency.RecordMany(waited, later-earlier)
		}
		waited, later = longer, earlier
	}
}

// Snapshot is a run so far.
type Snapshot struct {
	Elapsed       time.Duration
	Calls, Errors int64 // calls ended, skipped ones included
	Workers       int
	Recent        *result.Latency // of the latest whole interval; may be nil
}

func (r *recorder) snapshot(elapsed time.Duration, workers int) Snapshot {
	r.mu.Lock()
	defer r.mu.Unlock()
	if elapsed >= r.pointEnd {
		r.closePoint(elapsed)
	}
	return Snapshot{Elapsed: elapsed, Calls: r.count + r.skipped, Errors: r.failed, Workers: workers, Recent: r.previous}
}

// result may be called once every call has ended.
func (r *recorder) result(start time.Time, elapsed time.Duration) *result.Result {
	r.closePoint(elapsed)
	r.timeline.Add(elapsed, result.Point{}) // a stall at the end is part of the run
	res := &result.Result{
		FormatVersion: result.Version, Start: start.Round(0), Date: start.Add(elapsed).Truncate(time.Second), Total: elapsed,
		Count: r.count, Skipped: r.skipped, CutOff: r.cutOff, Unsent: r.unsent, Messages: new(r.messages),
		ErrorDistribution: map[string]int64{}, StatusCodeDistribution: map[string]int64{},
		Latency: r.latency.Latency(), Timeline: r.timeline, Options: result.Options{CountErrors: r.countErrors},
	}
	if r.dueLatency != nil {
		res.DueLatency = r.dueLatency.Latency()
	}
	if succeeded := r.count - r.failed; succeeded > 0 {
		res.StatusCodeDistribution[codes.OK.String()] = succeeded
	}
	for _, e := range r.errors {
		res.ErrorDistribution[e.text] = e.count
		res.StatusCodeDistribution[e.code.String()] += e.count
	}
	if len(r.details) > 0 {
		res.Details = make([]result.Detail, len(r.details))
	}
	for i, d := range r.details {
		res.Details[i] = result.Detail{Timestamp: res.Start.Add(d.end), Latency: d.latency, Status: codes.OK.String()}
		if d.err != nil {
			res.Details[i].Error, res.Details[i].Status = d.err.text, d.err.code.String()
		}
	}
	return res
}
