package report

import (
	"math"
	"slices"
	"strings"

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
	var names []string
	least, most := math.Inf(1), 0.0
	for _, point := range points {
		for _, entry := range point.Entries {
			if summary, ok := summarize(point, entry); ok {
				least, most = min(least, summary.Low), max(most, summary.High)
				if !slices.Contains(names, entry.Contestant) {
					names = append(names, entry.Contestant)
				}
			}
		}
	}
	if names == nil {
		return ""
	}
	const left, right, height, gridLines = 84.0, chartWidth - 24, 220.0, 4
	metric := points[0].Headline()
	c := newCanvas(title + ": " + direction(metric))
	top := c.legend(34, names, func(name string) string { return contestantColor(run, name) }) + 4
	least, most = least/1.1, most*1.1
	yOf := func(value float64) float64 { return top + height*math.Log(most/value)/math.Log(most/least) }
	xOf := func(i int) float64 { return left + (right-left)*(float64(i)+0.5)/float64(len(points)) }

	for i := range gridLines + 1 {
		value := least * math.Pow(most/least, float64(i)/gridLines)
		c.line(left, yOf(value), right, yOf(value), gridColor, 1)
		c.text(left-8, yOf(value)+4, "end", Format(value, metric.Unit))
	}
	for i, point := range points {
		c.text(xOf(i), top+height+18, "middle", position(point).Label())
	}
	c.text((left+right)/2, top+height+36, "middle", position(points[0]).Name)
	for _, name := range names {
		color, previous := contestantColor(run, name), 0.0
		for i, point := range points {
			summary, ok := summarize(point, point.Entry(name))
			if ok && previous > 0 {
				c.line(xOf(i-1), yOf(previous), xOf(i), yOf(summary.Median), color, 2)
			}
			if previous = summary.Median; ok {
				c.line(xOf(i), yOf(summary.Low), xOf(i), yOf(summary.High), color, 1)
				c.rect(xOf(i)-3.5, yOf(summary.Median)-3.5, 7, 7, color, name+": "+Format(summary.Median, metric.Unit))
			}
		}
	}
	return c.finish(top + height + 46)
}
