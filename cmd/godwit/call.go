package main

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/probe"
)

func newCallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call [flags] HOST [METHOD | list [SERVICE] | describe [SYMBOL]]",
		Short: "List and describe services, or make one call with JSON in and out",
		Long: `List and describe services, or make one call with JSON in and out.

The flags and config files are those of godwit load. HOST may be left out when
the config file has it, or to list and describe a --proto or --protoset. The
exit code is 1 when no call could be made and 2 when the call failed.`,
		Example: `  godwit call --insecure localhost:50051 list
  godwit call --insecure localhost:50051 describe godwit.echo.v1.Echo/Unary
  godwit call --insecure localhost:50051 godwit.echo.v1.Echo/Unary -d '{"text":"hi"}'
  godwit call --config load.yaml`,
	}
	flags := config.AddConnectionFlags(cmd.Flags())
	verbose := cmd.Flags().BoolP("verbose", "v", false, "show the reply's headers and trailers on standard error")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		host, verb, subject, err := splitCallArguments(args)
		if err != nil {
			return err
		}
		c, warnings, err := flags.Resolve(host)
		printWarnings(cmd, warnings)
		if err != nil {
			return err
		}
		c.Connections = 1
		p := probe.Probe{Config: c, Verbose: *verbose, Stdin: cmd.InOrStdin(), Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
		p.Config.Call = cmp.Or(verb, c.Call)
		switch {
		case verb == "describe":
			return p.Describe(cmd.Context(), subject)
		case verb == "list" || p.Config.Call == "":
			return p.List(cmd.Context(), subject)
		}
		err = p.Call(cmd.Context())
		if errors.As(err, new(*probe.StatusError)) {
			return &exitError{exitCheckFailed, err}
		}
		return err
	}
	return cmd
}

// splitCallArguments returns list, describe, a method or "" as the verb.
func splitCallArguments(args []string) (host, verb, subject string, err error) {
	isCommand := func(arg string) bool { return arg == "list" || arg == "describe" }
	// A target has a slash only after a scheme, so pkg.Service/Method is no host.
	if len(args) > 0 && !isCommand(args[0]) && (strings.Contains(args[0], ":") || !strings.Contains(args[0], "/")) {
		host, args = args[0], args[1:]
	}
	if len(args) > 0 {
		verb, args = args[0], args[1:]
	}
	if len(args) > 0 && isCommand(verb) {
		subject, args = args[0], args[1:]
	}
	if len(args) > 0 {
		err = fmt.Errorf("unexpected argument %q; request data goes after -d", args[0])
	}
	return host, verb, subject, err
}
