package godwit_test

import (
	"io"
	"net"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/faultyserver"
	"github.com/godwit/godwit/internal/h2test"
)

// These tests face Godwit's client with a scripted server.

func TestWireClientPrefersAStatedErrorToTheHTTPStatus(t *testing.T) {
	head := func(r *faultyserver.Reply) *faultyserver.Reply {
		return r.Fields(false, ":status", "503", "content-type", "application/grpc")
	}
	for name, c := range map[string]struct {
		code   codes.Code
		text   string
		script func(*faultyserver.Reply)
	}{
		"no content type": {codes.Unavailable, "no backend", func(r *faultyserver.Reply) {
			r.Fields(true, ":status", "204", "grpc-status", "14", "grpc-message", "no backend")
		}},
		"before a page": {codes.ResourceExhausted, "quota", func(r *faultyserver.Reply) {
			r.Fields(false, ":status", "429", "content-type", "text/html", "grpc-status", "8", "grpc-message", "quota").Data(true, "<p>")
		}},
		"in trailers": {codes.NotFound, "gone", func(r *faultyserver.Reply) {
			head(r).Fields(true, "grpc-status", "5", "grpc-message", "gone")
		}},
		"success in trailers": {codes.Unavailable, "503", func(r *faultyserver.Reply) { head(r).OK() }},
		"no trailers":         {codes.Unavailable, "503", func(r *faultyserver.Reply) { head(r).Data(true, "") }},
		"endless body":        {codes.Unavailable, "503", func(r *faultyserver.Reply) { head(r).Data(false, "down") }},
	} {
		t.Run(name, func(t *testing.T) {
			_, echo := clientDial(t, faultyserver.Start(t, c.script).Address)
			clientWant(t, clientEcho(clientContext(t), echo), c.code, c.text)
		})
	}
}

// A wireEnd is how a request began and ended.
type wireEnd struct {
	head []hpack.HeaderField
	last http2.FrameType
}

// wireRefuseAll serves one connection, and refuses each request once it has ended.
func wireRefuseAll(t *testing.T) (address string, ends <-chan wireEnd) {
	t.Helper()
	listener, seen := wireListen(t, "tcp", "127.0.0.1:0"), make(chan wireEnd, 8)
	served := wireGo(func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			wireRefuse(conn, seen)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		wireAwait(t, served, "the client to hang up")
	})
	return listener.Addr().String(), seen
}

// wireRefuse drops errors of writing, since the next read fails too.
func wireRefuse(conn net.Conn, seen chan<- wireEnd) {
	_, _ = io.CopyN(io.Discard, conn, int64(len(http2.ClientPreface)))
	framer := http2.NewFramer(conn, conn)
	framer.ReadMetaHeaders = hpack.NewDecoder(4096, nil)
	_ = framer.WriteSettings()
	var head []hpack.HeaderField
	for frame, err := framer.ReadFrame(); err == nil; frame, err = framer.ReadFrame() {
		if f, ok := frame.(*http2.MetaHeadersFrame); ok {
			head = f.Fields
		}
		if f, ok := frame.(interface{ StreamEnded() bool }); ok && f.StreamEnded() {
			seen <- wireEnd{head, frame.Header().Type}
			_ = framer.WriteRSTStream(frame.Header().StreamID, http2.ErrCodeRefusedStream)
		}
	}
}

func TestWireClientEndsARepeatedEmptyRequestWithData(t *testing.T) {
	address, ends := wireRefuseAll(t)
	_, echo := clientDial(t, address)
	call, err := echo.ClientStream(clientContext(t))
	clientOK(t, err)
	_, err = call.CloseAndRecv()
	clientWant(t, err, codes.Unavailable, "REFUSED_STREAM")
	for attempt := range 2 {
		if end := wireAwait(t, ends, "a request"); end.last != http2.FrameData {
			t.Errorf("attempt %d ends with %v, want DATA", attempt+1, end.last)
		}
	}
}

func TestWireClientSendsNoHostBesideItsAuthority(t *testing.T) {
	address, ends := wireRefuseAll(t)
	_, echo := clientDial(t, address)
	ctx := metadata.AppendToOutgoingContext(clientContext(t), "host", "other", "x-name", "kept")
	clientWant(t, clientEcho(ctx, echo), codes.Unavailable, "REFUSED_STREAM")
	head := h2test.Frame{Type: http2.FrameHeaders, Fields: wireAwait(t, ends, "a request").head}
	if head.Get("host") != "" || head.Get(":authority") != address || head.Get("x-name") != "kept" {
		t.Errorf("got %v, want :authority and x-name, and no host", head)
	}
}
