// Package report renders a result in each of ghz's formats and saves it
// without risk to an earlier report.
package report

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/result"
)

// Write renders r in the named format, one of config.Formats.
func Write(out io.Writer, format string, r *result.Result) error {
	// The buffer keeps its first error, so the formats need not check each write.
	w := newWriter(out)
	var err error
	switch format {
	case "summary":
		writeSummary(w, r)
	case "csv":
		writeCSV(w, r)
	case "json", "pretty":
		encoder := json.NewEncoder(w)
		if format == "pretty" {
			encoder.SetIndent("", "  ")
		}
		err = encoder.Encode(r)
	case "html":
		err = writeHTML(w, r)
	case "influx-summary":
		writeInfluxSummary(w, r)
	case "influx-details":
		writeInfluxDetails(w, r)
	case "prometheus":
		err = writePrometheus(w, r)
	default:
		err = fmt.Errorf("unknown format %q", format)
	}
	return cmp.Or(err, w.Flush())
}

type writer struct{ *bufio.Writer }

func newWriter(out io.Writer) *writer { return &writer{bufio.NewWriterSize(out, 64<<10)} }

func (w *writer) printf(format string, args ...any) { _, _ = fmt.Fprintf(w, format, args...) }

// tally is one entry of a distribution.
type tally struct {
	Text  string
	Count int64
}

// byCount lists a distribution with its largest entries first.
func byCount(distribution map[string]int64) []tally {
	var list []tally
	for _, text := range slices.Sorted(maps.Keys(distribution)) {
		list = append(list, tally{text, distribution[text]})
	}
	slices.SortStableFunc(list, func(a, b tally) int { return cmp.Compare(b.Count, a.Count) })
	return list
}

// writeCSV adds columns to ghz's three only for a run that ghz could not make.
func writeCSV(w *writer, r *result.Result) {
	extended := len(r.Steps) > 0 || len(r.Expectations) > 0
	w.printf("\nduration (ms),status,error")
	if extended {
		w.printf(",scenario,step,unmet")
	}
	w.printf("\n")
	for _, d := range r.Details {
		w.printf("%.2f,%s,%s", d.Latency.Seconds()*1000, csvCell(d.Status), csvCell(d.Error))
		if extended {
			scenario, step, _ := strings.Cut(d.Step, "/")
			w.printf(",%s,%s,%t", csvCell(scenario), csvCell(step), d.Unmet)
		}
		w.printf("\n")
	}
}

func csvCell(text string) string {
	if text != "" && strings.ContainsAny(text[:1], "=+-@\t\r") {
		// A spreadsheet would otherwise run the cell as a formula.
		text = "'" + text
	}
	if strings.ContainsAny(text, ",\"\r\n ;\t") {
		return `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	return text
}

// optionValues returns the options by their JSON names, as plain text.
func optionValues(o *result.Options) (map[string]string, error) {
	encoded, err := json.Marshal(o)
	if err != nil {
		return nil, err
	}
	var members map[string]json.RawMessage
	if err := json.Unmarshal(encoded, &members); err != nil {
		return nil, err
	}
	values := map[string]string{}
	for name, raw := range members {
		text := string(raw)
		_ = json.Unmarshal(raw, &text) // anything but a string stays as it is
		values[name] = text
	}
	values["import-paths"] = strings.Join(o.ImportPaths, ",")
	maps.DeleteFunc(values, func(name, _ string) bool {
		return strings.HasPrefix(name, "load-") && !ramped(o.LoadSchedule) ||
			strings.HasPrefix(name, "concurrency-") && !ramped(o.ConcurrencySchedule)
	})
	return values, nil
}

func ramped(schedule string) bool { return schedule == "step" || schedule == "line" }
