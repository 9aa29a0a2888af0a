package main

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/compare/report"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// A block is what one marked part of a document draws on.
type block struct {
	run       *result.Run
	scenarios []*result.Scenario // never empty
	targets   []target
}

var kinds = map[string]func(block) string{
	"machine":  func(b block) string { return report.MarkdownMachine(b.run) },
	"summary":  func(b block) string { return report.MarkdownSummary(b.run, b.scenarios) },
	"figures":  func(b block) string { return b.each(report.MarkdownFigures) },
	"why":      func(b block) string { return b.each(report.MarkdownWhy) },
	"binaries": func(b block) string { return report.MarkdownBinaries(b.run) },
	"targets":  block.targetTable,
	"losses":   block.losses,
}

// pick returns the measured scenarios that match one of the patterns, or all if there is none.
func pick(run *result.Run, patterns string) []*result.Scenario {
	return slices.DeleteFunc(report.Measured(run), func(s *result.Scenario) bool {
		return patterns != "" && !slices.ContainsFunc(strings.Split(patterns, "; "), func(pattern string) bool { return matches(pattern, s.Name) })
	})
}

func matches(pattern, name string) bool {
	matched, _ := path.Match(pattern, name) // a malformed pattern matches nothing
	return matched || pattern == "*"        // names may hold a slash
}

func (b block) each(render func(*result.Run, *result.Scenario) string) string {
	var out strings.Builder
	for _, scenario := range b.scenarios {
		if len(b.scenarios) > 1 {
			fmt.Fprintf(&out, "\n**%s**\n", scenario.Name)
		}
		out.WriteString(render(b.run, scenario))
	}
	return out.String()
}

func (b block) targetTable() string {
	var rows [][]string
	for _, t := range b.targets {
		measured, verdict := t.judge(b.run)
		rows = append(rows, []string{t.Name, t.goal(), measured, verdict})
	}
	return report.MarkdownTable([]string{"target", "goal", "measured", "result"}, rows)
}

// losses lists where a Godwit contestant fails, or is significantly behind another stack.
func (b block) losses() string {
	ours := func(e *result.Entry) bool { return strings.HasPrefix(e.Contestant, "Godwit") }
	var out strings.Builder
	for _, scenario := range b.scenarios {
		metric := scenario.Headline()
		for _, entry := range scenario.Entries {
			if !ours(entry) {
				continue
			}
			if !scenario.Sound(entry) {
				fmt.Fprintf(&out, "- %s: %s failed or gave wrong answers.\n", scenario.Name, entry.Contestant)
				continue
			}
			for _, peer := range scenario.Entries {
				d := metric.Compare(metric.Values(entry), metric.Values(peer), b.run.Tolerance)
				if !ours(peer) && scenario.Sound(peer) && d.Verdict == result.Worse {
					fmt.Fprintf(&out, "- %s: %s is %.2fx worse than %s on %s.\n", scenario.Name, entry.Contestant, 1/d.Ratio, peer.Contestant, metric.Label)
				}
			}
		}
	}
	if out.Len() == 0 {
		return "\nGodwit is significantly behind no other stack on the figure that each of these scenarios is judged by.\n"
	}
	return "\nWhere Godwit loses:\n\n" + out.String()
}
