package report

import (
	"cmp"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/printable"
)

// writeParts lists each scenario with its steps beneath it.
func writeParts(w *writer, r *result.Result) {
	if len(r.Scenarios) == 0 {
		return
	}
	heading := "Scenarios and steps"
	if r.DueLatency != nil {
		heading += ", timed from when each was due"
	}
	w.printf("\n%s:\n", heading)
	table := newTable(w)
	table.printf("  name\tcount\tper sec\terrors\tunmet\tcut off\tp50\tp90\tp99\tmax\n")
	row := func(name string, p *result.Part) {
		table.printf("  %s\t%d\t%.2f\t%d\t%d\t%d\t%s\n", printable.Escape(name), p.Count, p.RPS, p.Errors, p.Unmet, p.CutOff,
			percentileCells(cmp.Or(p.DueLatency, p.Latency)))
	}
	for _, scenario := range r.Scenarios {
		row(scenario.Name, &scenario)
		for _, step := range r.Steps {
			if name, ok := strings.CutPrefix(step.Name, scenario.Name+"/"); ok {
				row("  "+name, &step)
			}
		}
	}
	table.flush()
}

// writeStreamTimes lists the waits for messages, of all streams and of each step.
func writeStreamTimes(w *writer, r *result.Result) {
	if r.Messages == nil || r.Messages.First == nil {
		return
	}
	w.printf("\nWaits for stream messages:\n")
	table := newTable(w)
	table.printf("  wait\tcount\tp50\tp90\tp99\tmax\n")
	row := func(part, wait string, l *result.Latency) {
		if l != nil {
			table.printf("  %s\t%d\t%s\n", strings.TrimSpace(printable.Escape(part)+" "+wait), l.Count, percentileCells(l))
		}
	}
	for _, p := range slices.Concat([]result.Part{r.Whole()}, r.Steps) {
		if p.Messages != nil {
			row(p.Name, "to the first", p.Messages.First)
			row(p.Name, "between two", p.Messages.Gap)
		}
	}
	table.flush()
}

func percentileCells(l *result.Latency) string {
	if l == nil {
		return "-\t-\t-\t-"
	}
	var cells []string
	for _, d := range []time.Duration{l.P50, l.P90, l.P99, l.Max} {
		cells = append(cells, result.FormatDuration(d))
	}
	return strings.Join(cells, "\t")
}

func writeExpectations(w *writer, r *result.Result) {
	if r.Unmet > 0 {
		w.printf("\nFailed expectations:\n")
	}
	for _, e := range r.Expectations {
		if e.Unmet == 0 {
			continue
		}
		label := e.Expression
		if e.Save != "" {
			label = "save " + e.Save + ": " + label
		}
		if e.Step != "" {
			label = e.Step + ": " + label
		}
		w.printf("  [%d of %d]   %s\n", e.Unmet, e.Checked, printable.Escape(label))
		for _, example := range slices.Compact(slices.Clone(e.Examples)) {
			w.printf("    %s; status %s; request %s; reply %s\n", printable.Escape(example.Reason), printable.Escape(example.Status),
				printable.Escape(cmp.Or(example.Request, "none")), printable.Escape(cmp.Or(example.Reply, "none")))
		}
	}
}

func writeStalls(w *writer, r *result.Result) {
	if len(r.Stalls) > 0 {
		w.printf("\nStalls, in which calls waited and no reply came:\n")
	}
	for _, stall := range r.Stalls {
		w.printf("  %s, from %.2f s on\n", result.FormatDuration(stall.Length), stall.At.Seconds())
	}
}

// table lines up the cells between tabs.
type table struct {
	*writer
	cells *tabwriter.Writer
}

func newTable(w *writer) table {
	cells := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	return table{newWriter(cells), cells}
}

// flush leaves any error with the writer beneath, which keeps its first.
func (t table) flush() {
	_ = t.Flush()
	_ = t.cells.Flush()
}

// kindOf names the series of a scenario or a step.
func kindOf(p *result.Part) string {
	if p.Call == "" {
		return "scenario"
	}
	return "step"
}

// reading is one number of a step or a scenario in the formats for time series.
type reading struct {
	name  string
	value float64
}

// readingsOf returns durations in nanoseconds, as ghz's series have them.
func readingsOf(p *result.Part) []reading {
	readings := []reading{{"count", float64(p.Count)}, {"rps", p.RPS}, {"errors", float64(p.Errors)}, {"unmet", float64(p.Unmet)}, {"cut_off", float64(p.CutOff)}}
	return slices.Concat(readings, latencyReadings("", p.Latency), latencyReadings("due_", p.DueLatency), streamReadings(p.Messages))
}

func streamReadings(m *result.Messages) []reading {
	if m == nil {
		return nil
	}
	return slices.Concat(latencyReadings("first_", m.First), latencyReadings("gap_", m.Gap))
}

func latencyReadings(prefix string, l *result.Latency) []reading {
	if l == nil {
		return nil
	}
	return []reading{
		{prefix + "average", float64(l.Mean)}, {prefix + "fastest", float64(l.Min)}, {prefix + "slowest", float64(l.Max)},
		{prefix + "median", float64(l.P50)}, {prefix + "p95", float64(l.Percentile(95))}, {prefix + "p99", float64(l.P99)},
	}
}

// runReadings returns those readings of the whole run that ghz does not have.
func runReadings(r *result.Result) []reading {
	readings := streamReadings(r.Messages)
	if len(r.Expectations) > 0 {
		readings = append(readings, reading{"unmet", float64(r.Unmet)})
	}
	if len(r.Stalls) > 0 {
		var stalled time.Duration
		for _, stall := range r.Stalls {
			stalled += stall.Length
		}
		readings = append(readings, reading{"stalled", float64(stalled)})
	}
	return readings
}
