// Package grpcstack owns what grpc-go and Godwit share as contestants: the
// generated stubs and the production set-up.
package grpcstack

import (
	"flag"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/gen/grpcpb"
	"github.com/godwit/godwit/cmd/bench/internal/gen/pb"
)

// Production reports whether the server is to install Authenticate and Telemetry.
var Production = flag.Bool("production", false, "add an auth interceptor and otelgrpc; use with --tls")

type echo struct {
	contestant.Service
	unimplemented
}

// unimplemented is one level deeper than Service, whose methods therefore win.
type unimplemented struct{ grpcpb.UnimplementedEchoServer }

func (echo) Bidi(stream grpc.BidiStreamingServer[pb.Message, pb.Message]) error {
	return contestant.EchoStream(stream.Recv, stream.Send)
}

// Register adds every service to a server.
func Register(server grpc.ServiceRegistrar, service contestant.Service) {
	grpcpb.RegisterEchoServer(server, echo{Service: service})
	grpcpb.RegisterFlexServiceServer(server, service)
	registerRealistic(server)
}
