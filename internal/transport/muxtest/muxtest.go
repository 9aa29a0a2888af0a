// Package muxtest holds the tests that every wire format of package mux must
// pass. Each format's package runs them on its own framer and parser.
package muxtest

import (
	"context"
	"fmt"
	"net"
	"net/http"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/mux"
	"github.com/godwit/godwit/internal/worker"
)

// A Format is a wire format under test.
type Format struct {
	Start func(*mux.Conn)
	// NewFramer returns the framer that a scripted peer writes with.
	NewFramer func(client bool) mux.Framer
}

type handlerFunc func(stream.Server)

func (f handlerFunc) ServeStream(s stream.Server) { f(s) }

// serve runs a server on nc. Its workers end with the connection.
func (f Format) serve(nc net.Conn, config mux.Config, ledger *quota.Ledger, handler handlerFunc) *mux.Server {
	pool := worker.NewPool()
	c := mux.NewServer("test", nc, &config, stream.Link{Context: context.Background(), Peer: ledger.NewPeer(nil, true)}, handler, pool)
	f.Start(&c.Conn)
	go c.Read(nil, func(error) {
		<-c.Done()
		pool.Close()
	})
	return c
}

func request(path string) *stream.Head {
	return &stream.Head{Method: http.MethodPost, Scheme: "http", Authority: "test", Path: path}
}

// A pattern is an endless run of bytes that differs by its key and by position,
// so that a byte which is lost, moved or given to another stream shows.
type pattern struct {
	key uint64
	at  int
}

func (p *pattern) next() byte {
	p.at++
	return byte((p.key<<32 + uint64(p.at)) * 0x9e3779b97f4a7c15 >> 56)
}

func (p *pattern) take(n int) *buffer.Buf {
	b := buffer.Get(n)
	data := b.Extend(n)
	for i := range data {
		data[i] = p.next()
	}
	return b
}

func (p *pattern) expect(data []byte) error {
	for _, got := range data {
		if want := p.next(); got != want {
			return fmt.Errorf("byte %d of pattern %d is %#x, want %#x", p.at-1, p.key, got, want)
		}
	}
	return nil
}
