package report

import (
	"math"
	"time"

	"github.com/godwit/godwit/cmd/internal/chart"
	"github.com/godwit/godwit/cmd/internal/load/result"
)

// timeCharts draws a run over time.
type timeCharts struct {
	run       *result.Result
	intervals []interval
	per       string // how long an interval is
}

// An interval is a point of the timeline, drawn at the time when it ends.
type interval struct {
	result.Point
	at, length time.Duration
}

func newTimeCharts(r *result.Result, t result.Timeline) *timeCharts {
	c := &timeCharts{run: r, per: shortDuration(t.Interval)}
	// A sliver of an interval at the end has no meaningful rate or percentiles,
	// so it joins the one before.
	last := max(r.Total.Round(t.Interval)-t.Interval, 0)
	joined := result.Timeline{Interval: t.Interval}
	for i, p := range t.Points {
		joined.Add(min(time.Duration(i)*t.Interval, last), p)
	}
	for i, p := range joined.Points {
		start := time.Duration(i) * t.Interval
		end := start + t.Interval
		if start == last {
			end = max(r.Total, start+1)
		}
		p.TargetRate, p.Workers = t.Points[i].TargetRate, t.Points[i].Workers
		c.intervals = append(c.intervals, interval{Point: p, at: end, length: end - start})
	}
	// A lone dot would pass for an empty chart.
	if len(c.intervals) == 1 {
		c.intervals = append(c.intervals, c.intervals[0])
		c.intervals[0].at = 0
	}
	return c
}

// newPlot has the axis of time, and marks the stalls on it.
func (c *timeCharts) newPlot(title string) *chart.Plot {
	end := max(c.intervals[len(c.intervals)-1].at, c.run.Total)
	// A run that is stopped at 10 s ends just after; that earns no further tick.
	plot := &chart.Plot{Title: title, X: chart.Linear(0.99*float64(end), 10, chart.Nanoseconds)}
	for _, stall := range c.run.Stalls {
		plot.Bands = append(plot.Bands, chart.Band{
			From: float64(stall.At), To: float64(stall.At + stall.Length), Name: "no reply for " + shortDuration(stall.Length),
		})
	}
	return plot
}

// addSeries leaves out a series that has no value above zero, and returns its greatest.
func (c *timeCharts) addSeries(plot *chart.Plot, series chart.Series, value func(interval) float64) float64 {
	for _, i := range c.intervals {
		series.Points = append(series.Points, chart.Point{X: float64(i.at), Y: value(i)})
	}
	_, most := chart.Extent(series)
	if most > 0 {
		plot.Series = append(plot.Series, series)
	}
	return most
}

func (c *timeCharts) throughput() *chart.Plot {
	plot := c.newPlot("Calls per second, for each " + c.per)
	calls := c.addSeries(plot, chart.Series{Name: "calls", Color: chart.Blue},
		func(i interval) float64 { return float64(i.Count) / i.length.Seconds() })
	name, callsPerRun := c.target()
	target := c.addSeries(plot, chart.Series{Name: name, Color: chart.Grey, Style: chart.Dashed},
		func(i interval) float64 { return i.TargetRate * callsPerRun })
	plot.Y = chart.Linear(max(calls, target), 5, chart.PerSecond)
	workers := c.addSeries(plot, chart.Series{Name: "workers", Color: chart.Violet, Style: chart.Dashed, OnRight: true},
		func(i interval) float64 { return i.Workers })
	if workers > 0 {
		// There is at least one worker from each tick to the next.
		plot.Right = plot.Y.Beside(max(workers, float64(len(plot.Y.Ticks)-1)), chart.Count)
	}
	return plot
}

// failures has a chart to itself, since a few errors would lie flat on the axis
// of the calls. It returns nil if there were none.
func (c *timeCharts) failures() *chart.Plot {
	plot := c.newPlot("")
	unmet := c.addSeries(plot, chart.Series{Name: "failed expectations", Color: chart.Pink},
		func(i interval) float64 { return float64(i.Unmet) / i.length.Seconds() })
	failed := c.addSeries(plot, chart.Series{Name: "errors", Color: chart.Red},
		func(i interval) float64 { return float64(i.Errors) / i.length.Seconds() })
	switch {
	case unmet == 0 && failed == 0:
		return nil
	case unmet == 0:
		plot.Title = "Errors"
	case failed == 0:
		plot.Title = "Failed expectations"
	default:
		plot.Title = "Errors and failed expectations"
	}
	plot.Title += " per second, for each " + c.per
	plot.Y = chart.Linear(max(failed, unmet), 5, chart.PerSecond)
	return plot
}

// target names the line of the target rate. With scenarios that rate counts
// runs, so it is drawn as the calls that those runs would make.
func (c *timeCharts) target() (name string, callsPerRun float64) {
	callsPerRun = c.run.CallsPerRun()
	if callsPerRun == 1 {
		return "target rate", 1
	}
	return "target rate, at " + chart.Count.Short(callsPerRun) + " calls in a scenario", callsPerRun
}

func (c *timeCharts) percentiles() *chart.Plot {
	title := "Latency, for each " + c.per
	if c.run.DueLatency != nil {
		title += ", from when each call was due"
	}
	plot := c.newPlot(title)
	add := func(name string, color chart.Color, pick func(*result.Latency) time.Duration) {
		c.addSeries(plot, chart.Series{Name: name, Color: color}, func(i interval) float64 {
			if i.Latency == nil {
				return math.NaN()
			}
			return float64(pick(i.Latency))
		})
	}
	add("p50", chart.Blue, func(l *result.Latency) time.Duration { return l.P50 })
	add("p90", chart.Green, func(l *result.Latency) time.Duration { return l.P90 })
	add("p99", chart.Orange, func(l *result.Latency) time.Duration { return l.P99 })
	add("max", chart.Red, func(l *result.Latency) time.Duration { return l.Max })
	plot.Y = latencyAxis(plot.Series)
	return plot
}
