package report

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/printable"
)

// gapsInTerminal keeps the terminal to the largest gaps; the files have them all.
const gapsInTerminal = 3

// A Terminal writes results as plain text.
type Terminal struct {
	// Color marks better and worse with escape sequences.
	Color bool
}

// Scenario returns one scenario's figures and explanations.
func (t Terminal) Scenario(run *result.Run, scenario *result.Scenario) string {
	s := newSection(run, scenario, false)
	var out strings.Builder
	fmt.Fprintf(&out, "\n%s (%s)\n", Printable(s.Title), Printable(s.Setup))
	t.writeColumns(&out, s.Figures)
	for _, n := range s.Notes {
		fmt.Fprintf(&out, "  ! %s: %s\n", Printable(n.Contestant), Printable(n.Text))
		for line := range strings.Lines(n.Output) {
			fmt.Fprintf(&out, "      %s\n", Printable(line))
		}
	}
	if len(s.Layers.Rows) > 0 {
		out.WriteString("\n")
		t.writeColumns(&out, s.Layers)
	}
	for _, e := range s.Why {
		fmt.Fprintf(&out, "  %s\n", Printable(e.Summary))
		for _, gap := range e.Gaps[:min(len(e.Gaps), gapsInTerminal)] {
			fmt.Fprintf(&out, "    %s\n", Printable(gap))
		}
	}
	return out.String()
}

// Closing returns the contestants' binary sizes, and the verdict on the whole run.
func (t Terminal) Closing(run *result.Run) string {
	var out strings.Builder
	if sizes := binaries(run); len(sizes.Rows) > 0 {
		out.WriteString("\n")
		t.writeColumns(&out, sizes)
	}
	fmt.Fprintf(&out, "\n%s\n", join(opening(run), t.write))
	return out.String()
}

func (t Terminal) write(p phrase) string {
	if t.Color {
		return p.Tone.paint(printable.OneLine(p.Text))
	}
	return printable.OneLine(p.Text)
}

func (t Terminal) writeColumns(out *strings.Builder, of table) {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range append([][]phrase{plainRow(of.Head...)}, of.Rows...) {
		for _, cell := range row {
			fmt.Fprint(columns, "\t", t.write(cell))
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush() // a strings.Builder does not fail
}

// Printable puts text on one line, without the control characters through
// which a server's output could drive the terminal.
func Printable(text string) string { return strings.TrimRight(printable.OneLine(text), " ") }
