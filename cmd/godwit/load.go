package main

import (
	"cmp"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/godwit/godwit/cmd/internal/load"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/report"
)

func newLoadCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "load [flags] HOST",
		Short: "Load-test a server, with ghz's flags, config files and reports",
		Long: `Load-test a server, with ghz's flags, config files and reports.

HOST is host:port, dns:///name:port, unix:path, or an http or https URL. Flags
override the config file, and --no-FLAG turns a boolean off. The exit code is 1
when the run could not be made, 2 when a threshold was missed or an expectation
failed, and otherwise 0, even if calls failed.

A config file may have feed, setup and scenarios in place of call, to log in and
then send a weighted mix of steps whose replies are checked.`,
		Example: `  godwit load --insecure --call godwit.echo.v1.Echo/Unary -d '{"text":"hi"}' -z 10s localhost:50051
  godwit load --config load.yaml --rps 5000 --threshold 'p99<5ms' -O html -o report.html
  godwit load --config load.yaml --expect 'size(reply.text) > 0'
  godwit load --config load.yaml --find-max-rate --threshold 'p99<5ms'`,
		Version: buildVersion(),
		Args:    atMostOne("give only the host, name the method with --call, and put JSON in quotes"),
	}
	flags := config.AddFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		c, warnings, err := flags.Resolve(cmp.Or(args...))
		printWarnings(cmd, warnings)
		if err != nil {
			return err
		}
		return runLoad(cmd, c)
	}
	return cmd
}

func runLoad(cmd *cobra.Command, c config.Config) error {
	toFile := reportStream(cmd, c.Output) == nil
	if toFile {
		if err := report.CheckWritable(c.Output); err != nil {
			return err
		}
	}
	test, err := load.Prepare(cmd.Context(), c, load.Env{Stdin: cmd.InOrStdin(), Stderr: cmd.ErrOrStderr()})
	if err != nil {
		return err
	}
	res, runErr := test.Run(cmd.Context())
	test.Close()
	if res == nil {
		return runErr
	}
	if err := deliverReport(cmd, c.Output, c.Format, res); err != nil {
		if toFile && report.Write(cmd.OutOrStdout(), c.Format, res) == nil {
			return fmt.Errorf("%w; the report went to standard output instead", err)
		}
		return err
	}
	return cmp.Or(runErr, missedThresholds(res))
}
