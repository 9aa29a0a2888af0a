package report

import (
	"math"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/chart"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// sweepCharts draws a curve for each contestant along a sweep's last axis,
// with one chart for each combination of the other axes.
func sweepCharts(run *result.Run) []string {
	var titles []string
	points := map[string][]*result.Scenario{}
	for _, scenario := range Measured(run) {
		if len(scenario.Sweep) == 0 {
			continue
		}
		title := strings.TrimSuffix(scenario.Name, " "+position(scenario).String())
		if points[title] == nil {
			titles = append(titles, title)
		}
		points[title] = append(points[title], scenario)
	}
	var charts []string
	for _, title := range titles {
		if chart := sweepChart(run, title, points[title]); chart != "" {
			charts = append(charts, chart)
		}
	}
	return charts
}

func position(s *result.Scenario) result.Parameter { return s.Sweep[len(s.Sweep)-1] }

// sweepChart uses a logarithmic scale, on which equal ratios are equal distances.
func sweepChart(run *result.Run, title string, points []*result.Scenario) string {
	var names, positions []string
	for _, point := range points {
		positions = append(positions, position(point).Label())
		for _, entry := range point.Entries {
			_, ok := summarize(point, entry)
			if ok && !slices.Contains(names, entry.Contestant) {
				names = append(names, entry.Contestant)
			}
		}
	}
	if names == nil {
		return ""
	}
	metric := points[0].Headline()
	plot := chart.Plot{Title: title + ": " + direction(metric), X: chart.Categories(position(points[0]).Name, positions)}
	for _, name := range names {
		series := chart.Series{Name: name, Color: contestantColor(run, name)}
		for i, point := range points {
			at := chart.Point{X: float64(i), Y: math.NaN()}
			if summary, ok := summarize(point, point.Entry(name)); ok {
				at.Y, at.Low, at.High = summary.Median, summary.Low, summary.High
			}
			series.Points = append(series.Points, at)
		}
		plot.Series = append(plot.Series, series)
	}
	least, most := chart.Extent(plot.Series...)
	plot.Y = chart.Logarithmic(least, most, chartUnit(metric.Unit))
	return plot.SVG()
}
