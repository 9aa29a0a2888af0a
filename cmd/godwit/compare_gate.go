package main

import (
	"errors"
	"fmt"
	"io"

	"github.com/godwit/godwit/cmd/internal/compare/report"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/compare/suite"
)

// checkJudgeable refuses, before any time is spent, a run that could give no verdict.
func checkJudgeable(s *suite.Suite, selection suite.Selection) error {
	if err := selection.Check(s); err != nil {
		return err
	}
	contested := false
	for _, scenario := range s.Scenarios {
		if len(selection.Entries(scenario)) < 2 {
			continue
		}
		contested = true
		if scenario.Timing.Rounds < result.MinRounds {
			return fmt.Errorf("a verdict needs %d rounds, and scenario %q has %d", result.MinRounds, scenario.Name, scenario.Timing.Rounds)
		}
	}
	if !contested {
		return errors.New("no scenario has two contestants")
	}
	return nil
}

// judgeLosses fails if a contestant is worse than the reference in this run.
func judgeLosses(out io.Writer, run *result.Run) error {
	losses, err := run.Losses()
	if err != nil {
		return fmt.Errorf("--fail-if-worse: %w", err)
	}
	if len(losses) == 0 {
		fmt.Fprintln(out, "No contestant is worse than its reference")
		return nil
	}
	for _, loss := range losses {
		fmt.Fprintln(out, "Worse:", report.Printable(loss))
	}
	return &exitError{exitCheckFailed, errors.New("a contestant is worse than its reference")}
}

// judge fails if the run is worse than an earlier one.
func (f *compareFlags) judge(out io.Writer, run, baseline *result.Run) error {
	if was, is := baseline.Machine, run.Machine; !f.relative && (was.Processor != is.Processor || was.Cores != is.Cores) {
		fmt.Fprintln(out, "note: the baseline is from another kind of machine; --relative would allow for that")
	}
	for _, scenario := range run.Scenarios {
		if old := baseline.Scenario(scenario.Name); old != nil && old.Digest != scenario.Digest {
			fmt.Fprintf(out, "note: %s had other settings or contestants in the baseline\n", report.Printable(scenario.Name))
		}
	}
	found, err := run.Since(baseline, f.relative)
	if err != nil {
		return fmt.Errorf("--baseline: %w", err)
	}
	for _, unjudged := range found.Unjudged {
		fmt.Fprintln(out, "Not judged:", report.Printable(unjudged))
	}
	if len(found.Regressions) == 0 {
		fmt.Fprintln(out, "No regression against", f.baseline)
		return nil
	}
	for _, regression := range found.Regressions {
		fmt.Fprintln(out, "Regression:", report.Printable(regression))
	}
	return &exitError{exitCheckFailed, fmt.Errorf("worse than %s", f.baseline)}
}
