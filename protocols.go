package godwit

import (
	"strconv"

	"github.com/godwit/godwit/internal/protocol"
)

// A Protocol is a way to carry calls. A server speaks GRPC and those named in
// its Protocols option; a client speaks one.
type Protocol int

const (
	// GRPC is gRPC over HTTP/2, or over HTTP/3 with package http3.
	GRPC Protocol = iota
	// GRPCWeb is gRPC-Web, binary and text.
	GRPCWeb
	// Connect is the Connect protocol: unary and streaming, protobuf and JSON.
	Connect
	// Twirp is version 7 of the Twirp protocol, which has unary calls only.
	Twirp
	// Lean is Godwit's own transport for gRPC calls between Godwit peers. It is
	// frozen: it keeps working, but is no faster than GRPC, which new programs should use.
	Lean
	// REST is JSON at the paths that google.api.http annotations give. Package rest
	// turns it on for a server, and no client speaks it.
	REST
)

// publicProtocols holds the Protocol of each of the engine's names.
var publicProtocols = [protocol.Count]Protocol{
	protocol.GRPC: GRPC, protocol.GRPCWeb: GRPCWeb, protocol.Connect: Connect, protocol.Twirp: Twirp, protocol.REST: REST,
}

var protocolNames = [...]string{GRPC: "gRPC", GRPCWeb: "gRPC-Web", Connect: "Connect", Twirp: "Twirp", Lean: "lean", REST: "REST"}

// String returns the protocol's usual name.
func (p Protocol) String() string {
	if p < 0 || int(p) >= len(protocolNames) {
		return "Protocol(" + strconv.Itoa(int(p)) + ")"
	}
	return protocolNames[p]
}
