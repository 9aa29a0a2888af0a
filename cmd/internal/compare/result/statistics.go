package result

import (
	"fmt"
	"math"
	"slices"

	"golang.org/x/perf/benchmath"
)

// MinRounds is the fewest rounds with which the U test can reach p < 0.05.
const MinRounds = 4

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

// Factor is the larger median divided by the smaller.
func (d Difference) Factor() float64 { return max(d.Ratio, 1/d.Ratio) }

// String is the one way in which reports state a ratio: a factor above 1, and its direction.
func (d Difference) String() string {
	if d.Ratio < 1 {
		return fmt.Sprintf("%.2fx worse", d.Factor())
	}
	return fmt.Sprintf("%.2fx better", d.Factor())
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
	case min(len(values), len(reference)) < MinRounds:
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

func sample(values []float64) *benchmath.Sample {
	return benchmath.NewSample(slices.Clone(values), &benchmath.DefaultThresholds)
}
