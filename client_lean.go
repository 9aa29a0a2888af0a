package godwit

import (
	"context"
	"log/slog"
	"net"
	"time"

	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/client/channel"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/lean"
	"github.com/godwit/godwit/internal/transport/mux"
)

// leanPatience is how long a server that neither answers nor refuses the lean
// preface is waited for.
const leanPatience = 5 * time.Second

// WithLean carries gRPC calls over the [Lean] transport, to servers that enable it.
// A connection to any other server falls back to HTTP/2 before it takes a call.
// [ClientConn.Snapshot] shows which is used. WithProtocol(Lean) does the same.
func WithLean() DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Wire.Lean = true })
}

// offerLean returns nil, having closed nc, if the server does not speak lean. A
// refusal is not remembered: it costs one more dial, and the next server at the
// address may be another.
func offerLean(ctx context.Context, site channel.Site, nc net.Conn, config mux.Config) stream.ClientConn {
	wait := leanPatience
	// At least half of a connection attempt's time is left to HTTP/2.
	if deadline, ok := ctx.Deadline(); ok {
		wait = min(wait, time.Until(deadline)/2)
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	conn, err := lean.Dial(ctx, nc, config)
	if err != nil {
		site.Log(slog.LevelDebug, "the server does not speak lean; trying HTTP/2", slog.String("address", site.Address), slog.Any("error", err))
		return nil
	}
	return conn
}
