// Command godwit-broker is an Arke-compatible gRPC proxy for RabbitMQ and NATS
// JetStream. Its manual is docs/broker.md.
package main

import (
	"os"
	"runtime/debug"

	"github.com/godwit/godwit/cmd/internal/broker/daemon"
)

// version is set by the linker in release builds.
var version string

func main() {
	command := daemon.NewCommand(daemon.Godwit)
	command.Version = version
	if info, ok := debug.ReadBuildInfo(); ok && version == "" {
		command.Version = info.Main.Version
	}
	if command.Execute() != nil {
		os.Exit(1)
	}
}
