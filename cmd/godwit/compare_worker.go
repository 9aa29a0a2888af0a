package main

import (
	"context"
	_ "embed" // for the built-in suite
	"fmt"
	"net"
	"net/http"

	"github.com/spf13/cobra"
	"google.golang.org/grpc"
	"google.golang.org/grpc/reflection"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/compare"
	"github.com/godwit/godwit/internal/demo"
)

const compareWorkerName = "compare-worker"

//go:embed compare_builtin.yaml
var builtinSuite string

// newCompareWorkerCommand holds the processes that compare starts from its own
// executable: the generator, and the built-in suite's servers.
func newCompareWorkerCommand() *cobra.Command {
	cmd := &cobra.Command{Use: compareWorkerName, Hidden: true}
	cmd.AddCommand(&cobra.Command{
		Use:  "load CONFIG",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return compare.Generate(cmd.Context(), args[0], cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}, &cobra.Command{
		Use:  "serve grpc-go|servehttp|godwit ADDRESS PPROF",
		Args: cobra.ExactArgs(3),
		RunE: func(cmd *cobra.Command, args []string) error {
			return serveContestant(cmd.Context(), args[0], args[1], args[2])
		},
	})
	return cmd
}

func serveContestant(ctx context.Context, stack, address, pprofAddress string) error {
	var server reflection.GRPCServer
	var serve func(net.Listener) error
	switch stack {
	case "godwit":
		s := godwit.NewServer()
		server, serve = s, s.Serve
	case "grpc-go":
		s := grpc.NewServer()
		server, serve = s, s.Serve
	case "servehttp":
		s, protocols := grpc.NewServer(), new(http.Protocols)
		protocols.SetUnencryptedHTTP2(true)
		server, serve = s, (&http.Server{Handler: s, Protocols: protocols}).Serve
	default:
		return fmt.Errorf("no built-in contestant is named %q", stack)
	}
	demo.Register(server)
	reflection.Register(server)
	profiles, err := servePprof(pprofAddress)
	if err != nil {
		return err
	}
	defer profiles.Close()
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	if err := serve(listener); ctx.Err() == nil {
		return err
	}
	return nil
}
