package report

import (
	"math"
	"strconv"
	"time"

	"github.com/godwit/godwit/cmd/internal/chart"
	"github.com/godwit/godwit/cmd/internal/load/result"
)

const (
	// A latency axis is logarithmic when its values are further apart than this,
	// since a linear one would flatten the typical calls.
	widestLinearRange = 50
	columnsPerDecade  = 20
)

// A figure is a chart and its place in the page.
type figure struct {
	ID   string
	Plot *chart.Plot
}

// charts draws what a result has the data for.
func charts(r *result.Result) []figure {
	latency, timeline := r.Latency, r.Timeline
	if r.FormatVersion == 0 {
		latency, timeline = r.DetailLatency(), r.DetailTimeline()
	}
	var all []figure
	if len(timeline.Points) > 0 {
		over := newTimeCharts(r, timeline)
		all = append(all, figure{"throughput", over.throughput()})
		if failures := over.failures(); failures != nil {
			all = append(all, figure{"failures", failures})
		}
		all = append(all, figure{"percentiles", over.percentiles()})
	}
	if histogram := histogramChart(latency, r.CutOffLatency); histogram != nil {
		all = append(all, figure{"histogram", histogram})
	}
	if latency != nil || r.DueLatency != nil {
		all = append(all, figure{"distribution", distributionChart(latency, r.DueLatency)})
	}
	return all
}

func shortDuration(d time.Duration) string { return chart.Nanoseconds.Short(float64(d)) }

func latencyAxis(all []chart.Series) chart.Axis {
	least, most := chart.Extent(all...)
	if least >= 1 && most > widestLinearRange*least {
		return chart.Logarithmic(least, most, chart.Nanoseconds)
	}
	return chart.Linear(most, 5, chart.Nanoseconds)
}

// distributionChart spreads the tail out: each step along x is one more nine.
func distributionChart(sent, due *result.Latency) *chart.Plot {
	percentile := func(nines float64) float64 { return 100 * (1 - math.Pow(10, -nines)) }
	plot := &chart.Plot{Title: "Latency by percentile"}
	curve := func(name string, color chart.Color, l *result.Latency) {
		if l == nil {
			return
		}
		series := chart.Series{Name: name, Color: color}
		for step := range 81 {
			nines := float64(step) / 20
			series.Points = append(series.Points, chart.Point{X: nines, Y: float64(l.Percentile(percentile(nines)))})
		}
		plot.Series = append(plot.Series, series)
	}
	curve("from sending", chart.Blue, sent)
	curve("from due time", chart.Orange, due)
	plot.X = chart.Axis{Ticks: []float64{0, math.Log10(2), 1, 2, 3, 4}, Label: func(nines float64) string {
		return "p" + strconv.FormatFloat(math.Round(percentile(nines)*1000)/1000, 'f', -1, 64)
	}}
	plot.Y = latencyAxis(plot.Series)
	return plot
}

// histogramChart has columns of equal width on a logarithmic axis, so that one
// slow call does not squeeze the rest into the first. It returns nil if there are no calls.
func histogramChart(ended, cutOff *result.Latency) *chart.Plot {
	plot := &chart.Plot{Title: "Calls by latency"}
	least, most := math.Inf(1), 0.0
	add := func(name string, color chart.Color, l *result.Latency) {
		if l == nil || l.Histogram.IsZero() {
			return
		}
		columns := logColumns(l)
		least = min(least, columns[0].From)
		most = max(most, columns[len(columns)-1].X)
		plot.Series = append(plot.Series, chart.Series{Name: name, Color: color, Style: chart.Columns, Points: columns})
	}
	add("calls", chart.Blue, ended)
	add("calls cut off by the stop", chart.Orange, cutOff)
	if plot.Series == nil {
		return nil
	}
	_, tallest := chart.Extent(plot.Series...)
	plot.X = chart.Logarithmic(least, most, chart.Nanoseconds)
	plot.Y = chart.Linear(max(tallest, 5), 5, chart.Count)
	return plot
}

func logColumns(l *result.Latency) []chart.Point {
	var columns []chart.Point
	for upper, count := range l.Histogram.Buckets() {
		value := float64(max(min(upper, l.Max), 1))
		if len(columns) == 0 || value >= columns[len(columns)-1].X {
			index := math.Floor(columnsPerDecade * math.Log10(value))
			columns = append(columns, chart.Point{From: math.Pow(10, index/columnsPerDecade), X: math.Pow(10, (index+1)/columnsPerDecade)})
		}
		columns[len(columns)-1].Y += float64(count)
	}
	return columns
}
