package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/godwit/godwit/cmd/internal/compare"
	"github.com/godwit/godwit/cmd/internal/compare/report"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/compare/suite"
)

type compareFlags struct {
	options        compare.Options
	timing         suite.Timing
	tolerance      float64 // per cent
	baseline       string
	relative, list bool
	failIfWorse    bool
}

func newCompareCommand() *cobra.Command {
	var f compareFlags
	cmd := &cobra.Command{
		Use:   "compare [SUITE.yaml]",
		Short: "Say which server is faster, by how much, and why",
		Long: `Compare starts each server of a suite, loads it in interleaved rounds on cores of
its own, profiles it, and writes HTML, Markdown and JSON reports.

With no suite it compares grpc-go, grpc-go's ServeHTTP and Godwit, which are
built in. It exits with 1 if a contestant fails, and with 2 if a check that
--fail-if-worse or --baseline asks for finds a contestant worse.`,
		Example: `  godwit compare
  godwit compare suite.yaml --scenario 'complex*' --rounds 10
  godwit compare suite.yaml --fail-if-worse
  godwit compare suite.yaml --baseline main/results.json`,
		Args: atMostOne("give one suite, which names all the servers"),
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.StringVarP(&f.options.Output, "output", "o", "", "`directory` for results, profiles and reports (default compare-SUITE)")
	flags.BoolVar(&f.options.Resume, "resume", false, "keep the rounds already in the output directory and run the rest")
	flags.BoolVar(&f.options.SkipBuild, "no-build", false, "skip the contestants' build commands")
	flags.StringArrayVarP(&f.options.Selection.Scenarios, "scenario", "s", nil, "run only scenarios that match this `pattern`; may be repeated")
	flags.StringArrayVarP(&f.options.Selection.Contestants, "contestant", "c", nil, "run only contestants that match this `pattern`; may be repeated")
	flags.BoolVar(&f.list, "list", false, "check the suite, list what would run, and stop")
	flags.IntVar(&f.timing.Rounds, "rounds", 0, "`number` of rounds, in place of the suite's")
	flags.DurationVar(&f.timing.Warmup, "warmup", 0, "`time` of each round's warm-up, in place of the suite's")
	flags.DurationVar(&f.timing.Duration, "duration", 0, "`time` measured in each round, in place of the suite's")
	flags.DurationVar(&f.timing.Profile, "profile", 0, "`time` of the profiling round, in place of the suite's; 0 skips it")
	flags.Float64Var(&f.tolerance, "tolerance", 5, "`percentage` within which results count as no different")
	flags.BoolVar(&f.failIfWorse, "fail-if-worse", false, "exit with 2 if a contestant is significantly worse than its scenario's first")
	flags.StringVar(&f.baseline, "baseline", "", "results `file` of an earlier run; exit with 2 if this one is significantly worse")
	flags.BoolVar(&f.relative, "relative", false, "with --baseline, judge ratios to each scenario's first contestant, not absolute figures")
	return cmd
}

func (f *compareFlags) run(cmd *cobra.Command, args []string) error {
	s, err := f.readSuite(cmd.Flags(), args)
	if err != nil {
		return err
	}
	out := cmd.OutOrStdout()
	if f.list {
		return listSuite(out, s, f.options.Selection)
	}
	if f.failIfWorse {
		if err := checkJudgeable(s, f.options.Selection); err != nil {
			return fmt.Errorf("--fail-if-worse: %w", err)
		}
	}
	var baseline *result.Run
	if f.baseline != "" {
		// It is read first because it may be the file that this run replaces.
		baseline, err = result.Load(f.baseline)
		if err != nil {
			return fmt.Errorf("--baseline: %w", err)
		}
	}
	options := f.options
	options.Executable, err = os.Executable()
	if err != nil {
		return err
	}
	if options.Output == "" {
		options.Output = "compare-" + filepath.Base(s.Name)
	}
	options.Generator = []string{options.Executable, compareWorkerName, "load"}
	options.Tolerance, options.Version = f.tolerance/100, buildVersion()
	options.Tables, options.Progress = out, compareProgress(cmd.ErrOrStderr())
	options.Terminal.Color = terminalOf(out) != nil && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"

	// Servers lead process groups of their own, so a closed terminal does not reach them.
	ctx := cmd.Context()
	if !signal.Ignored(syscall.SIGHUP) {
		var stop context.CancelFunc
		ctx, stop = signal.NotifyContext(ctx, syscall.SIGHUP)
		defer stop()
	}
	run, err := compare.Run(ctx, s, options)
	if run != nil {
		fmt.Fprintf(out, "\nReport: %s\n", filepath.Join(options.Output, compare.HTMLFile))
	}
	if errors.Is(err, context.Canceled) {
		return errors.New("interrupted; the finished rounds are saved, and --resume goes on from them")
	}
	if err != nil {
		return err
	}
	if baseline != nil {
		if err := f.judge(out, run, baseline); err != nil {
			return err
		}
	}
	if err := compare.Faults(s, options.Selection, run); err != nil || !f.failIfWorse {
		return err
	}
	return judgeLosses(out, run)
}

// readSuite also checks the flags and lets them override the suite.
func (f *compareFlags) readSuite(flags *pflag.FlagSet, args []string) (s *suite.Suite, err error) {
	switch {
	case flags.Changed("rounds") && (f.timing.Rounds < 1 || f.timing.Rounds > suite.MaxRounds):
		return nil, fmt.Errorf("--rounds must be from 1 to %d", suite.MaxRounds)
	case flags.Changed("duration") && f.timing.Duration < suite.MinDuration:
		return nil, fmt.Errorf("--duration must be at least %v", suite.MinDuration)
	case f.timing.Warmup < 0 || f.timing.Profile < 0 || !(f.tolerance >= 0 && f.tolerance <= 1000):
		return nil, errors.New("--warmup and --profile cannot be negative, and --tolerance is from 0 to 1000")
	case f.relative && f.baseline == "":
		return nil, errors.New("--relative needs --baseline")
	case len(args) == 0:
		s, err = suite.Parse("builtin.yaml", builtinSuite)
	default:
		s, err = suite.Read(args[0])
	}
	if err != nil {
		return nil, err
	}
	for _, scenario := range s.Scenarios {
		timing := &scenario.Timing
		if flags.Changed("rounds") {
			timing.Rounds = f.timing.Rounds
		}
		if flags.Changed("warmup") {
			timing.Warmup = f.timing.Warmup
		}
		if flags.Changed("duration") {
			timing.Duration = f.timing.Duration
		}
		if flags.Changed("profile") {
			timing.Profile = f.timing.Profile
		}
	}
	return s, nil
}

func listSuite(out io.Writer, s *suite.Suite, selection suite.Selection) error {
	for _, scenario := range s.Scenarios {
		var names []string
		for _, entry := range selection.Entries(scenario) {
			names = append(names, entry.Contestant.Name)
		}
		if names != nil {
			fmt.Fprintln(out, report.Printable(scenario.Name+": "+strings.Join(names, "; ")))
		}
	}
	return selection.Check(s)
}

// terminalOf returns w if it is a terminal, and otherwise nil.
func terminalOf(w io.Writer) *os.File {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return nil
	}
	return file
}

// compareProgress keeps one line up to date on a terminal, and is silent elsewhere.
func compareProgress(w io.Writer) func(string) {
	file := terminalOf(w)
	if file == nil {
		return func(string) {}
	}
	return func(step string) {
		width, _, err := term.GetSize(int(file.Fd()))
		if err != nil || width == 0 {
			width = 80
		}
		fmt.Fprintf(w, "\r\x1b[K%.*s", width-1, report.Printable(step))
	}
}
