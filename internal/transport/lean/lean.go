// Package lean is Godwit's own wire format for package mux, specified in
// docs/lean.md. One small frame carries a whole request or response.
package lean

import (
	"context"
	"errors"
	"fmt"
	"net"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/mux"
)

// Name is the transport's name in snapshots.
const Name = "lean"

// Preface is what each end sends first; its digit is the version. It is as long
// as HTTP/2's and a whole bad request in HTTP/1.1, so that other servers refuse
// it at once instead of waiting for more.
const Preface = "GODWIT LEAN/1 CALLS \r\n\r\n"

// ErrUnsupported is wrapped by Dial's error when the server does not speak this
// version of the lean transport.
var ErrUnsupported = errors.New("the server does not speak the lean transport")

// A frame starts with one byte. With its high bit clear the frame is a part of a
// stream, and the other bits say what it holds.
const (
	hasHead     = 0x01
	hasData     = 0x02
	hasTrailers = 0x04
	hasEnd      = 0x08
	partBits    = hasHead | hasData | hasTrailers | hasEnd
)

// The other frames.
const (
	frameSettings = 0x80 + iota
	frameWindow
	frameReset
	framePing
	framePong
	frameGoAway
	frameFragment
)

// The settings.
const (
	settingWindow = 1 + iota
	settingMaxStreams
	settingMaxHeaderList
	settingTableSize
)

// maxPiece bounds every run of bytes in a frame, so that a frame always fits
// the read buffer.
const maxPiece = 64 << 10

// Start makes c speak the lean transport.
func Start(c *mux.Conn) {
	config := c.Config()
	c.Start(
		&framer{encoder: h2wire.NewEncoder()},
		&parser{conn: c, preface: Preface, decoder: h2wire.NewDecoder(config.HeaderTableSize, config.MaxHeaderListSize)},
	)
}

// Dial starts a client on nc and waits for the server's settings. If it fails
// it closes nc.
func Dial(ctx context.Context, nc net.Conn, config mux.Config) (stream.ClientConn, error) {
	c := mux.NewClient(Name, nc, &config)
	Start(&c.Conn)
	err := c.Greet(ctx)
	switch {
	case err == nil:
		return c, nil
	case ctx.Err() != nil:
		return nil, err
	}
	// Other servers answer in their own protocol, or just hang up.
	return nil, fmt.Errorf("%w: %w", ErrUnsupported, err)
}
