package main

import (
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/report"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/textfile"
	"github.com/godwit/godwit/cmd/internal/load/threshold"
	"github.com/godwit/godwit/cmd/internal/printable"
)

func newReportCommand() *cobra.Command {
	var output, format string
	var conditions []string
	cmd := &cobra.Command{
		Use:   "report [flags] FILE...",
		Short: "Render saved load results, and merge those of several machines",
		Long: `Render a JSON result of godwit load or ghz in another format.

Several results of godwit load are merged into one, exactly, by adding their
histograms. A FILE may hold several results, and - is standard input.`,
		Example: `  godwit report -O html -o report.html result.json
  godwit report --threshold 'p99<5ms' results/*.json`,
		Args: atLeastOne("name a JSON result of godwit load or ghz, or - for standard input"),
		RunE: func(cmd *cobra.Command, files []string) error {
			if !slices.Contains(config.Formats, format) {
				return fmt.Errorf("format %q is not one of %s", format, strings.Join(config.Formats, ", "))
			}
			thresholds, err := threshold.Parse(conditions)
			if err != nil {
				return err
			}
			res, err := readResults(cmd, files, thresholds)
			if err != nil {
				return err
			}
			if len(thresholds) == 0 {
				return deliverAsSaved(cmd, output, format, res)
			}
			if err := thresholds.Check(res); err != nil {
				return err
			}
			res.Thresholds = thresholds.Judge(res)
			if err := deliverReport(cmd, output, format, res); err != nil {
				return err
			}
			return missedThresholds(res)
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "", "report `file`, instead of standard output")
	cmd.Flags().StringVarP(&format, "format", "O", "summary", "report `format`: "+strings.Join(config.Formats, ", "))
	cmd.Flags().StringArrayVar(&conditions, "threshold", nil, "`condition` such as 'p99<5ms'; a miss exits with 2; may be repeated")
	return cmd
}

// deliverAsSaved renders a result with the verdicts that it holds. Only failed
// expectations fail the command, so that a run that missed a limit can be rendered.
func deliverAsSaved(cmd *cobra.Command, path, format string, res *result.Result) error {
	if err := deliverReport(cmd, path, format, res); err != nil {
		return err
	}
	if threshold.MissedExpectations(res.Thresholds) {
		return missedThresholds(res)
	}
	if failures := threshold.Failures(res.Thresholds); failures != "" {
		printWarnings(cmd, []string{"the run missed " + failures + "; give --threshold to exit with 2"})
	}
	return nil
}

func readResults(cmd *cobra.Command, files []string, thresholds threshold.Set) (*result.Result, error) {
	var names []string
	var runs []*result.Result
	for _, name := range files {
		var raw []byte
		var err error
		if name == "-" {
			name = "stdin"
			raw, err = textfile.ReadAll(name, cmd.InOrStdin())
		} else {
			raw, err = textfile.ReadBytes(name)
		}
		if err != nil {
			return nil, err
		}
		found, err := result.ParseAll(name, raw)
		if err != nil {
			return nil, err
		}
		for i := range found {
			if len(found) == 1 {
				names = append(names, name)
			} else {
				names = append(names, fmt.Sprintf("%s (result %d)", name, i+1))
			}
		}
		runs = append(runs, found...)
	}
	for _, r := range runs {
		waitsUnknown := r.CutOff > 0 && r.CutOffLatency == nil && r.DueLatency == nil && r.Search == nil
		if waitsUnknown && thresholds.LimitsLatency() {
			r.Warnings = append(r.Warnings, fmt.Sprintf("the result does not say how long its %d cut-off calls had waited, so the thresholds miss a stall at the end of the run", r.CutOff))
		}
	}
	if len(runs) == 1 {
		return runs[0], nil
	}
	return result.Merge(names, runs)
}

// deliverReport writes the report to the file at path or, without one, to
// standard output, and then its warnings to standard error.
func deliverReport(cmd *cobra.Command, path, format string, res *result.Result) error {
	defer printWarnings(cmd, res.Warnings)
	if listed := int64(len(res.Details)); listed < res.Count && (format == "csv" || format == "influx-details") {
		defer printWarnings(cmd, []string{fmt.Sprintf("the report lists %d of %d calls; see --max-details of godwit load", listed, res.Count)})
	}
	if stream := reportStream(cmd, path); stream != nil {
		return report.Write(stream, format, res)
	}
	defer printWarnings(cmd, misnamedReport(path, format))
	return report.Save(path, format, res)
}

// misnamedReport warns of a summary in a file whose name promises another
// format. As in ghz, the name does not choose the format.
func misnamedReport(path, format string) (warnings []string) {
	promised := strings.TrimPrefix(strings.ToLower(filepath.Ext(path)), ".")
	if format != "summary" || !slices.Contains([]string{"html", "json", "csv"}, promised) {
		return nil
	}
	return []string{fmt.Sprintf("%s gets the summary as plain text; add -O %s for the format that its name suggests", path, promised)}
}

// reportStream returns the stream that path stands for, or nil for a file.
// Opened by name, a stream that is redirected to a log would replace that log.
func reportStream(cmd *cobra.Command, path string) io.Writer {
	switch path {
	case "", "/dev/stdout":
		return cmd.OutOrStdout()
	case "/dev/stderr":
		return cmd.ErrOrStderr()
	}
	return nil
}

func printWarnings(cmd *cobra.Command, warnings []string) {
	for _, warning := range warnings {
		cmd.PrintErrln("warning:", printable.Escape(warning))
	}
}

func missedThresholds(res *result.Result) error {
	if failures := threshold.Failures(res.Thresholds); failures != "" {
		return &exitError{exitCheckFailed, errors.New("missed " + failures)}
	}
	if res.Search != nil && res.Search.MaxRate == 0 {
		return &exitError{exitCheckFailed, errors.New("no rate kept the thresholds")}
	}
	return nil
}
