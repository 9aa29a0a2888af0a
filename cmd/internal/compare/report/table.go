// Package report owns how a comparison's results look: as terminal text, as
// Markdown, and as one HTML file with SVG charts. Names, errors and function
// names come from outside, so every form escapes them.
package report

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/godwit/godwit/cmd/internal/compare/profiles"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// manyConnections is where a server's growth starts to say something about
// connections, and not about its heap reaching its working size.
const manyConnections = 1000

// A table is text in rows, with the first column naming each row.
type table struct {
	Head []string
	Rows [][]phrase
}

func plainRow(cells ...string) []phrase {
	row := make([]phrase, len(cells))
	for i, text := range cells {
		row[i].Text = text
	}
	return row
}

// A note is something to read beside a table.
type note struct {
	Contestant, Text, Output string
}

// A section is one scenario, ready to be written in any form.
type section struct {
	Title, Setup string
	Figures      table
	Notes        []note
	Layers       table
	Why          []explanation
}

// An explanation says where one contestant spends more than another.
type explanation struct {
	Summary string
	Gaps    []string
}

// newSection gives every figure its interval when detailed, and otherwise only the headline.
func newSection(run *result.Run, scenario *result.Scenario, detailed bool) section {
	s := section{Title: scenario.Name, Setup: describeLoad(scenario)}
	metrics := columns(scenario, detailed)
	s.Figures.Head = []string{"contestant", "verdict"}
	for _, metric := range metrics {
		s.Figures.Head = append(s.Figures.Head, metric.Label)
	}
	for _, entry := range scenario.Entries {
		if !tookPart(entry) {
			continue
		}
		row := []phrase{plain(entry.Contestant), verdict(run, scenario, entry)}
		for i, metric := range metrics {
			row = append(row, plain(figure(metric, entry, detailed || i == 0)))
		}
		s.Figures.Rows = append(s.Figures.Rows, row)
		if failure := entry.Failure; failure != nil {
			s.Notes = append(s.Notes, note{entry.Contestant, failure.Reason, failure.Output})
		}
		for _, warning := range scenario.Warnings(entry) {
			s.Notes = append(s.Notes, note{Contestant: entry.Contestant, Text: warning})
		}
	}
	s.Layers, s.Why = layers(scenario), explain(run, scenario)
	return s
}

func describeLoad(s *result.Scenario) string {
	text := fmt.Sprintf("generator %s, connections %d, concurrency %d", s.Generator, s.Connections, s.Concurrency)
	if s.Rate > 0 {
		text += fmt.Sprintf(", %d calls/s", s.Rate)
	}
	if reference := s.Reference(); reference != nil {
		text += fmt.Sprintf(", rounds %d", len(reference.Rounds))
	}
	return text
}

// columns puts the headline metric first, and leaves out what nobody measured.
func columns(scenario *result.Scenario, detailed bool) []result.Metric {
	known := func(metric result.Metric) bool {
		return slices.ContainsFunc(scenario.Entries, func(e *result.Entry) bool { return len(metric.Values(e)) > 0 })
	}
	metrics := []result.Metric{scenario.Headline()}
	for _, metric := range result.Metrics {
		show := known(metric) && metric.Name != scenario.Metric
		switch metric.Name {
		case result.TotalCPU.Name:
			show = false
		case result.ClientCPU.Name:
			show = show && known(result.ServerCPU) && (detailed || scenario.Generator == "client")
		case result.ConnectionMemory.Name:
			show = show && scenario.Connections >= manyConnections
		case "p90", "allocated-bytes":
			show = show && detailed
		}
		if show {
			metrics = append(metrics, metric)
		}
	}
	return metrics
}

func figure(metric result.Metric, entry *result.Entry, withInterval bool) string {
	values := metric.Values(entry)
	summary, ok := result.Summarize(values)
	if !ok || entry.Failure != nil {
		return "-"
	}
	text := Format(summary.Median, metric.Unit)
	if withInterval && len(values) > 1 {
		text += fmt.Sprintf(" ±%.0f%%", 100*summary.Spread())
	}
	return text
}

// layers sets the contestants' microseconds per call side by side.
func layers(scenario *result.Scenario) table {
	t := table{Head: slices.Concat([]string{"µs per call"}, profiles.Layers, []string{"samples"})}
	for _, entry := range scenario.Entries {
		breakdown, ok := profiles.Divide(entry)
		if !ok {
			continue
		}
		row := []string{entry.Contestant}
		for _, layer := range profiles.Layers {
			row = append(row, fmt.Sprintf("%.1f", breakdown.Layer(layer)/1e3))
		}
		row = append(row, strconv.FormatInt(entry.Profile.Samples, 10))
		t.Rows = append(t.Rows, plainRow(row...))
	}
	return t
}

// explain accounts for each contestant's difference from the reference, where the rounds show one.
func explain(run *result.Run, scenario *result.Scenario) []explanation {
	reference := scenario.Reference()
	if reference == nil {
		return nil
	}
	metric := result.ServerCPU
	if len(metric.Values(reference)) == 0 {
		metric = result.TotalCPU
	}
	var explanations []explanation
	for _, entry := range scenario.Entries {
		slower, faster := entry, reference
		switch metric.Compare(metric.Values(entry), metric.Values(reference), run.Tolerance).Verdict {
		case result.Worse:
		case result.Better:
			slower, faster = reference, entry
		default:
			continue
		}
		slow, slowOK := profiles.Divide(slower)
		fast, fastOK := profiles.Divide(faster)
		if !slowOK || !fastOK {
			continue
		}
		e := explanation{Summary: fmt.Sprintf("%s spends %s more per call than %s",
			slower.Contestant, Format(slow.Total-fast.Total, result.Nanoseconds), faster.Contestant)}
		for _, gap := range slow.Gaps(fast) {
			e.Gaps = append(e.Gaps, describeGap(gap))
		}
		if e.Gaps == nil {
			e.Gaps = []string{"no layer stands out on this many samples; a longer --profile may show one"}
		}
		explanations = append(explanations, e)
	}
	return explanations
}

func describeGap(gap profiles.Gap) string {
	text := gap.Name + " +" + Format(gap.Extra, result.Nanoseconds)
	if len(gap.Functions) == 0 {
		return text + ", in no one function on this many samples"
	}
	var functions []string
	for _, function := range gap.Functions {
		functions = append(functions, shortName(function.Name)+" "+Format(function.Extra, result.Nanoseconds))
	}
	return text + ": " + strings.Join(functions, ", ")
}

// shortName drops the directories of a function's import path, and its type arguments.
func shortName(function string) string {
	if open, end := strings.Index(function, "["), strings.LastIndex(function, "]"); 0 <= open && open < end {
		function = function[:open] + function[end+1:]
	}
	return path.Base(function)
}

func binaries(run *result.Run) table {
	t := table{Head: []string{"contestant", "binary size", "built with"}}
	for _, c := range run.Contestants {
		if c.BinarySize > 0 {
			t.Rows = append(t.Rows, plainRow(c.Name, Format(float64(c.BinarySize), result.Bytes), c.Versions["go"]))
		}
	}
	return t
}

func describeMachine(run *result.Run) string {
	m := run.Machine
	parts := []string{m.Processor, fmt.Sprintf("%d cores", m.Cores), m.OS + "/" + m.Arch, m.Go, "godwit " + m.Godwit, m.H2load}
	if m.Memory > 0 {
		parts = slices.Insert(parts, 2, Format(float64(m.Memory), result.Bytes))
	}
	parts = append(parts, run.Date.UTC().Format("2006-01-02 15:04 MST"))
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ", ")
}

// Measured lists the scenarios that have anything to show.
func Measured(run *result.Run) []*result.Scenario {
	return slices.DeleteFunc(slices.Clone(run.Scenarios), func(s *result.Scenario) bool {
		return !slices.ContainsFunc(s.Entries, tookPart)
	})
}
