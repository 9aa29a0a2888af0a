package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// grpcurlFlags maps the flags that grpcurl's users type from habit to ours.
var grpcurlFlags = map[string]string{
	"plaintext":  "insecure",
	"servername": "cname",
	"max-time":   "timeout",
	"rpc-header": "header",
}

// explainFlagError adds to err the flag that was probably meant or, failing
// that, where the flags are listed.
func explainFlagError(cmd *cobra.Command, err error) error {
	unknown, ok := errors.AsType[*pflag.NotExistError](err)
	if ok {
		name := unknown.GetSpecifiedShortnames()
		if name == "" {
			name = unknown.GetSpecifiedName()
		}
		if suggestion := suggestFlag(cmd.Flags(), name); suggestion != "" {
			return fmt.Errorf("%w%s", err, suggestion)
		}
	}
	return fmt.Errorf("%w; see %q", err, cmd.CommandPath()+" --help")
}

func suggestFlag(flags *pflag.FlagSet, name string) string {
	if ours := grpcurlFlags[name]; flags.Lookup(ours) != nil {
		name = ours
	}
	var known []string
	flags.VisitAll(func(flag *pflag.Flag) { known = append(known, "--"+flag.Name) })
	return tree.Suggest("--"+name, known)
}

// checkDashes refuses a long flag with one dash, as Go's own tools spell them.
// The parser would take -insecure for the import path "nsecure", and go on.
func checkDashes(root *cobra.Command, args []string) error {
	// Cobra adds help and completion later, and reports an unknown command itself.
	cmd, _, _ := root.Find(args)
	for i := 0; i < len(args) && args[i] != "--"; i++ {
		name, dashed := strings.CutPrefix(args[i], "-")
		name, _, _ = strings.Cut(name, "=")
		if dashed && cmd.Flags().Lookup(name) != nil {
			return fmt.Errorf("-%[1]s needs two dashes: --%[1]s", name)
		}
		if awaitingValue(cmd.Flags(), args[i]) != nil {
			i++
		}
	}
	return nil
}

// atMostOne allows one argument, and gives the advice if there are more.
func atMostOne(advice string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) > 1 {
			return fmt.Errorf("too many arguments, %q; %s", args, advice)
		}
		return nil
	}
}

// atLeastOne gives the advice if there is no argument.
func atLeastOne(advice string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) == 0 {
			return errors.New("no arguments; " + advice)
		}
		return nil
	}
}
