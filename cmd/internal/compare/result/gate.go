package result

import (
	"errors"
	"fmt"
)

// Losses lists the contestants that are significantly worse than their
// scenario's reference, on its headline metric. It is an error if nothing could
// be judged, so that a check in CI cannot pass by comparing nothing.
func (r *Run) Losses() ([]string, error) {
	var losses []string
	judged := 0
	for _, scenario := range r.Scenarios {
		reference := scenario.Reference()
		for _, entry := range scenario.Entries {
			if entry == reference || entry.Failure != nil || len(entry.Rounds) == 0 {
				continue
			}
			place, metric := scenario.Name+": "+entry.Contestant, scenario.Headline()
			switch difference := r.Against(scenario, entry); difference.Verdict {
			case Unknown:
				return nil, fmt.Errorf("%s: %s was not measured", place, metric.Label)
			case TooFewRounds:
				return nil, fmt.Errorf("%s: a verdict needs %d rounds", place, MinRounds)
			case Worse:
				losses = append(losses, fmt.Sprintf("%s: %s is %v than that of %s", place, metric.Label, difference, reference.Contestant))
			case Better, NoDifference:
			}
			judged++
		}
	}
	if judged == 0 {
		return nil, errors.New("no scenario has two contestants with results")
	}
	return losses, nil
}
