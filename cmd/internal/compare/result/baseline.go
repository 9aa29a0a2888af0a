package result

import (
	"errors"
	"fmt"
)

// Regressions lists what is significantly worse than in an earlier run, on
// each scenario's headline metric. With relative set, each round is first
// divided by the reference contestant's, which cancels the machine's speed.
//
// It is an error if nothing could be judged, so that a check in CI cannot pass
// by comparing nothing.
func (r *Run) Regressions(baseline *Run, relative bool) ([]string, error) {
	var regressions []string
	judged := 0
	for _, scenario := range r.Scenarios {
		old := baseline.Scenario(scenario.Name)
		if old == nil {
			continue
		}
		metric := scenario.Headline()
		for _, entry := range scenario.Entries {
			oldEntry := old.Entry(entry.Contestant)
			if oldEntry == nil {
				continue
			}
			place := scenario.Name + ": " + entry.Contestant
			if !scenario.Sound(entry) && old.Sound(oldEntry) {
				judged++
				regressions = append(regressions, place+": fails, and did not in the baseline")
				continue
			}
			now, then := metric.Values(entry), metric.Values(oldEntry)
			if relative {
				reference := scenario.Reference()
				if reference == nil || reference == entry || old.Entry(reference.Contestant) == nil {
					continue
				}
				now = divide(now, metric.Values(reference))
				then = divide(then, metric.Values(old.Entry(reference.Contestant)))
			}
			difference := metric.Compare(now, then, r.Tolerance)
			if difference.Verdict >= NoDifference {
				judged++
			}
			if difference.Verdict == Worse {
				regressions = append(regressions, fmt.Sprintf("%s: %s is %v", place, metric.Label, difference))
			}
		}
	}
	if judged == 0 {
		return nil, errors.New("the baseline and this run share no scenario and contestant with four rounds or more")
	}
	return regressions, nil
}

func divide(values, by []float64) []float64 {
	quotients := make([]float64, min(len(values), len(by)))
	for i := range quotients {
		quotients[i] = values[i] / by[i]
	}
	return quotients
}
