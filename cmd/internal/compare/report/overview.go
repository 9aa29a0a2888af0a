package report

import (
	"fmt"
	"slices"

	"github.com/godwit/godwit/cmd/internal/chart"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

const (
	// overviewColumns is how many scenarios share a row of the overview.
	overviewColumns = 3
	maxNameWidth    = 170.0
	verdictWidth    = 92.0
)

// Overview draws every contestant's ratio to the reference, on one scale, for
// the scenarios outside sweeps that share the first one's metric and reference.
// It returns nothing if there are none.
func Overview(run *result.Run) string {
	var scenarios []*result.Scenario
	most := 0.0
	for _, s := range Measured(run) {
		if s.Sweep != nil || s.Reference() == nil {
			continue
		}
		if len(scenarios) > 0 && !judgedAlike(s, scenarios[0]) {
			continue
		}
		scenarios = append(scenarios, s)
		for _, entry := range s.Entries {
			if s.Sound(entry) {
				most = max(most, run.Against(s, entry).Ratio)
			}
		}
	}
	if most == 0 {
		return ""
	}
	c := chart.NewCanvas(fmt.Sprintf("%s against %s (longer is better)",
		scenarios[0].Headline().Label, scenarios[0].Reference().Contestant))
	y, width := 52.0, chart.Width/float64(min(len(scenarios), overviewColumns))
	for row := range slices.Chunk(scenarios, overviewColumns) {
		bottom := y
		for i, scenario := range row {
			bottom = max(bottom, ratioPanel(c, run, scenario, float64(i)*width, y, width, most))
		}
		y = bottom + 30
	}
	return c.SVG(y - 20)
}

func judgedAlike(a, b *result.Scenario) bool {
	return a.Metric == b.Metric && a.Reference().Contestant == b.Reference().Contestant
}

// ratioPanel returns the y below what it drew.
func ratioPanel(c *chart.Canvas, run *result.Run, scenario *result.Scenario, x, top, width, most float64) float64 {
	names := min(width*0.36, maxNameWidth)
	left, scale := x+names, (width-names-verdictWidth)/most
	c.Text(left, top, chart.Start, chart.Ink, chart.Fit(scenario.Name, width-names))
	y := top + 7
	for _, entry := range scenario.Entries {
		if _, ok := summarize(scenario, entry); !ok {
			continue
		}
		length, said := scale*run.Against(scenario, entry).Ratio, verdict(run, scenario, entry)
		c.Text(left-6, y+11, chart.End, chart.Ink, chart.Fit(entry.Contestant, names-8))
		c.Rect(left, y, length, 13, contestantColor(run, entry.Contestant), entry.Contestant+": "+said.Text)
		c.Text(left+length+4, y+11, chart.Start, said.Tone.color(), said.Text)
		y += 17
	}
	c.Line(left, top+5, left, y-2, chart.Ink, 0.5)
	return y
}
