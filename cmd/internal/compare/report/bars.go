package report

import (
	"github.com/godwit/godwit/cmd/internal/chart"
	"github.com/godwit/godwit/cmd/internal/compare/profiles"
	"github.com/godwit/godwit/cmd/internal/compare/result"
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
	metric := scenario.Headline()
	bars := chart.Bars{Title: scenario.Name + ": " + direction(metric), Unit: chartUnit(metric.Unit)}
	for _, entry := range scenario.Entries {
		summary, ok := summarize(scenario, entry)
		if !ok {
			continue
		}
		key := chart.Key{Name: entry.Contestant, Color: contestantColor(run, entry.Contestant)}
		said := verdict(run, scenario, entry)
		bars.Rows = append(bars.Rows, chart.Bar{
			Name: entry.Contestant, Parts: []chart.Part{{Key: key, Value: summary.Median}},
			Low: summary.Low, High: summary.High, Remark: said.Text, RemarkColor: said.Tone.color(),
		})
	}
	return bars.SVG()
}

// layerChart stacks each contestant's CPU per call by layer.
func layerChart(scenario *result.Scenario) string {
	bars := chart.Bars{Title: scenario.Name + ": CPU per call by layer", Unit: chart.Nanoseconds, Legend: layerKeys()}
	for _, entry := range scenario.Entries {
		breakdown, ok := profiles.Divide(entry)
		if !ok {
			continue
		}
		bar := chart.Bar{Name: entry.Contestant}
		for _, key := range bars.Legend {
			bar.Parts = append(bar.Parts, chart.Part{Key: key, Value: breakdown.Layer(key.Name)})
		}
		bars.Rows = append(bars.Rows, bar)
	}
	return bars.SVG()
}

func chartUnit(unit result.Unit) chart.Unit {
	switch unit {
	case result.Nanoseconds:
		return chart.Nanoseconds
	case result.Bytes:
		return chart.Bytes
	default:
		return chart.Count
	}
}

// Format writes three significant digits, which is more than any of these measurements holds.
func Format(value float64, unit result.Unit) string { return chartUnit(unit).Format(value) }
