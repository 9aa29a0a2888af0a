package result

import "fmt"

// busyMachine is the disturbance at which a round's figures are in doubt.
const busyMachine = 0.15

// Warnings lists the reasons to distrust an entry's figures.
func (s *Scenario) Warnings(entry *Entry) []string {
	var warnings []string
	if calls, failed, example := entry.errors(); failed > 0 {
		warnings = append(warnings, fmt.Sprintf("%d of %d calls failed: %s", failed, calls, example))
	}
	for _, text := range []string{s.wrongReplies(entry), s.uncheckedReplies(entry)} {
		if text != "" {
			warnings = append(warnings, text)
		}
	}
	bound, disturbed, worst := 0, 0, 0.0
	for _, round := range entry.Rounds {
		if round.GeneratorBound {
			bound++
		}
		if round.Disturbance >= busyMachine {
			disturbed++
			worst = max(worst, round.Disturbance)
		}
	}
	if 2*bound > len(entry.Rounds) {
		warnings = append(warnings, "limited by the generator, so calls/s and latency understate it")
	}
	// The median shrugs off a disturbed round or two.
	if 3*disturbed > len(entry.Rounds) {
		warnings = append(warnings, fmt.Sprintf("the machine was busy: in %d of %d rounds, other work took up to %.0f%% of the cores",
			disturbed, len(entry.Rounds), 100*min(worst, 1)))
	}
	return warnings
}

// Sound reports whether the entry ran without failing, without errors, and
// gave the same replies as the others. An entry that was not run is sound.
func (s *Scenario) Sound(entry *Entry) bool {
	_, failed, _ := entry.errors()
	return failed == 0 && s.wrongReplies(entry) == "" && (entry.Failure == nil || entry.Failure.NotRun)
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
