// Command godwit serves, calls, load-tests and compares gRPC servers.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/godwit/godwit/cmd/internal/onceflag"
)

// version is set by release builds with -ldflags "-X main.version=...".
var version string

func main() {
	// The first signal cancels the command's context so that it can finish
	// cleanly; restoring the default action lets a second one end the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	root := newRootCommand()
	root.SetIn(interruptibleStdin{ctx})
	err := execute(ctx, root, os.Args[1:])
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, errorLine(err))
		os.Exit(exitCode(err))
	}
}

func execute(ctx context.Context, root *cobra.Command, args []string) error {
	args, err := expandArguments(root, args)
	if err != nil {
		return err
	}
	if err := checkDashes(root, args); err != nil {
		return err
	}
	root.SetArgs(args)
	return root.ExecuteContext(ctx)
}

// errorLine names the program once, although the library's errors start with the same name.
func errorLine(err error) string { return "godwit: " + strings.TrimPrefix(err.Error(), "godwit: ") }

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "godwit",
		Short:         "Serve, call, load-test and compare gRPC servers",
		Version:       buildVersion(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetFlagErrorFunc(explainFlagError)
	root.AddCommand(
		newServeCommand(),
		newCallCommand(),
		newOpenAPICommand(),
		newLoadCommand(),
		newReportCommand(),
		newCompareCommand(),
		newCompareWorkerCommand(),
	)
	for _, cmd := range root.Commands() {
		onceflag.Guard(cmd.Flags())
	}
	return root
}

func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		return info.Main.Version
	}
	return "(devel)"
}
