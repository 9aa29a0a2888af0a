package godwit

import (
	"github.com/godwit/godwit/internal/call"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/lean"
	"github.com/godwit/godwit/internal/transport/mux"
)

// extraCode is the server's only way to what it serves beside gRPC over HTTP/2.
// The options that need it set it, so that other programs do not link it.
type extraCode struct {
	addRoutes  func(*Server, *call.Config)
	serveHTTP1 func(*Server, *serverConn, greeting, stream.Link)
	explainTLS func(error)
	startLean  func(*mux.Conn)
}

func linkExtra() *extraCode {
	return &extraCode{(*Server).addRoutes, (*Server).serveHTTP1, explainTLS, lean.Start}
}
