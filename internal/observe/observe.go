// Package observe is the direct path from the engine to telemetry. An Observer hears
// of each call twice, with plain values, where a stats handler is sent eight events
// and a copy of the metadata. The package knows neither the engine nor OpenTelemetry.
package observe

import (
	"context"
	"net"
	"time"

	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/stream"
)

// An Observer records a server's calls or a client's attempts.
type Observer interface {
	// Begin returns the context that the call goes on with, and what to tell of its
	// end, which may be nil.
	Begin(ctx context.Context, call Call) (context.Context, Observation)
}

// An Observation is told once how a call ended.
type Observation interface {
	End(ctx context.Context, outcome Outcome)
}

// A Call describes a server's call or a client's attempt as it begins.
type Call struct {
	stats.RPCTagInfo
	// Known says that the method is registered with the server, or that the client's
	// caller passed grpc.StaticMethod. Such names are few, and no peer can make one up.
	Known bool

	// The fields below are set only on a server.

	// Unserved says that the method has no handler. As in grpc-go, no end is reported.
	Unserved bool
	Local    net.Addr
	// Head is the request's head, if the context's metadata is certain to be made
	// from it. Reading it saves building that metadata.
	Head *stream.Head
}

// An Outcome describes a call that has ended.
type Outcome struct {
	Err     error
	Elapsed time.Duration
	// Sent and Received count the bytes of messages, as compressed.
	Sent, Received int64
	// Server is the address that a client's attempt was sent to, or "".
	Server string
}

// Of returns the Observer of a handler that came from NewHandler, or nil.
func Of(h stats.Handler) Observer {
	if own, ok := h.(*handler); ok {
		return own.observer
	}
	return nil
}

// Others returns the handlers that have no Observer, and so need events.
func Others(handlers []stats.Handler) []stats.Handler {
	var others []stats.Handler
	for _, h := range handlers {
		if Of(h) == nil {
			others = append(others, h)
		}
	}
	return others
}
