package report

import (
	"cmp"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/result"
)

// A partRow is a scenario, or one of its steps, in the page's table of steps.
type partRow struct {
	*result.Part
	Label  string
	IsStep bool
	Times  []string
}

// partRows puts each scenario above its steps.
func partRows(r *result.Result) []partRow {
	var rows []partRow
	steps := r.Steps
	for i := range r.Scenarios {
		scenario := &r.Scenarios[i]
		rows = append(rows, partRow{Part: scenario, Label: scenario.Name, Times: timeCells(scenario.Latency, scenario.Waited())})
		for len(steps) > 0 && strings.HasPrefix(steps[0].Name, scenario.Name+"/") {
			step := &steps[0]
			label := strings.TrimPrefix(step.Name, scenario.Name+"/")
			rows = append(rows, partRow{Part: step, Label: label, IsStep: true, Times: timeCells(step.Latency, step.Waited())})
			steps = steps[1:]
		}
	}
	return rows
}

// timeCells returns p50, p90, p99 and the maximum. Each is the highest among
// the distributions, any of which may be nil.
func timeCells(distributions ...*result.Latency) []string {
	cells := []string{"–", "–", "–", "–"}
	var highest [4]time.Duration
	for _, l := range distributions {
		if l == nil {
			continue
		}
		for i, d := range []time.Duration{l.P50, l.P90, l.P99, l.Max} {
			highest[i] = max(highest[i], d)
			cells[i] = shortDuration(highest[i])
		}
	}
	return cells
}

// A streamRow is one timing of the messages of a stream.
type streamRow struct {
	Step, Timing string
	Times        []string
}

func streamRows(r *result.Result) []streamRow {
	parts := r.Steps
	if parts == nil {
		parts = []result.Part{r.Whole()}
	}
	var rows []streamRow
	for _, part := range parts {
		if part.Messages == nil {
			continue
		}
		name := cmp.Or(part.Name, part.Call)
		if first := part.Messages.First; first != nil {
			rows = append(rows, streamRow{name, "to the first message", timeCells(first)})
		}
		if gap := part.Messages.Gap; gap != nil {
			rows = append(rows, streamRow{name, "between messages", timeCells(gap)})
		}
	}
	return rows
}
