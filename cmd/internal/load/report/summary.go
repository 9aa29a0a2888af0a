package report

import (
	"math"
	"strconv"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/printable"
)

const longestBar = 40

// writeSummary keeps ghz's lines in ghz's order, because scripts take the
// first match of "Total:" or "99 % in". What is new comes after those, or
// under other words.
func writeSummary(w *writer, r *result.Result) {
	text := result.FormatDuration
	w.printf("\nSummary:\n")
	if r.Name != "" {
		w.printf("  Name:\t\t%s\n", printable.Escape(r.Name))
	}
	w.printf("  Count:\t%d\n  Total:\t%s\n  Slowest:\t%s\n  Fastest:\t%s\n  Average:\t%s\n  Requests/sec:\t%.2f\n",
		r.Count, text(r.Total), text(r.Slowest), text(r.Fastest), text(r.Average), r.RPS)

	w.printf("\nResponse time histogram:\n")
	var markWidth, countWidth int
	for _, bar := range r.Histogram {
		markWidth = max(markWidth, len(milliseconds(bar.Mark)))
		countWidth = max(countWidth, len(strconv.FormatInt(bar.Count, 10)))
	}
	for i, share := range barShares(r.Histogram) {
		bar := r.Histogram[i]
		w.printf("  %-*s %-*s |%s\n", markWidth, milliseconds(bar.Mark), countWidth+2, "["+strconv.FormatInt(bar.Count, 10)+"]",
			strings.Repeat("∎", int(math.Round(share*longestBar))))
	}

	w.printf("\nLatency distribution:\n")
	for _, p := range r.LatencyDistribution {
		w.printf("  %d %% in %s \n", p.Percentage, text(p.Latency))
	}
	if l := r.Latency; l != nil {
		w.printf("  99.9 %% in %s \n  99.99 %% in %s \n", text(l.P999), text(l.P9999))
	}
	if l := r.DueLatency; l != nil {
		w.printf("\nLatency from when each call was due:\n  p50\t\t%s\n  p90\t\t%s\n  p99\t\t%s\n  p99.9\t\t%s\n  p99.99\t%s\n  max\t\t%s\n",
			text(l.P50), text(l.P90), text(l.P99), text(l.P999), text(l.P9999), text(l.Max))
	}
	if m := r.Messages; m != nil {
		w.printf("\nStream messages:\n  Sent:\t\t%d (%.2f/sec)\n  Received:\t%d (%.2f/sec)\n", m.Sent, m.SentPerSecond, m.Received, m.ReceivedPerSecond)
	}
	writeStreamTimes(w, r)
	writeParts(w, r)
	writeDistributions(w, r)
	writeStalls(w, r)
	writeExpectations(w, r)
	writeVerdicts(w, r)
	w.printf("\n")
}

func milliseconds(seconds float64) string { return strconv.FormatFloat(seconds*1000, 'f', 3, 64) }

// barShares returns each bar's length as a share of the longest.
func barShares(bars []result.Bar) []float64 {
	most := int64(1)
	for _, bar := range bars {
		most = max(most, bar.Count)
	}
	shares := make([]float64, len(bars))
	for i, bar := range bars {
		shares[i] = float64(max(bar.Count, 0)) / float64(most)
	}
	return shares
}

func writeDistributions(w *writer, r *result.Result) {
	if statuses := byCount(r.StatusCodeDistribution); len(statuses) > 0 {
		width := 0
		for _, s := range statuses {
			width = max(width, len(s.Text))
		}
		w.printf("\nStatus code distribution:\n")
		for _, s := range statuses {
			w.printf("  %-*s   %d responses\n", width+2, "["+printable.Escape(s.Text)+"]", s.Count)
		}
	}
	if failures := byCount(r.ErrorDistribution); len(failures) > 0 {
		width := len(strconv.FormatInt(failures[0].Count, 10))
		w.printf("\nError distribution:\n")
		for _, e := range failures {
			w.printf("  %-*s   %s\n", width+2, "["+strconv.FormatInt(e.Count, 10)+"]", printable.Escape(e.Text))
		}
	}
	if uncounted := uncounted(r); len(uncounted) > 0 {
		w.printf("\nNot counted above:\n")
		for _, u := range uncounted {
			w.printf("  %d %s\n", u.Count, u.Text)
		}
	}
}

func uncounted(r *result.Result) []tally {
	cutOff := "cut off by the stop"
	if r.CutOffLatency != nil {
		cutOff += ", after waiting up to " + result.FormatDuration(r.CutOffLatency.Max)
	}
	var list []tally
	for _, t := range []tally{{"made in the setup", r.Setup}, {"skipped", r.Skipped}, {cutOff, r.CutOff}, {"due but not sent before the stop", r.Unsent}} {
		if t.Count > 0 {
			list = append(list, t)
		}
	}
	return list
}

func writeVerdicts(w *writer, r *result.Result) {
	if s := r.Search; s != nil {
		w.printf("\nSearch:\n")
		for _, trial := range s.Trials {
			w.printf("  %8d/sec  p99 %-10s  %s\n", trial.Rate, result.FormatDuration(trial.P99), printable.Escape(trialOutcome(trial)))
		}
		w.printf("  Highest rate:\t%d/sec\n", s.MaxRate)
	}
	if len(r.Thresholds) > 0 {
		w.printf("\nThresholds:\n")
	}
	for _, v := range r.Thresholds {
		outcome := "FAIL"
		if v.Passed {
			outcome = "pass"
		}
		w.printf("  %s  %s (%s)\n", outcome, printable.Escape(v.Threshold), printable.Escape(v.Actual))
	}
}

func trialOutcome(t result.Trial) string {
	if t.Passed {
		return "kept"
	}
	return t.Reason
}
