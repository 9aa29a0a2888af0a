// Package compare runs a suite: it builds the contestants, measures them in
// interleaved rounds, profiles them, and saves results and reports as it goes.
// It reaches servers only as any client would, and knows no stack's insides.
package compare

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/compare/process"
	"github.com/godwit/godwit/cmd/internal/compare/report"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/compare/suite"
	"github.com/godwit/godwit/cmd/internal/container"
)

// Options are the choices that belong to a run rather than to its suite.
type Options struct {
	Output    string // the directory for results, profiles and reports
	Resume    bool
	SkipBuild bool
	Selection suite.Selection
	Tolerance float64
	Version   string // of godwit, for the record
	// Executable is the value of ${godwit}.
	Executable string
	// Generator is a command that passes its last argument to Generate.
	Generator []string
	Tables    io.Writer
	Terminal  report.Terminal
	// Progress is told what is about to happen, and "" when that is over.
	Progress func(step string)

	freeMemory func() int64   // process.FreeMemory, except in tests
	quota      func() float64 // container.Cores, except in tests
}

type runner struct {
	Options
	suite   *suite.Suite
	record  *result.Run
	cores   []int                                 // empty where pinning is unavailable
	scratch string                                // for the generators' input files
	broken  map[*suite.Contestant]*result.Failure // contestants that did not build
	schemas schemaCache
}

// Run runs the selected part of a suite. A contestant's failure is part of the
// results, not an error. If ctx ends, Run saves and reports the finished
// rounds, and returns them with ctx's error.
func Run(ctx context.Context, s *suite.Suite, options Options) (*result.Run, error) {
	r := &runner{Options: options, suite: s, broken: map[*suite.Contestant]*result.Failure{}, schemas: schemaCache{}}
	if r.freeMemory == nil {
		r.freeMemory = process.FreeMemory
	}
	if r.quota == nil {
		r.quota = container.Cores
	}
	if err := r.check(ctx); err != nil {
		return nil, err
	}
	if err := r.openRecord(); err != nil {
		return nil, err
	}
	var err error
	r.scratch, err = os.MkdirTemp("", "godwit-compare-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(r.scratch)
	r.findCores()
	r.checkQuota()
	err = r.runAll(ctx)
	r.Progress("")
	fmt.Fprint(r.Tables, r.Terminal.Closing(r.record))
	return r.record, errors.Join(err, r.save(), r.writeReports())
}

// check finds what would spoil the run halfway, before anything starts.
func (r *runner) check(ctx context.Context) error {
	if err := r.Selection.Check(r.suite); err != nil {
		return err
	}
	for _, scenario := range r.suite.Scenarios {
		for _, entry := range r.Selection.Entries(scenario) {
			config := scenario.Config(entry)
			request, err := r.schemas.request(ctx, &config)
			if err == nil && scenario.Generator == suite.H2load {
				err = checkH2load(request)
			}
			if err != nil {
				return fmt.Errorf("scenario %q: %w", scenario.Name, err)
			}
		}
	}
	return nil
}

func (r *runner) runAll(ctx context.Context) error {
	if err := r.build(ctx); err != nil {
		return err
	}
	for _, scenario := range r.suite.Scenarios {
		entries := r.Selection.Entries(scenario)
		if len(entries) == 0 {
			continue
		}
		record := r.record.Scenario(scenario.Name)
		err := r.runScenario(ctx, scenario, entries, record)
		r.Progress("")
		fmt.Fprint(r.Tables, r.Terminal.Scenario(r.record, record))
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *runner) runScenario(ctx context.Context, scenario *suite.Scenario, entries []*suite.Entry, record *result.Scenario) error {
	var jobs []*job
	for _, entry := range entries {
		j := &job{runner: r, scenario: scenario, entry: entry, record: record.Entry(entry.Contestant.Name), config: scenario.Config(entry)}
		j.record.Failure = r.broken[entry.Contestant] // a resumed run tries a failed entry again
		var err error
		j.request, err = r.schemas.request(ctx, &j.config)
		if err != nil {
			return err
		}
		jobs = append(jobs, j)
	}
	if scenario.Rate > 0 {
		if err := r.pace(ctx, jobs, record); err != nil {
			return err
		}
	}
	for round := range scenario.Timing.Rounds {
		for i := range jobs {
			// Rotating the order keeps a drifting machine from favouring one place in it.
			j := jobs[(i+round)%len(jobs)]
			if len(j.record.Rounds) > round {
				continue
			}
			if err := j.attempt(ctx, fmt.Sprintf("round %d of %d", round+1, scenario.Timing.Rounds), j.measure); err != nil {
				return err
			}
		}
	}
	for _, j := range jobs {
		if scenario.Timing.Profile > 0 && j.record.Profile == nil && j.hasPprof() {
			if err := j.attempt(ctx, "profiling", j.profile); err != nil {
				return err
			}
		}
	}
	return nil
}

// pace sets every job's rate to a share of the top rate of the first that runs.
func (r *runner) pace(ctx context.Context, jobs []*job, record *result.Scenario) error {
	for _, j := range jobs {
		if record.Rate > 0 {
			break
		}
		err := j.attempt(ctx, "finding the top rate", func(ctx context.Context) error {
			round, err := j.round(ctx, nil)
			if err == nil {
				record.Rate = max(1, int(j.scenario.Rate*float64(round.Calls-round.Errors)/round.Duration.Seconds()/max(j.callsPerRun, 1)))
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	for _, j := range jobs {
		j.config.RPS = record.Rate
	}
	return nil
}

// note tells the user something about the whole run, once, and keeps it for the reports.
func (r *runner) note(format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	if !slices.Contains(r.record.Notes, text) {
		r.record.Notes = append(r.record.Notes, text)
		r.Progress("")
		fmt.Fprintln(r.Tables, "note:", report.Printable(text))
	}
}

// Faults lists the selected entries that failed, had errors, or gave a different reply.
func Faults(s *suite.Suite, selection suite.Selection, run *result.Run) error {
	var faulty []string
	for _, scenario := range s.Scenarios {
		for _, entry := range selection.Entries(scenario) {
			record := run.Scenario(scenario.Name)
			if name := entry.Contestant.Name; !record.Sound(record.Entry(name)) && !slices.Contains(faulty, name) {
				faulty = append(faulty, name)
			}
		}
	}
	if faulty == nil {
		return nil
	}
	return fmt.Errorf("failed or gave wrong answers: %s", strings.Join(faulty, ", "))
}
