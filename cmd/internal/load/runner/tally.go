package runner

import (
	"slices"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/scenario"
)

// tally is the figures of one step or one scenario. The recorder's lock guards it.
type tally struct {
	count, errors, unmet, cutOff int64
	latency, due, waited, failed distribution

	// The rest is only for a step.
	statuses       map[codes.Code]int64 // but for OK
	sent, received int64
	first, gap     messageWaits
	empty, short   int64 // calls that succeeded with nothing in their replies, or with too few messages
	expectations   []result.Expectation
}

// distribution takes no memory until it is used, as most of a tally's never are.
type distribution struct{ recorder *result.Recorder }

func (d *distribution) record(value time.Duration, times int64) {
	if d.recorder == nil {
		d.recorder = result.NewRecorder(result.RunDigits)
	}
	d.recorder.RecordMany(value, times)
}

func (d *distribution) latency() *result.Latency {
	if d.recorder == nil {
		return nil
	}
	return d.recorder.Latency()
}

// messageWaits keeps apart the waits that no message ended, because those may
// only raise the figure of a threshold.
type messageWaits struct{ answered, givenUp distribution }

func (w *messageWaits) latencies() (all, answered *result.Latency) {
	answered = w.answered.latency()
	return answered.Plus(w.givenUp.latency()), answered
}

func newStepTally(step *scenario.Step) tally {
	t := tally{statuses: map[codes.Code]int64{}}
	if step.Checks != nil {
		for _, check := range step.Checks.List {
			t.expectations = append(t.expectations, result.Expectation{Step: step.Name, Expression: check.Expression, Save: check.Save})
		}
	}
	return t
}

func (t *tally) countStatus(code codes.Code) {
	if code > codes.Unauthenticated && t.statuses[code] == 0 && len(t.statuses) >= maxDistinctErrors {
		code = codes.Unknown
	}
	t.statuses[code]++
}

func (t *tally) countChecks(step *scenario.Step, o *outcome) {
	for i := range t.expectations {
		t.expectations[i].Checked += int64(o.verdict.Checked >> i & 1)
	}
	for _, failure := range o.verdict.Failures {
		e := &t.expectations[failure.Check]
		e.Unmet++
		if len(e.Examples) < result.MaxExamples {
			e.Examples = append(e.Examples, o.example(step, failure))
		}
	}
}

func (t *tally) part(name string) result.Part {
	return result.Part{
		Name: name, Count: t.count, Errors: t.errors, Unmet: t.unmet, CutOff: t.cutOff,
		Latency: t.latency.latency(), DueLatency: t.due.latency(), CutOffLatency: t.waited.latency(), FailedLatency: t.failed.latency(),
	}
}

// addStep adds the figures of a step to res.
func (t *tally) addStep(res *result.Result, step *scenario.Step) {
	p := t.part(step.Name)
	p.Call, p.StatusCodeDistribution = step.Path[1:], map[string]int64{}
	succeeded := t.count
	for code, n := range t.statuses {
		p.StatusCodeDistribution[code.String()] = n
		succeeded -= n
	}
	if succeeded > 0 {
		p.StatusCodeDistribution[codes.OK.String()] = succeeded
	}
	if step.Method.IsStreamingClient() || step.Method.IsStreamingServer() {
		p.Messages = &result.Messages{Sent: t.sent, Received: t.received}
		p.Messages.First, p.Messages.FirstAnswered = t.first.latencies()
		p.Messages.Gap, p.Messages.GapAnswered = t.gap.latencies()
	}
	res.Steps = append(res.Steps, p)
	for _, e := range t.expectations {
		e.Examples = slices.Clone(e.Examples)
		res.Expectations = append(res.Expectations, e)
	}
}

// usualWait returns how long the slowest of the steps usually waits for a reply.
func usualWait(steps []result.Part) time.Duration {
	var longest time.Duration
	for _, step := range steps {
		waits := []*result.Latency{step.Latency}
		if m := step.Messages; m != nil && m.First != nil {
			waits = []*result.Latency{m.First, m.Gap}
		}
		for _, l := range waits {
			// Where most waits were given up, the median is the stall itself.
			if l != nil && l.Count > 2*(step.CutOff+step.Errors) {
				longest = max(longest, l.P50)
			}
		}
	}
	return longest
}
