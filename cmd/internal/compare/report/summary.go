package report

import (
	"fmt"
	"slices"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

const howToReadSummary = "In brackets: times better than the row's reference, = for no difference, and ? where there are too few rounds to tell."

// summaryTable has a row for each scenario, and a column for each contestant that took part in one.
func summaryTable(run *result.Run, scenarios []*result.Scenario) table {
	var names []string
	for _, scenario := range scenarios {
		for _, entry := range scenario.Entries {
			if tookPart(entry) && !slices.Contains(names, entry.Contestant) {
				names = append(names, entry.Contestant)
			}
		}
	}
	t := table{Head: append([]string{"scenario", "figure"}, names...)}
	for _, scenario := range scenarios {
		row := []string{scenario.Name, scenario.Headline().Label}
		for _, name := range names {
			row = append(row, summaryCell(run, scenario, scenario.Entry(name)))
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

func tookPart(entry *result.Entry) bool {
	return entry != nil && (len(entry.Rounds) > 0 || entry.Failure != nil)
}

func summaryCell(run *result.Run, scenario *result.Scenario, entry *result.Entry) string {
	if !tookPart(entry) {
		return ""
	}
	if entry.Failure != nil || !scenario.Sound(entry) {
		return verdict(run, scenario, entry)
	}
	text := figure(scenario.Headline(), entry, true)
	switch d := run.Against(scenario, entry); {
	case entry == scenario.Reference(), d.Verdict == result.Unknown:
		return text
	case d.Verdict == result.NoDifference:
		return text + " (=)"
	case d.Verdict == result.TooFewRounds:
		return fmt.Sprintf("%s (%.2fx?)", text, d.Ratio)
	default:
		return fmt.Sprintf("%s (%.2fx)", text, d.Ratio)
	}
}
