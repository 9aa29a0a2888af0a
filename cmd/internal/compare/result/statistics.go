package result

import (
	"fmt"
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

// minRounds is the fewest rounds with which the U test can reach p < 0.05.
const minRounds = 4

// A Summary is a median and its 95% confidence interval. Below six rounds no
// such interval exists, and Low and High are the extremes.
type Summary struct {
	Median, Low, High float64
}

// Summarize reports false if there are no values.
func Summarize(values []float64) (Summary, bool) {
	if len(values) == 0 {
		return Summary{}, false
	}
	summary := benchmath.AssumeNothing.Summary(sample(values), 0.95)
	return Summary{
		Median: summary.Center,
		Low:    max(summary.Lo, slices.Min(values)),
		High:   min(summary.Hi, slices.Max(values)),
	}, true
}

// Spread is the interval's larger half, relative to the median.
func (s Summary) Spread() float64 { return max(s.High-s.Median, s.Median-s.Low) / s.Median }

// A Verdict is what the rounds say about a difference.
type Verdict int

// The verdicts.
const (
	Unknown Verdict = iota // one side has no values
	TooFewRounds
	NoDifference
	Better
	Worse
)

// A Difference sets one sample against a reference.
type Difference struct {
	// Ratio is of the medians, turned so that above 1 is better.
	Ratio   float64
	Verdict Verdict
}

// Compare finds a difference only where the Mann-Whitney U test does and the
// medians are further apart than the tolerance. The test alone would find one
// between identical servers once in twenty times.
func (m Metric) Compare(values, reference []float64, tolerance float64) Difference {
	ours, ok := Summarize(values)
	theirs, theirsOK := Summarize(reference)
	if !ok || !theirsOK {
		return Difference{}
	}
	d := Difference{Ratio: theirs.Median / ours.Median}
	if m.HigherIsBetter {
		d.Ratio = 1 / d.Ratio
	}
	test := benchmath.AssumeNothing.Compare(sample(values), sample(reference))
	switch {
	case min(len(values), len(reference)) < minRounds:
		d.Verdict = TooFewRounds
	case test.P >= benchmath.DefaultThresholds.CompareAlpha, math.Abs(math.Log(d.Ratio)) <= math.Log1p(tolerance):
		d.Verdict = NoDifference
	case d.Ratio > 1:
		d.Verdict = Better
	default:
		d.Verdict = Worse
	}
	return d
}

// Against sets an entry against the scenario's reference, on its headline metric.
func (r *Run) Against(scenario *Scenario, entry *Entry) Difference {
	reference := scenario.Reference()
	if reference == nil || entry.Failure != nil {
		return Difference{}
	}
	metric := scenario.Headline()
	return metric.Compare(metric.Values(entry), metric.Values(reference), r.Tolerance)
}

// Warnings lists the reasons to distrust an entry's figures.
func (s *Scenario) Warnings(entry *Entry) []string {
	var warnings []string
	if calls, failed, example := entry.errors(); failed > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of %d calls failed: %s", failed, calls, example))
	}
	if other := s.disagrees(entry); other != nil {
		warnings = append(warnings, fmt.Sprintf("its reply differs from that of %s", other.Contestant))
	}
	if entry.ReplyVaries && entry == s.firstToReply() {
		warnings = append(warnings, "its reply changes from round to round, so replies were not compared")
	}
	bound := 0
	for _, round := range entry.Rounds {
		if round.GeneratorBound {
			bound++
		}
	}
	if 2*bound > len(entry.Rounds) {
		warnings = append(warnings, "limited by the generator, so calls/s and latency understate it")
	}
	return warnings
}

// Sound reports whether the entry ran without failing, without errors, and
// gave the same reply as the others. An entry that was not run is sound.
func (s *Scenario) Sound(entry *Entry) bool {
	_, failed, _ := entry.errors()
	return failed == 0 && s.disagrees(entry) == nil && (entry.Failure == nil || entry.Failure.NotRun)
}

func (s *Scenario) firstToReply() *Entry {
	return find(s.Entries, func(e *Entry) bool { return e.Reply != "" })
}

func (s *Scenario) disagrees(entry *Entry) *Entry {
	first := s.firstToReply()
	if entry.Reply == "" || first.ReplyVaries || entry.Reply == first.Reply && !entry.ReplyVaries {
		return nil
	}
	return first
}

func (e *Entry) errors() (calls, failed int64, example string) {
	for _, round := range e.Rounds {
		calls += round.Calls
		failed += round.Errors
		if example == "" {
			example = round.Error
		}
	}
	return calls, failed, example
}

func sample(values []float64) *benchmath.Sample {
	return benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds)
}
