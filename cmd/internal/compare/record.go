package compare

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/godwit/godwit/cmd/internal/compare/process"
	"github.com/godwit/godwit/cmd/internal/compare/report"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/compare/suite"
)

// The files of the output directory.
const (
	ResultsFile  = "results.json"
	HTMLFile     = "report.html"
	MarkdownFile = "report.md"
	ChartFile    = "chart.svg"
)

// stampLayout names earlier results and profile directories after their run.
const stampLayout = "20060102-150405.000"

// openRecord starts or resumes the results, with a place for every selected entry.
func (r *runner) openRecord() error {
	path := filepath.Join(r.Output, ResultsFile)
	earlier, err := result.Load(path)
	switch {
	case errors.Is(err, os.ErrNotExist):
	case err != nil:
		return fmt.Errorf("%w; move it away or choose another --output", err)
	case r.Resume:
		r.record = earlier
	default:
		if err := os.Rename(path, filepath.Join(r.Output, "results-"+earlier.Date.UTC().Format(stampLayout)+".json")); err != nil {
			return err
		}
	}
	machine := r.machine()
	if r.record == nil {
		r.record = &result.Run{Version: result.Version, Suite: r.suite.Name, Date: time.Now().UTC(), Machine: machine}
	}
	if was := r.record.Machine; was.Processor != machine.Processor || was.Cores != machine.Cores {
		return fmt.Errorf("cannot resume: %s is from another machine (%s, %d cores)", path, was.Processor, was.Cores)
	}
	r.record.Tolerance = r.Tolerance
	for _, contestant := range r.suite.Contestants {
		if r.record.Contestant(contestant.Name) == nil {
			r.record.Contestants = append(r.record.Contestants, &result.Contestant{Name: contestant.Name})
		}
	}
	for _, scenario := range r.suite.Scenarios {
		if err := r.addScenario(scenario); err != nil {
			return err
		}
	}
	slices.SortStableFunc(r.record.Scenarios, func(a, b *result.Scenario) int { return r.position(a) - r.position(b) })
	if err := os.MkdirAll(r.Output, 0o755); err != nil {
		return err
	}
	return r.save()
}

func (r *runner) position(record *result.Scenario) int {
	return slices.IndexFunc(r.suite.Scenarios, func(s *suite.Scenario) bool { return s.Name == record.Name })
}

func (r *runner) addScenario(scenario *suite.Scenario) error {
	if len(r.Selection.Entries(scenario)) == 0 {
		return nil
	}
	fresh := result.Scenario{Name: scenario.Name, Group: scenario.Group, Sweep: scenario.Sweep,
		Digest: scenario.Digest(), Generator: scenario.Generator, Metric: scenario.Metric}
	first := scenario.Config(scenario.Entries[0])
	fresh.Connections, fresh.Concurrency = first.Connections, first.Concurrency
	for _, entry := range scenario.Entries {
		fresh.Entries = append(fresh.Entries, &result.Entry{Contestant: entry.Contestant.Name})
	}
	switch old := r.record.Scenario(scenario.Name); {
	case old == nil:
		r.record.Scenarios = append(r.record.Scenarios, &fresh)
	case !slices.ContainsFunc(old.Entries, func(e *result.Entry) bool { return len(e.Rounds) > 0 }):
		*old = fresh
	case old.Digest != fresh.Digest || slices.ContainsFunc(fresh.Entries, func(e *result.Entry) bool { return old.Entry(e.Contestant) == nil }):
		return fmt.Errorf("cannot resume: scenario %q was measured with other settings", scenario.Name)
	default:
		old.Metric = fresh.Metric
	}
	return nil
}

func (r *runner) machine() result.Machine {
	m := result.Machine{OS: runtime.GOOS, Arch: runtime.GOARCH, Cores: runtime.NumCPU(), Go: runtime.Version(), Godwit: r.Version}
	m.Processor, m.Memory = process.Hardware()
	if slices.ContainsFunc(r.suite.Scenarios, func(s *suite.Scenario) bool { return s.Generator == suite.H2load }) {
		m.H2load = h2loadVersion()
	}
	return m
}

func (r *runner) save() error {
	data, err := json.MarshalIndent(r.record, "", " ")
	if err != nil {
		return err
	}
	return r.writeFile(ResultsFile, append(data, '\n'))
}

func (r *runner) writeReports() error {
	page, err := report.HTML(r.record, os.DirFS(r.Output))
	if err != nil {
		return err
	}
	err = errors.Join(r.writeFile(HTMLFile, page), r.writeFile(MarkdownFile, report.Markdown(r.record)))
	if chart := report.Overview(r.record); chart != "" {
		return errors.Join(err, r.writeFile(ChartFile, []byte(chart)))
	}
	_ = os.Remove(filepath.Join(r.Output, ChartFile)) // an earlier run's, if any, would pass for this one's
	return err
}

// writeFile replaces a file in one step, so that an interruption or a full
// disk leaves the previous version whole.
func (r *runner) writeFile(name string, data []byte) error {
	path := filepath.Join(r.Output, filepath.FromSlash(name))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	partial := path + ".partial"
	if err := os.WriteFile(partial, data, 0o644); err != nil {
		_ = os.Remove(partial) // the write's error is the one to report
		return err
	}
	return os.Rename(partial, path)
}
