package result

import (
	"fmt"
	"time"
)

var percentages = []int{10, 25, 50, 75, 90, 95, 99}

// Summarize fills in every field that follows from the counts, Total and
// Latency: the rates, and ghz's latency fields.
func (r *Result) Summarize() {
	if seconds := r.Total.Seconds(); seconds > 0 {
		r.RPS = float64(r.Count) / seconds
		r.Messages.setRates(seconds)
		for _, parts := range [][]Part{r.Scenarios, r.Steps} {
			for i := range parts {
				parts[i].RPS = float64(parts[i].Count) / seconds
				parts[i].Messages.setRates(seconds)
			}
		}
	}
	if calls := r.Calls(); calls > 0 {
		r.Generator.CPUPerCall = r.Generator.CPU / time.Duration(calls)
	}
	l := r.Latency
	if l == nil {
		return
	}
	// A reader who recomputes the figures from complete details must get the
	// same ones, so the histogram's rounding is used only when it has to be.
	if int64(len(r.Details)) == r.Count {
		if exact := r.DetailLatency(); exact != nil {
			l.P50, l.P90, l.P99, l.P999, l.P9999 = exact.P50, exact.P90, exact.P99, exact.P999, exact.P9999
			l = exact
		}
	}
	r.Average, r.Fastest, r.Slowest = l.Mean, l.Min, l.Max
	r.LatencyDistribution = make([]Percentile, len(percentages))
	for i, p := range percentages {
		r.LatencyDistribution[i] = Percentile{p, l.Percentile(float64(p))}
	}
	r.Histogram = l.bars()
}

// DetailLatency returns the exact distribution of the calls in Details that
// count towards latency, or nil when there are none.
func (r *Result) DetailLatency() *Latency {
	var l Latency
	buckets := make([]bucket, 0, len(r.Details))
	for _, d := range r.Details {
		if d.Error == "" || r.Options.CountErrors {
			buckets = append(buckets, bucket{d.Latency, 1})
			l.Sum += float64(d.Latency)
		}
	}
	if len(buckets) == 0 {
		return nil
	}
	buckets = compact(buckets)
	l.Histogram = Histogram{digits: RunDigits, buckets: buckets}
	l.Min, l.Max = buckets[0].upper, buckets[len(buckets)-1].upper
	l.derive()
	return &l
}

// bars spreads eleven inclusive upper bounds evenly from Min to Max.
func (l *Latency) bars() []Bar {
	const last = 10
	bound := func(i int) time.Duration { return l.Min + (l.Max-l.Min)*time.Duration(i)/last }
	bars := make([]Bar, last+1)
	at := 0
	for i, b := range l.Histogram.buckets {
		if i == 0 && b.upper > l.Min {
			// The bucket rounds up, but one of its calls is known to be the fastest.
			bars[0].Count++
			b.count--
		}
		for at < last && min(b.upper, l.Max) > bound(at) {
			at++
		}
		bars[at].Count += b.count
	}
	for i := range bars {
		bars[i].Mark = bound(i).Seconds()
		bars[i].Frequency = float64(bars[i].Count) / float64(max(l.Count, 1))
	}
	return bars
}

// Percentile returns the time from sending at percentile p, as the report
// shows it. It reports false when no call counts towards latency, or when a
// ghz result has neither that figure nor the details to work it out.
func (r *Result) Percentile(p float64) (time.Duration, bool) {
	for _, listed := range r.LatencyDistribution {
		if float64(listed.Percentage) == p {
			return listed.Latency, true
		}
	}
	l := r.Latency
	if l == nil {
		l = r.DetailLatency()
	}
	switch {
	case l == nil:
		return 0, false
	case p == 99.9:
		return l.P999, true
	case p == 99.99:
		return l.P9999, true
	}
	return l.Percentile(p), true
}

// FormatDuration spells d as ghz does; scripts scrape these units.
func FormatDuration(d time.Duration) string {
	switch {
	case d < 10*time.Microsecond:
		return fmt.Sprintf("%d ns", d.Nanoseconds())
	case d < time.Second:
		return fmt.Sprintf("%.2f ms", d.Seconds()*1000)
	}
	return fmt.Sprintf("%.2f s", d.Seconds())
}
