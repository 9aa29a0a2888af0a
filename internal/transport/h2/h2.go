// Package h2 is HTTP/2 (RFC 9113) as a wire format for package mux. It checks
// the shape of frames; what they mean for streams is mux's to say.
package h2

import (
	"context"
	"net"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/mux"
)

// Name is the transport's name in snapshots.
const Name = "h2"

// Start makes c speak HTTP/2.
func Start(c *mux.Conn) {
	config := c.Config()
	p := &parser{conn: c, decoder: h2wire.NewDecoder(config.HeaderTableSize, config.MaxHeaderListSize)}
	if c.IsServer() {
		p.preface = h2wire.Preface
	}
	c.Start(&framer{client: !c.IsServer(), encoder: h2wire.NewEncoder()}, p)
}

// Dial starts a client on nc and waits for the server's settings. If it fails
// it closes nc.
func Dial(ctx context.Context, nc net.Conn, config mux.Config) (stream.ClientConn, error) {
	c := mux.NewClient(Name, nc, &config)
	Start(&c.Conn)
	if err := c.Greet(ctx); err != nil {
		return nil, err
	}
	return c, nil
}
