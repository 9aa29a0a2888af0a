package report

import (
	"fmt"
	"slices"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

const howToReadSummary = "In brackets is each figure's verdict against the row's reference."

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
		row := plainRow(scenario.Name, scenario.Headline().Label)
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

func summaryCell(run *result.Run, scenario *result.Scenario, entry *result.Entry) phrase {
	if !tookPart(entry) {
		return phrase{}
	}
	said := verdict(run, scenario, entry)
	if entry.Failure != nil || !scenario.Sound(entry) {
		return said
	}
	text := figure(scenario.Headline(), entry, true)
	if entry == scenario.Reference() || run.Against(scenario, entry).Verdict == result.Unknown {
		return plain(text)
	}
	return phrase{fmt.Sprintf("%s (%s)", text, said.Text), said.Tone}
}
