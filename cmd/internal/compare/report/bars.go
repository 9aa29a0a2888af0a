package report

import (
	"fmt"
	"slices"

	"github.com/godwit/godwit/cmd/internal/compare/profiles"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

const (
	rowHeight  = 22.0
	labelWidth = 170.0
	barsWidth  = chartWidth - labelWidth - 90
	// overviewColumns is how many scenarios share a row of the overview.
	overviewColumns = 4
)

// summarize leaves out an entry that failed or answered wrongly, whose bar would mislead.
func summarize(scenario *result.Scenario, entry *result.Entry) (result.Summary, bool) {
	if entry == nil || entry.Failure != nil || !scenario.Sound(entry) {
		return result.Summary{}, false
	}
	return result.Summarize(scenario.Headline().Values(entry))
}

func direction(metric result.Metric) string {
	if metric.HigherIsBetter {
		return metric.Label + " (higher is better)"
	}
	return metric.Label + " (lower is better)"
}

// barChart draws a scenario's headline metric, with intervals.
func barChart(run *result.Run, scenario *result.Scenario) string {
	most := 0.0
	for _, entry := range scenario.Entries {
		summary, _ := summarize(scenario, entry)
		most = max(most, summary.High)
	}
	if most == 0 {
		return ""
	}
	metric, scale := scenario.Headline(), barsWidth/most
	c, y := newCanvas(scenario.Name+": "+direction(metric)), 36.0
	for _, entry := range scenario.Entries {
		summary, ok := summarize(scenario, entry)
		if !ok {
			continue
		}
		value := Format(summary.Median, metric.Unit)
		c.text(labelWidth-8, y+13, "end", fit(entry.Contestant, labelWidth-12))
		c.rect(labelWidth, y, summary.Median*scale, 17, contestantColor(run, entry.Contestant), entry.Contestant+": "+value)
		c.line(labelWidth+summary.Low*scale, y+8.5, labelWidth+summary.High*scale, y+8.5, ink, 1.5)
		c.text(labelWidth+summary.High*scale+6, y+13, "start", value)
		y += rowHeight
	}
	return c.finish(y + 8)
}

// layerChart stacks each contestant's CPU per call by layer.
func layerChart(scenario *result.Scenario) string {
	most := 0.0
	for _, entry := range scenario.Entries {
		breakdown, _ := profiles.Divide(entry)
		most = max(most, breakdown.Total)
	}
	if most == 0 {
		return ""
	}
	c := newCanvas(scenario.Name + ": CPU per call by layer")
	y := c.legend(34, profiles.Layers, layerColor)
	for _, entry := range scenario.Entries {
		breakdown, ok := profiles.Divide(entry)
		if !ok {
			continue
		}
		c.text(labelWidth-8, y+13, "end", fit(entry.Contestant, labelWidth-12))
		x := labelWidth
		for _, layer := range profiles.Layers {
			cost := breakdown.Layer(layer)
			c.rect(x, y, cost*barsWidth/most, 17, layerColor(layer), layer+": "+Format(cost, result.Nanoseconds))
			x += cost * barsWidth / most
		}
		c.text(x+6, y+13, "start", Format(breakdown.Total, result.Nanoseconds))
		y += rowHeight
	}
	return c.finish(y + 8)
}

// Overview draws every contestant's ratio to the reference, on one scale, for
// the scenarios outside sweeps that share the first one's metric and reference.
// It returns nothing if there are none.
func Overview(run *result.Run) string {
	var scenarios []*result.Scenario
	most := 0.0
	for _, s := range Measured(run) {
		if s.Sweep != nil || s.Reference() == nil || len(scenarios) > 0 &&
			(s.Metric != scenarios[0].Metric || s.Reference().Contestant != scenarios[0].Reference().Contestant) {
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
	c := newCanvas(fmt.Sprintf("%s: times better than %s (longer is better)",
		scenarios[0].Headline().Label, scenarios[0].Reference().Contestant))
	y, width := 52.0, chartWidth/float64(min(len(scenarios), overviewColumns))
	for row := range slices.Chunk(scenarios, overviewColumns) {
		bottom := y
		for i, scenario := range row {
			bottom = max(bottom, ratioPanel(c, run, scenario, float64(i)*width, y, width, most))
		}
		y = bottom + 30
	}
	return c.finish(y - 20)
}

// ratioPanel returns the y below what it drew.
func ratioPanel(c *canvas, run *result.Run, scenario *result.Scenario, x, top, width, most float64) float64 {
	names := min(width*0.46, labelWidth)
	left, scale := x+names, (width-names-42)/most
	c.text(left, top, "start", fit(scenario.Name, width-names))
	y := top + 7
	for _, entry := range scenario.Entries {
		if _, ok := summarize(scenario, entry); !ok {
			continue
		}
		ratio := run.Against(scenario, entry).Ratio
		c.text(left-6, y+11, "end", fit(entry.Contestant, names-8))
		c.rect(left, y, ratio*scale, 13, contestantColor(run, entry.Contestant), verdict(run, scenario, entry))
		c.text(left+ratio*scale+4, y+11, "start", fmt.Sprintf("%.2f", ratio))
		y += 17
	}
	c.line(left, top+5, left, y-2, ink, 0.5)
	return y
}
