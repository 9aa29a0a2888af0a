package server

import (
	"crypto/tls"
	"net/http"
	"slices"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/cors"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/server/call"
	"github.com/godwit/godwit/internal/transport/mux"
)

// Config is a server's options, once they have been checked against each other.
type Config struct {
	Call call.Config
	Conn mux.Config
	Web  Web
	Lean bool // The port takes the lean transport.

	// At most one of these two is set.
	Creds credentials.TransportCredentials
	TLS   *tls.Config

	ConnectionTimeout time.Duration
	Limits            quota.Limits
	WaitForHandlers   bool
}

// Web is what a port serves beside gRPC.
type Web struct {
	// Protocols does not list gRPC.
	Protocols   []protocol.Name
	JSON        [protocol.Count]codec.JSONOptions
	TwirpPrefix string
	NewREST     func(protocol.Host) protocol.Routed // set if REST is among the protocols
	CORS        *cors.Policy                        // nil if no other origin may call
	Handler     http.Handler                        // for what is not a call; may be nil
}

func (w *Web) speaks(p protocol.Name) bool { return slices.Contains(w.Protocols, p) }

// takesHTTP1 reports whether the port has any use for HTTP/1.1.
func (w *Web) takesHTTP1() bool { return len(w.Protocols) > 0 || w.Handler != nil }
