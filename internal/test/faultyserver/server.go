// Package faultyserver owns a scripted HTTP/2 server for testing clients, and a
// list of the ways in which a server can misbehave. It is built on x/net's
// framer and must not import the engine.
package faultyserver

import (
	"bytes"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A Server runs a script for each request, once the request has ended.
type Server struct {
	Address  string
	requests atomic.Int64
}

// Requests returns how many requests have been handed to the script.
func (s *Server) Requests() int { return int(s.requests.Load()) }

// Start serves on loopback until the test ends.
func Start(t testing.TB, script func(*Reply)) *Server {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{Address: listener.Addr().String()}
	var (
		conns              []net.Conn
		accepting, serving sync.WaitGroup
	)
	accepting.Go(func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			conns = append(conns, conn)
			serving.Go(func() { s.serve(conn, script) })
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		accepting.Wait()
		for _, conn := range conns {
			_ = conn.Close()
		}
		serving.Wait()
	})
	return s
}

func (s *Server) serve(conn net.Conn, script func(*Reply)) {
	defer conn.Close()
	if _, err := io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface))); err != nil {
		return
	}
	r := &Reply{Conn: conn, Framer: http2.NewFramer(conn, conn)}
	r.Framer.AllowIllegalWrites = true
	r.encoder = hpack.NewEncoder(&r.block)
	_ = r.Framer.WriteSettings()
	for {
		frame, err := r.Framer.ReadFrame()
		if err != nil {
			return
		}
		switch f := frame.(type) {
		case *http2.SettingsFrame:
			if !f.IsAck() {
				_ = r.Framer.WriteSettingsAck()
			}
		case *http2.PingFrame:
			if !f.IsAck() {
				_ = r.Framer.WritePing(true, f.Data)
			}
		case interface{ StreamEnded() bool }:
			if f.StreamEnded() {
				r.Stream, r.Request = frame.Header().StreamID, int(s.requests.Add(1))
				script(r)
			}
		}
	}
}

// A Reply writes the answer to one request. Its methods ignore errors, since a
// client may hang up on a fault at any point.
type Reply struct {
	Conn    net.Conn
	Framer  *http2.Framer
	Stream  uint32
	Request int // counted from 1 over all connections

	encoder *hpack.Encoder
	block   bytes.Buffer
}

// Fields sends names and values as one HEADERS frame.
func (r *Reply) Fields(end bool, pairs ...string) *Reply {
	r.block.Reset()
	for i := 0; i < len(pairs); i += 2 {
		_ = r.encoder.WriteField(hpack.HeaderField{Name: pairs[i], Value: pairs[i+1]})
	}
	_ = r.Framer.WriteHeaders(http2.HeadersFrameParam{StreamID: r.Stream, BlockFragment: r.block.Bytes(), EndHeaders: true, EndStream: end})
	return r
}

// Head sends the head of a gRPC response.
func (r *Reply) Head(pairs ...string) *Reply { return r.Fields(false, grpcHead(pairs)...) }

// Only sends a response that is only trailers.
func (r *Reply) Only(pairs ...string) { r.Fields(true, grpcHead(pairs)...) }

func grpcHead(pairs []string) []string {
	return append([]string{":status", "200", "content-type", "application/grpc"}, pairs...)
}

// Data sends one DATA frame.
func (r *Reply) Data(end bool, data string) *Reply {
	_ = r.Framer.WriteData(r.Stream, end, []byte(data))
	return r
}

// Hello is an enveloped echo message whose text is "hello".
const Hello = "\x00\x00\x00\x00\x07\x12\x05hello"

// Message sends Hello.
func (r *Reply) Message() *Reply { return r.Data(false, Hello) }

// OK sends the trailers of a success.
func (r *Reply) OK() { r.Fields(true, "grpc-status", "0") }

// Reset sends RST_STREAM.
func (r *Reply) Reset(code http2.ErrCode) { _ = r.Framer.WriteRSTStream(r.Stream, code) }

// GoAway sends GOAWAY.
func (r *Reply) GoAway(last uint32, code http2.ErrCode, debug string) *Reply {
	_ = r.Framer.WriteGoAway(last, code, []byte(debug))
	return r
}

// Cut closes the connection.
func (r *Reply) Cut() { _ = r.Conn.Close() }

// Page sends a proxy's error page.
func (r *Reply) Page(status int) {
	r.Fields(false, ":status", strconv.Itoa(status), "content-type", "text/html").Data(true, "<h1>upstream is down</h1>")
}
