package result

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

// MaxMergedDetails is how many calls a merged result lists one by one.
const MaxMergedDetails = 1_000_000

// Merge combines runs that sent the same load together. Counts and histograms
// add up, so the percentiles are those one generator would have reported.
// Total runs from the earliest start to the latest end. Errors call each run
// by its entry in names.
func Merge(names []string, runs []*Result) (*Result, error) {
	for i, r := range runs {
		if err := mergeable(r, runs[:i], names); err != nil {
			return nil, fmt.Errorf("%s: %w", names[i], err)
		}
	}
	first := runs[0]
	m := &Result{
		FormatVersion: Version, Name: first.Name, Tags: first.Tags, Options: first.Options, Reply: first.Reply,
		EndReason: EndNormal, Start: first.Start,
		ErrorDistribution: map[string]int64{}, StatusCodeDistribution: map[string]int64{},
	}
	for _, r := range runs {
		if r.Start.Before(m.Start) {
			m.Start = r.Start
		}
		m.Timeline.Interval = max(m.Timeline.Interval, r.Timeline.Interval)
	}
	var latestStart time.Duration
	earliestEnd := time.Duration(math.MaxInt64)
	for i, r := range runs {
		offset := r.Start.Sub(m.Start)
		latestStart, earliestEnd = max(latestStart, offset), min(earliestEnd, offset+r.Total)
		m.add(r, offset)
		if i > 0 {
			m.Options.add(&r.Options)
		}
		for _, warning := range r.Warnings {
			m.Warnings = append(m.Warnings, names[i]+": "+warning)
		}
		// A condition that a run kept says nothing of the whole, but one that it missed must not vanish.
		for _, v := range r.Thresholds {
			if !v.Passed {
				m.Thresholds = append(m.Thresholds, Verdict{Threshold: v.Threshold, Actual: v.Actual + " in " + names[i]})
			}
		}
	}
	for i, r := range runs {
		untimed := r.Messages != nil && r.Messages.Received > 0 && r.Messages.First == nil
		if untimed && m.Messages.First != nil {
			m.Warnings = append(m.Warnings, names[i]+": it has no waits for stream messages, so those figures cover only the other runs")
		}
	}
	if latestStart >= earliestEnd {
		m.Warnings = append(m.Warnings, "the runs did not all overlap, so the rate is an average that includes the gaps; start them together with --start-at")
	}
	for _, r := range runs {
		m.Timeline.addLevels(&r.Timeline, r.Start.Sub(m.Start))
	}
	m.Date = m.Start.Add(m.Total).Truncate(time.Second)
	slices.SortStableFunc(m.Details, func(a, b Detail) int { return a.Timestamp.Compare(b.Timestamp) })
	m.Details = m.Details[:min(len(m.Details), MaxMergedDetails)]
	m.Summarize()
	return m, nil
}

func mergeable(r *Result, earlier []*Result, names []string) error {
	switch {
	case r.FormatVersion == 0:
		return errors.New("a ghz result has no full histogram, so it can be shown but not merged")
	case r.Start.IsZero():
		return errors.New("start is missing")
	}
	for _, l := range r.distributions() {
		if l.Histogram.IsZero() {
			return errors.New("the hdr histogram is missing")
		}
	}
	for i, other := range earlier {
		switch {
		case !slices.EqualFunc(r.Steps, other.Steps, samePart), !slices.EqualFunc(r.Scenarios, other.Scenarios, samePart):
			return fmt.Errorf("its scenarios or their steps differ from those of %s", names[i])
		case canonicalCall(r.Options.Call) != canonicalCall(other.Options.Call):
			return fmt.Errorf("calls %s, but %s calls %s", r.Options.Call, names[i], other.Options.Call)
		case !slices.EqualFunc(r.Expectations, other.Expectations, sameExpectation):
			return fmt.Errorf("its expectations differ from those of %s", names[i])
		case r.Options.CountErrors != other.Options.CountErrors:
			return fmt.Errorf("count-errors differs from %s, so their latencies mean different things", names[i])
		case r.Options.Paced() != other.Options.Paced():
			return fmt.Errorf("only one of this run and %s had a fixed rate", names[i])
		case r.Start.Equal(other.Start) && r.Total == other.Total && r.Count == other.Count:
			return fmt.Errorf("is the same run as %s", names[i])
		}
	}
	return nil
}

func (r *Result) add(run *Result, offset time.Duration) {
	r.Merged += cmp.Or(run.Merged, 1)
	r.Total = max(r.Total, offset+run.Total)
	r.Count += run.Count
	r.Skipped += run.Skipped
	r.CutOff += run.CutOff
	r.Unsent += run.Unsent
	r.Setup += run.Setup
	r.Unmet += run.Unmet
	if run.EndReason != EndNormal && r.EndReason != EndCancel {
		r.EndReason = run.EndReason
	}
	for text, n := range run.ErrorDistribution {
		r.ErrorDistribution[text] += n
	}
	for code, n := range run.StatusCodeDistribution {
		r.StatusCodeDistribution[code] += n
	}
	// Summarize may rewrite percentiles, which must not reach into run.
	if run.Latency != nil {
		r.Latency = merged(r.Latency, new(*run.Latency))
	}
	r.DueLatency = merged(r.DueLatency, run.DueLatency)
	r.CutOffLatency = merged(r.CutOffLatency, run.CutOffLatency)
	r.FailedLatency = merged(r.FailedLatency, run.FailedLatency)
	r.Messages = r.Messages.Plus(run.Messages)
	r.Scenarios = addParts(r.Scenarios, run.Scenarios)
	r.Steps = addParts(r.Steps, run.Steps)
	r.Expectations = addExpectations(r.Expectations, run.Expectations)
	for _, stall := range run.Stalls {
		r.Stalls = append(r.Stalls, Stall{At: offset + stall.At, Length: stall.Length})
	}
	r.Stalls = LongestStalls(r.Stalls)
	r.Generator.CPU += run.Generator.CPU
	r.Generator.Cores += run.Generator.Cores
	r.Generator.Busy = max(r.Generator.Busy, run.Generator.Busy)
	r.Generator.Limited = r.Generator.Limited || run.Generator.Limited
	for i, p := range run.Timeline.Points {
		middle := time.Duration(i)*run.Timeline.Interval + run.Timeline.Interval/2
		r.Timeline.Add(offset+middle, p)
	}
	r.Details = append(r.Details, run.Details...)
}

// Paced reports whether the run had a fixed or scheduled rate.
func (o *Options) Paced() bool {
	return o.RPS > 0 || o.LoadSchedule == "step" || o.LoadSchedule == "line"
}

// add sums the options that say how much load there was.
func (o *Options) add(other *Options) {
	o.RPS += other.RPS
	o.LoadStart += other.LoadStart
	o.LoadEnd += other.LoadEnd
	o.LoadStep += other.LoadStep
	o.Concurrency += other.Concurrency
	if o.ConcurrencySchedule != "const" {
		o.ConcurrencyStart += other.ConcurrencyStart
		o.ConcurrencyEnd += other.ConcurrencyEnd
		o.ConcurrencyStep += other.ConcurrencyStep
	}
	o.Connections += other.Connections
	o.SkipFirst += other.SkipFirst
	o.CPUs += other.CPUs
	o.Total = int(min(int64(o.Total)+int64(other.Total), math.MaxInt32))
}

func canonicalCall(call string) string {
	return strings.TrimLeft(strings.ReplaceAll(call, "/", "."), ".")
}
