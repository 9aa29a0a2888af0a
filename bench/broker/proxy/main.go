// Command proxy is godwit-broker with a choice of gRPC server, so that nothing
// else differs between the contestants.
package main

import (
	_ "expvar" // /debug/vars gives exact allocation counts
	"fmt"
	"net"
	"net/http"
	_ "net/http/pprof" // served only on the address that --pprof names
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/godwit/godwit/cmd/internal/broker/daemon"
)

var stacks = map[string]func(daemon.ServerConfig) daemon.Server{
	"godwit":        daemon.Godwit,
	"grpc-go":       func(config daemon.ServerConfig) daemon.Server { return grpcGo(config) },
	"grpc-go-tuned": tunedGRPCGo,
}

func main() {
	var stack, pprof string
	command := daemon.NewCommand(func(config daemon.ServerConfig) daemon.Server { return stacks[stack](config) })
	command.Flags().StringVar(&stack, "stack", "godwit", "godwit, grpc-go or grpc-go-tuned")
	command.Flags().StringVar(&pprof, "pprof", "", "address for /debug/pprof and /debug/vars")
	command.PreRunE = func(*cobra.Command, []string) error {
		if stacks[stack] == nil {
			return fmt.Errorf("--stack %q: want godwit, grpc-go or grpc-go-tuned", stack)
		}
		if pprof == "" {
			return nil
		}
		listener, err := net.Listen("tcp", pprof)
		if err == nil {
			go (&http.Server{ReadHeaderTimeout: time.Minute}).Serve(listener) //nolint:errcheck // runs until the process ends
		}
		return err
	}
	if command.Execute() != nil {
		os.Exit(1)
	}
}
