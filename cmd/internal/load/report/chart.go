package report

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/result"
)

// The plot area within a chart's 960 by 280 view box.
const (
	plotLeft, plotRight = 76.0, 936.0
	plotTop, plotBottom = 12.0, 250.0
)

// chart is a line chart laid out for the template to draw as SVG.
type chart struct {
	ID, Title, Note string
	XTicks, YTicks  []tick
	Lines           []line
}

type tick struct {
	At    string
	Label string
}

type line struct {
	Name, Class, Path string
	Dots              []dot
}

type dot struct{ X, Y, Tip string }

// series is a line in the units of the data. A y of NaN leaves a gap.
type series struct {
	name, class string
	x, y        []float64
}

func (s *series) add(x, y float64) { s.x, s.y = append(s.x, x), append(s.y, y) }

// axis maps values to the range from 0 to 1.
type axis struct {
	ticks    []float64 // ascending; the first and last are the ends
	label    func(float64) string
	logScale bool
}

func (a axis) share(v float64) float64 {
	low, high := a.ticks[0], a.ticks[len(a.ticks)-1]
	if a.logScale {
		return math.Log(max(v, low)/low) / math.Log(high/low)
	}
	return (v - low) / (high - low)
}

// linearAxis runs from 0 in steps of 1, 2 or 5 times a power of ten.
func linearAxis(most float64, steps int, label func(float64) string) axis {
	if !(most > 0) || math.IsInf(most, 0) {
		most = 1
	}
	rough := most / float64(steps)
	step := math.Pow(10, math.Floor(math.Log10(rough)))
	for _, factor := range []float64{1, 2, 5, 10} {
		if step*factor >= rough {
			step *= factor
			break
		}
	}
	a := axis{ticks: []float64{0}, label: label}
	for i := 1.0; (i-1)*step < most; i++ {
		a.ticks = append(a.ticks, i*step)
	}
	return a
}

// latencyAxis is logarithmic when a linear one would flatten the typical calls.
func latencyAxis(all []series) axis {
	least, most := extent(all)
	label := func(v float64) string { return shortDuration(time.Duration(v)) }
	if !(most > 50*least) || least < 1 {
		return linearAxis(most, 5, label)
	}
	a := axis{label: label, logScale: true}
	for v := math.Pow(10, math.Floor(math.Log10(least))); v < 10*most; v *= 10 {
		a.ticks = append(a.ticks, v)
	}
	return a
}

func extent(all []series) (least, most float64) {
	least = math.Inf(1)
	for _, s := range all {
		for _, y := range s.y {
			if !math.IsNaN(y) {
				least, most = min(least, y), max(most, y)
			}
		}
	}
	return least, most
}

func shortNumber(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

func shortDuration(d time.Duration) string {
	switch {
	case d == 0:
		return "0"
	case d < time.Millisecond:
		return shortNumber(d.Seconds()*1e6) + " µs"
	case d < time.Second:
		return shortNumber(d.Seconds()*1e3) + " ms"
	}
	return shortNumber(d.Seconds()) + " s"
}

func (c chart) plot(x, y axis, all []series) chart {
	xAt := func(v float64) string { return fmt.Sprintf("%.1f", plotLeft+x.share(v)*(plotRight-plotLeft)) }
	yAt := func(v float64) string { return fmt.Sprintf("%.1f", plotBottom-y.share(v)*(plotBottom-plotTop)) }
	for _, v := range x.ticks {
		c.XTicks = append(c.XTicks, tick{xAt(v), x.label(v)})
	}
	for _, v := range y.ticks {
		c.YTicks = append(c.YTicks, tick{yAt(v), y.label(v)})
	}
	for _, s := range all {
		l := line{Name: s.name, Class: s.class}
		var path strings.Builder
		pen := "M"
		for i, v := range s.y {
			if math.IsNaN(v) {
				pen = "M"
				continue
			}
			d := dot{xAt(s.x[i]), yAt(v), fmt.Sprintf("%s at %s: %s", s.name, x.label(s.x[i]), y.label(v))}
			path.WriteString(pen + d.X + " " + d.Y)
			l.Dots, pen = append(l.Dots, d), "L"
		}
		l.Path = path.String()
		c.Lines = append(c.Lines, l)
	}
	return c
}

// distributionChart spreads the tail out: each step along x is one more nine.
func distributionChart(sent, due *result.Latency) chart {
	percentile := func(nines float64) float64 { return 100 * (1 - math.Pow(10, -nines)) }
	var all []series
	curve := func(name, class string, l *result.Latency) {
		if l == nil {
			return
		}
		s := series{name: name, class: class}
		for step := range 81 {
			nines := float64(step) / 20
			s.add(nines, float64(l.Percentile(percentile(nines))))
		}
		all = append(all, s)
	}
	curve("from sending", "a", sent)
	curve("from due time", "c", due)
	x := axis{ticks: []float64{0, math.Log10(2), 1, 2, 3, 4}, label: func(nines float64) string {
		return "p" + strconv.FormatFloat(math.Round(percentile(nines)*1000)/1000, 'f', -1, 64)
	}}
	return chart{ID: "distribution", Title: "Latency distribution"}.plot(x, latencyAxis(all), all)
}

func timelineCharts(t result.Timeline, total time.Duration, paced bool) []chart {
	rates := []series{{name: "calls", class: "a"}, {name: "errors", class: "d"}}
	latencies := []series{{name: "p50", class: "a"}, {name: "p90", class: "b"}, {name: "p99", class: "c"}, {name: "max", class: "d"}}
	var failed int64
	add := func(at, width time.Duration, p result.Point) {
		rates[0].add(at.Seconds(), float64(p.Count)/width.Seconds())
		rates[1].add(at.Seconds(), float64(p.Errors)/width.Seconds())
		for j := range latencies {
			y := math.NaN()
			if l := p.Latency; l != nil {
				y = float64([]time.Duration{l.P50, l.P90, l.P99, l.Max}[j])
			}
			latencies[j].add(at.Seconds(), y)
		}
	}
	// A sliver of an interval at the end has no meaningful rate or percentiles,
	// so it joins the one before.
	last := max(total.Round(t.Interval)-t.Interval, 0)
	joined := result.Timeline{Interval: t.Interval}
	for i, p := range t.Points {
		joined.Add(min(time.Duration(i)*t.Interval, last), p)
	}
	var end time.Duration
	for i, p := range joined.Points {
		start := time.Duration(i) * t.Interval
		if end = start + t.Interval; start == last {
			end = max(total, start+1)
		}
		if len(joined.Points) == 1 {
			add(0, end, p) // a lone dot would pass for an empty chart
		}
		add(end, end-start, p)
		failed += p.Errors
	}
	if failed == 0 {
		rates = rates[:1]
	}
	// A run that is stopped at 10 s ends just after; that earns no further tick.
	x := linearAxis(end.Seconds()*0.99, 10, func(v float64) string { return shortNumber(v) + " s" })
	_, mostCalls := extent(rates)
	note := "per " + shortDuration(t.Interval)
	latencyNote := note
	if paced {
		latencyNote += ", from when each call was due"
	}
	return []chart{
		chart{ID: "throughput", Title: "Throughput over time", Note: note}.
			plot(x, linearAxis(mostCalls, 5, func(v float64) string { return shortNumber(v) + "/s" }), rates),
		chart{ID: "percentiles", Title: "Percentiles over time", Note: latencyNote}.plot(x, latencyAxis(latencies), latencies),
	}
}
