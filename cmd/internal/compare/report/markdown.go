package report

import (
	"fmt"
	"strings"

	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/printable"
)

const howToRead = "Figures are medians over interleaved rounds. ± is the 95% confidence interval, or the whole range " +
	"below six rounds. The verdict is on the first figure of each row, against the reference."

var markdownEscapes = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`, "[", `\[`, "]", `\]`,
	"|", `\|`, "#", `\#`, "~", `\~`, "<", "&lt;", ">", "&gt;", "&", "&amp;")

func markdown(text string) string { return markdownEscapes.Replace(Printable(text)) }

// emphasize stands in for colour, which Markdown lacks.
func emphasize(p phrase) string {
	text := markdownEscapes.Replace(printable.OneLine(p.Text))
	if p.Tone == neutral {
		return text
	}
	return "**" + text + "**"
}

// Markdown returns the whole run, fit for a pull request.
func Markdown(run *result.Run) []byte {
	var out strings.Builder
	fmt.Fprintf(&out, "# %s\n\n%s\n%s\n%s\n", markdown(run.Suite), join(opening(run), emphasize), MarkdownMachine(run), howToRead)
	for _, text := range run.Notes {
		fmt.Fprintf(&out, "\n> %s\n", markdown(text))
	}
	scenarios := Measured(run)
	if len(scenarios) > 1 {
		fmt.Fprintf(&out, "\n## Summary\n\n%s\n%s", howToReadSummary, MarkdownSummary(run, scenarios))
	}
	for _, scenario := range scenarios {
		fmt.Fprintf(&out, "\n## %s\n%s%s", markdown(scenario.Name), MarkdownFigures(run, scenario), MarkdownWhy(run, scenario))
	}
	if sizes := MarkdownBinaries(run); sizes != "" {
		out.WriteString("\n## Binaries\n" + sizes)
	}
	return []byte(out.String())
}

// Each of the parts below starts with an empty line and ends with a line break.

// MarkdownMachine says where and when a run took place.
func MarkdownMachine(run *result.Run) string { return "\n" + markdown(describeMachine(run)) + "\n" }

// MarkdownSummary is one row for each scenario, with every contestant's headline figure.
func MarkdownSummary(run *result.Run, scenarios []*result.Scenario) string {
	return summaryTable(run, scenarios).markdown()
}

// MarkdownFigures is all the figures of one scenario, and the reasons to distrust any.
func MarkdownFigures(run *result.Run, scenario *result.Scenario) string {
	var out strings.Builder
	s := newSection(run, scenario, true)
	fmt.Fprintf(&out, "\n%s\n%s", markdown(s.Setup), s.Figures.markdown())
	for _, n := range s.Notes {
		fmt.Fprintf(&out, "\n**%s**: %s\n", markdown(n.Contestant), markdown(n.Text))
		if n.Output != "" {
			out.WriteString("\n")
		}
		for line := range strings.Lines(n.Output) {
			fmt.Fprintf(&out, "    %s\n", Printable(line))
		}
	}
	return out.String()
}

// MarkdownWhy is a scenario's time by layer, and the functions behind each gap.
func MarkdownWhy(run *result.Run, scenario *result.Scenario) string {
	var out strings.Builder
	out.WriteString(layers(scenario).markdown())
	for _, e := range explain(run, scenario) {
		fmt.Fprintf(&out, "\n%s:\n\n", markdown(e.Summary))
		for _, gap := range e.Gaps {
			fmt.Fprintf(&out, "- %s\n", markdown(gap))
		}
	}
	return out.String()
}

// MarkdownBinaries is the contestants' binary sizes.
func MarkdownBinaries(run *result.Run) string { return binaries(run).markdown() }

func (t table) markdown() string {
	rows := make([][]string, len(t.Rows))
	for i, row := range t.Rows {
		for _, cell := range row {
			rows[i] = append(rows[i], cell.Text)
		}
	}
	return MarkdownTable(t.Head, rows)
}

// MarkdownTable escapes its cells. It is empty if there are no rows.
func MarkdownTable(head []string, rows [][]string) string {
	if len(rows) == 0 {
		return ""
	}
	var out strings.Builder
	writeRow := func(row []string) {
		for _, cell := range row {
			fmt.Fprintf(&out, "| %s ", markdown(cell))
		}
		out.WriteString("|\n")
	}
	out.WriteString("\n")
	writeRow(head)
	fmt.Fprintf(&out, "|---|%s\n", strings.Repeat("--:|", len(head)-1))
	for _, row := range rows {
		writeRow(row)
	}
	return out.String()
}
