package report

import (
	"fmt"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// gapsInTerminal keeps the terminal to the largest gaps; the files have them all.
const gapsInTerminal = 3

// Text returns one scenario as a terminal shows it.
func Text(run *result.Run, scenario *result.Scenario) string {
	s := newSection(run, scenario, false)
	var out strings.Builder
	fmt.Fprintf(&out, "\n%s (%s)\n", Printable(s.Title), Printable(s.Setup))
	writeColumns(&out, s.Figures)
	for _, n := range s.Notes {
		fmt.Fprintf(&out, "  ! %s: %s\n", Printable(n.Contestant), Printable(n.Text))
		for line := range strings.Lines(n.Output) {
			fmt.Fprintf(&out, "      %s\n", Printable(line))
		}
	}
	if len(s.Layers.Rows) > 0 {
		out.WriteString("\n")
		writeColumns(&out, s.Layers)
	}
	for _, e := range s.Why {
		fmt.Fprintf(&out, "  %s\n", Printable(e.Summary))
		for _, gap := range e.Gaps[:min(len(e.Gaps), gapsInTerminal)] {
			fmt.Fprintf(&out, "    %s\n", Printable(gap))
		}
	}
	return out.String()
}

// Binaries returns the contestants' binary sizes as a terminal shows them.
func Binaries(run *result.Run) string {
	var out strings.Builder
	if t := binaries(run); len(t.Rows) > 0 {
		out.WriteString("\n")
		writeColumns(&out, t)
	}
	return out.String()
}

func writeColumns(out *strings.Builder, t table) {
	columns := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	for _, row := range append([][]string{t.Head}, t.Rows...) {
		for _, cell := range row {
			fmt.Fprint(columns, "\t", Printable(cell))
		}
		fmt.Fprintln(columns)
	}
	_ = columns.Flush() // a strings.Builder does not fail
}

// Printable puts text on one line, without the control characters through
// which a server's output could drive the terminal.
func Printable(text string) string {
	return strings.TrimRight(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text), " ")
}
