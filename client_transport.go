package godwit

import (
	"context"
	"fmt"
	"net"

	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/client/channel"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/h2"
	"github.com/godwit/godwit/internal/transport/httpclient"
	"github.com/godwit/godwit/internal/transport/mux"
	"github.com/godwit/godwit/internal/transport/socket"
)

// A speaker starts the chosen transport on a client's sockets.
type speaker struct {
	wire *client.Wire
}

func (s speaker) speak(ctx context.Context, site channel.Site) (stream.ClientConn, error) {
	if s.wire.HTTP1 {
		return httpclient.Dial(ctx, site.ForHTTP1())
	}
	config := mux.Config{
		StreamWindow: s.wire.StreamWindow, ConnWindow: s.wire.ConnWindow, MaxHeaderListSize: s.wire.MaxHeaderListSize,
		Time: site.Keepalive.Time, Timeout: site.Keepalive.Timeout, PermitWithoutStream: site.Keepalive.PermitWithoutStream,
	}
	nc, err := dialMux(ctx, site)
	if err != nil {
		return nil, err
	}
	if s.wire.Lean {
		if conn := offerLean(ctx, site, nc, config); conn != nil {
			return conn, nil
		}
		nc, err = dialMux(ctx, site)
		if err != nil {
			return nil, err
		}
	}
	conn, err := h2.Dial(ctx, nc, config)
	if err != nil {
		return nil, fmt.Errorf("error reading server preface: %w", err)
	}
	return conn, nil
}

// dialMux returns a connection for HTTP/2 or lean.
func dialMux(ctx context.Context, site channel.Site) (net.Conn, error) {
	nc, _, err := site.Dial(ctx)
	if err == nil && site.StockTLS {
		nc = socket.Exclusive(nc)
	}
	return nc, err
}
