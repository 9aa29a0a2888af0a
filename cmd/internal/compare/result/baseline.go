package result

import (
	"errors"
	"fmt"
)

// Findings are what a comparison with an earlier run has to say, each in a sentence.
type Findings struct {
	Regressions []string
	// Unjudged names what could not be compared, so that nobody takes it to have passed.
	Unjudged []string

	judged int
}

// Since finds what is significantly worse than in an earlier run, on each
// scenario's headline metric. With relative set, each round is first divided by
// the reference contestant's, which cancels the machine's speed.
//
// It is an error if nothing could be judged, so that a check in CI cannot pass
// by comparing nothing.
func (r *Run) Since(baseline *Run, relative bool) (Findings, error) {
	var found Findings
	for _, scenario := range r.Scenarios {
		old := baseline.Scenario(scenario.Name)
		if old == nil {
			found.Unjudged = append(found.Unjudged, scenario.Name+": it is not in the baseline")
			continue
		}
		for _, entry := range scenario.Entries {
			r.judge(&found, scenario, old, entry, relative)
		}
	}
	if found.judged == 0 {
		return Findings{}, errors.New("the baseline and this run share no scenario and contestant with four rounds or more")
	}
	return found, nil
}

func (r *Run) judge(found *Findings, scenario, old *Scenario, entry *Entry, relative bool) {
	place := scenario.Name + ": " + entry.Contestant
	skip := func(reason string) { found.Unjudged = append(found.Unjudged, place+": "+reason) }
	oldEntry := old.Entry(entry.Contestant)
	if oldEntry == nil {
		skip("it is not in the baseline")
		return
	}
	if !scenario.Sound(entry) && old.Sound(oldEntry) {
		found.judged++
		found.Regressions = append(found.Regressions, place+": fails, and did not in the baseline")
		return
	}
	metric := scenario.Headline()
	now, then := metric.Values(entry), metric.Values(oldEntry)
	if relative {
		reference := scenario.Reference()
		if reference == entry {
			return
		}
		if reference == nil || old.Entry(reference.Contestant) == nil {
			skip("the two runs have no reference in common")
			return
		}
		now = divide(now, metric.Values(reference))
		then = divide(then, metric.Values(old.Entry(reference.Contestant)))
	}
	switch difference := metric.Compare(now, then, r.Tolerance); difference.Verdict {
	case Unknown:
		skip(metric.Label + " was not measured in both runs")
	case TooFewRounds:
		skip(fmt.Sprintf("a verdict needs %d rounds in both runs", MinRounds))
	case Worse:
		found.judged++
		found.Regressions = append(found.Regressions, fmt.Sprintf("%s: %s is %v", place, metric.Label, difference))
	case Better, NoDifference:
		found.judged++
	}
}

func divide(values, by []float64) []float64 {
	quotients := make([]float64, min(len(values), len(by)))
	for i := range quotients {
		quotients[i] = values[i] / by[i]
	}
	return quotients
}
