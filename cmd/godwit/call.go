package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/probe"
)

func newCallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call [flags] HOST [METHOD | list [SERVICE] | describe [SYMBOL] | skeleton METHOD | schema [SYMBOL]]",
		Short: "List and describe services, or make one call with JSON in and out",
		Long: `List and describe services, or make one call with JSON in and out.

The flags and config files are those of godwit load. HOST is a gRPC target or a
URL, which may have a path. It may be left out when the config file has it, or
to look at a --proto or --protoset. skeleton prints a request to fill in, and
schema the .proto files themselves.

The exit code is 1 when no call could be made and 2 when the call failed.`,
		Example: `  godwit call --insecure localhost:50051 list
  godwit call --insecure localhost:50051 describe godwit.echo.v1.Echo/Unary
  godwit call --insecure localhost:50051 godwit.echo.v1.Echo/Unary -d '{"text":"hi"}'
  godwit call -H 'authorization: Bearer abc' https://example.com/api skeleton shop.Catalog/Get
  godwit call --config load.yaml`,
	}
	flags := config.AddConnectionFlags(cmd.Flags())
	verbose := cmd.Flags().BoolP("verbose", "v", false, "show the reply's headers and trailers on standard error")
	var style payload.Style
	cmd.Flags().BoolVar(&style.Defaults, "emit-defaults", false, "also print the fields of a reply that are not set")
	cmd.Flags().BoolVar(&style.ProtoNames, "proto-names", false, "print fields as the .proto file names them, not in camelCase")
	var export probe.Export
	cmd.Flags().StringVar(&export.ProtoDir, "proto-out-dir", "", "with schema, write .proto files under this `directory`")
	cmd.Flags().StringVar(&export.Protoset, "protoset-out", "", "with schema, write a descriptor set to this `file`")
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
		p := probe.Probe{Config: c, Verbose: *verbose, Style: style, Stdin: cmd.InOrStdin(), Stdout: cmd.OutOrStdout(), Stderr: cmd.ErrOrStderr()}
		p.Config.Call = cmp.Or(verb, c.Call)
		if len(c.Setup)+len(c.Scenarios)+len(c.Expect) > 0 {
			printWarnings(cmd, []string{"setup, scenarios and expect are not used here; godwit load -n 1 -c 1 --debug FILE shows their calls"})
		}
		switch {
		case verb == "schema":
			return p.Schema(cmd.Context(), subject, export)
		case export != probe.Export{}:
			return errors.New("--proto-out-dir and --protoset-out go with schema")
		case verb == "skeleton" && cmp.Or(subject, c.Call) == "":
			return errors.New("skeleton needs a method or a message")
		case verb == "skeleton":
			return p.Skeleton(cmd.Context(), cmp.Or(subject, c.Call))
		case verb == "describe":
			return p.Describe(cmd.Context(), subject)
		case verb == "list" || p.Config.Call == "":
			return p.List(cmd.Context(), subject)
		case cmd.Flags().Changed("call") && p.Config.Call != c.Call:
			return fmt.Errorf("two methods are named, %s and %s; keep one", c.Call, verb)
		}
		err = p.Call(cmd.Context())
		if errors.As(err, new(*probe.StatusError)) {
			return &exitError{exitCheckFailed, err}
		}
		return err
	}
	return cmd
}

var endsInPort = regexp.MustCompile(`:\d+$`)

// splitCallArguments returns one of the commands, a method or "" as the verb.
func splitCallArguments(args []string) (host, verb, subject string, err error) {
	isCommand := func(arg string) bool {
		return slices.Contains([]string{"list", "describe", "skeleton", "schema"}, arg)
	}
	// pkg.Service/Method looks like a host with a path, but nothing follows it.
	isMethod := func(arg string) bool {
		followed := len(args) > 1 && !strings.ContainsAny(args[1], "{[")
		return strings.Contains(arg, "/") && !strings.Contains(arg, ":") && !followed
	}
	// No method, command or symbol ends in a port.
	if len(args) == 2 && !endsInPort.MatchString(args[0]) && endsInPort.MatchString(args[1]) {
		return "", "", "", fmt.Errorf("the host goes first: %s %s", args[1], args[0])
	}
	if len(args) > 0 && !isCommand(args[0]) && !isMethod(args[0]) {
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
