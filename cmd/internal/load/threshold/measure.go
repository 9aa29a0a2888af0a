package threshold

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// Check refuses a condition on something of which r can have no figures.
func (s Set) Check(r *result.Result) error {
	for _, t := range s {
		p, found := t.part(r)
		switch {
		case !found:
			var names []string
			for _, p := range slices.Concat(r.Scenarios, r.Steps) {
				names = append(names, p.Name)
			}
			hint := tree.Suggest(t.scope, names)
			if hint == "" && len(names) > 0 {
				hint = "; there are " + strings.Join(names, ", ")
			}
			return fmt.Errorf("threshold %q: no scenario or step is named %q%s", t.text, t.scope, hint)
		case (t.clock == "first" || t.clock == "gap") && p.Messages == nil:
			return fmt.Errorf("threshold %q: %s is a figure of the steps or calls that stream", t.text, t.clock)
		case t.metric == "unmet" && !slices.ContainsFunc(r.Expectations, func(e result.Expectation) bool { return t.covers(e.Step) }):
			return fmt.Errorf("threshold %q: there is no expectation that could fail", t.text)
		}
	}
	return nil
}

// Judge returns a verdict per condition. One that has nothing to measure
// fails: a run in which no call succeeded has not kept a latency limit. The
// expectations that no condition covers must all have held.
func (s Set) Judge(r *result.Result) []result.Verdict {
	var verdicts []result.Verdict
	for _, t := range slices.Concat(s, s.implied(r)) {
		value, text, ok := t.measure(r)
		if !ok {
			text = "nothing to measure"
		}
		verdicts = append(verdicts, result.Verdict{Threshold: t.text, Actual: text, Passed: ok && t.holds(value)})
	}
	return verdicts
}

// implied returns unmet=0 for whatever has expectations and no condition on
// them, and for each step that was shut out, which no wider condition can vouch for.
func (s Set) implied(r *result.Result) Set {
	none := Threshold{text: "unmet=0", metric: "unmet", operator: "="}
	var implied Set
	if len(r.Expectations) > 0 && !s.has(func(t *Threshold) bool { return t.metric == "unmet" }) {
		implied = Set{none}
	}
	for _, e := range r.Expectations {
		limits := func(t *Threshold) bool { return t.metric == "unmet" && t.covers(e.Step) }
		if e.Checked == 0 {
			limits = func(t *Threshold) bool { return t.metric == "unmet" && t.scope == e.Step }
		}
		if (e.Checked > 0 || shutOut(r, e.Step)) && !s.has(limits) && !implied.has(limits) {
			own := none
			own.scope, own.text = e.Step, e.Step+"."+none.text
			implied = append(implied, own)
		}
	}
	return implied
}

// shutOut reports whether a step's scenario ran, and errors kept every run from the step's expectations.
func shutOut(r *result.Result, step string) bool {
	scenario, _, _ := strings.Cut(step, "/")
	alwaysFailed := func(p result.Part) bool { return p.Name == scenario && p.Count > 0 && p.Errors == p.Count }
	checked := func(e result.Expectation) bool { return e.Step == step && e.Checked > 0 }
	return slices.ContainsFunc(r.Scenarios, alwaysFailed) && !slices.ContainsFunc(r.Expectations, checked)
}

func (t *Threshold) covers(step string) bool {
	return t.scope == "" || t.scope == step || strings.HasPrefix(step, t.scope+"/")
}

func (t *Threshold) part(r *result.Result) (result.Part, bool) {
	if t.scope == "" {
		return r.Whole(), true
	}
	for _, p := range slices.Concat(r.Scenarios, r.Steps) {
		if p.Name == t.scope {
			return p, true
		}
	}
	return result.Part{}, false
}

func (t *Threshold) measure(r *result.Result) (value float64, text string, ok bool) {
	p, found := t.part(r)
	if !found {
		return 0, "", false
	}
	switch t.metric {
	case "errors":
		value, text = t.amount(p.Errors, p.Count)
		// Streams that outlast the run have not failed, provided that they delivered.
		return value, text, p.Count > 0 || p.Messages != nil && p.Messages.Received > 0
	case "unmet":
		value, text = t.amount(p.Unmet, max(p.Count, p.Unmet))
		return value, text, slices.ContainsFunc(r.Expectations, func(e result.Expectation) bool { return e.Checked > 0 && t.covers(e.Step) })
	case "rps":
		// A server that refuses every call does so quickly.
		if p.Errors > 0 && strings.HasPrefix(t.operator, ">") {
			value = p.RPS * float64(p.Count-p.Errors) / float64(max(p.Count, 1))
			return value, fmt.Sprintf("%.2f without the calls that failed", value), true
		}
		return p.RPS, fmt.Sprintf("%.2f", p.RPS), true
	case "count":
		return float64(p.Count), strconv.FormatInt(p.Count, 10), true
	}
	d, note, ok := t.latency(r, &p)
	return float64(d), result.FormatDuration(d) + note, ok
}

func (t *Threshold) amount(n, of int64) (float64, string) {
	if !t.share {
		return float64(n), strconv.FormatInt(n, 10)
	}
	share := 100 * float64(n) / float64(max(of, 1))
	return share, fmt.Sprintf("%.3g%%", share)
}

func (t *Threshold) latency(r *result.Result, p *result.Part) (d time.Duration, note string, ok bool) {
	messages := cmp.Or(p.Messages, new(result.Messages))
	switch t.clock {
	case "first":
		// If no message came, First holds only waits that were given up.
		return max(t.of(messages.First), t.of(messages.FirstAnswered)), "", messages.First != nil && messages.Received > 0
	case "gap":
		return max(t.of(messages.Gap), t.of(messages.GapAnswered)), "", messages.Gap != nil
	}
	d, ok = t.of(p.Latency), p.Latency != nil
	if t.scope == "" {
		d, ok = t.ofWhole(r)
	}
	// With count-errors there is a latency even if every call failed.
	ok = ok && p.Errors < p.Count
	d, note = t.raised(d, p.Latency, p.CutOffLatency, p.FailedLatency)
	if p.DueLatency != nil && t.clock != "sent" {
		// No call is sent before it is due. The figure from the due time can be the
		// lower one only because it includes the short waits that the stop ended.
		due, dueNote := t.fromDueTime(p)
		if due >= d {
			d, note = due, " from due time"+dueNote
		}
	}
	if t.metric == "max" && t.scope == "" && p.FailedLatency == nil {
		// A result of ghz, or of the first release, has failed calls only in its list.
		for _, call := range r.Details {
			if call.Error != "" && call.Latency > d {
				d, note = call.Latency, " with the calls that failed"
			}
		}
	}
	return d, note, ok
}

func (t *Threshold) fromDueTime(p *result.Part) (d time.Duration, note string) {
	cutOff := p.CutOffLatency
	// The due times cover the cut-off calls already, unless the run was told to ignore them.
	if p.Latency == nil || p.DueLatency.Count > p.Latency.Count {
		cutOff = nil
	}
	return t.raised(t.of(p.DueLatency), p.DueLatency, cutOff, p.FailedLatency)
}

// raised returns d, which is the figure of the calls that ended, or a higher
// one. A call that was cut off or that failed never got its answer, so the time
// that it had waited can only raise a figure.
func (t *Threshold) raised(d time.Duration, ended, cutOff, failed *result.Latency) (_ time.Duration, note string) {
	raise := func(waits *result.Latency, which string) {
		if waits == nil || waits.Max <= d || t.metric == "min" {
			return
		}
		if waited := t.of(ended.Plus(waits)); waited > d {
			d, note = waited, " with the calls "+which
		}
	}
	raise(cutOff, "cut off")
	raise(failed, "that failed")
	if cutOff != nil && failed != nil {
		raise(cutOff.Plus(failed), "cut off and those that failed")
	}
	return d, note
}

func (t *Threshold) of(l *result.Latency) time.Duration {
	switch {
	case l == nil:
		return 0
	case t.metric == "min":
		return l.Min
	case t.metric == "avg":
		return l.Mean
	case t.metric == "max":
		return l.Max
	}
	return l.Percentile(t.percentile)
}

// ofWhole returns the figure as the report shows it, which a ghz result has too.
func (t *Threshold) ofWhole(r *result.Result) (time.Duration, bool) {
	if t.metric == "percentile" {
		return r.Percentile(t.percentile)
	}
	return t.of(&result.Latency{Min: r.Fastest, Mean: r.Average, Max: r.Slowest}), len(r.LatencyDistribution) > 0
}
