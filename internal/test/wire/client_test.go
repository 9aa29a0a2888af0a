package wire

import (
	"io"
	"net"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/test/faultyserver"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// These tests face Godwit's client with a scripted server.

func TestClientPrefersAStatedErrorToTheHTTPStatus(t *testing.T) {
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
			_, echo := fixture.Dial(t, faultyserver.Start(t, c.script).Address)
			fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), c.code, c.text)
		})
	}
}

// A callEnd is how a request began and ended.
type callEnd struct {
	head []hpack.HeaderField
	last http2.FrameType
}

// refuseAll serves one connection, and refuses each request once it has ended.
func refuseAll(t *testing.T) (address string, ends <-chan callEnd) {
	t.Helper()
	listener, seen := fixture.Listen(t), make(chan callEnd, 8)
	served := background(func() {
		if conn, err := listener.Accept(); err == nil {
			defer conn.Close()
			refuse(conn, seen)
		}
	})
	t.Cleanup(func() {
		_ = listener.Close()
		fixture.Await(t, served, "the client to hang up")
	})
	return listener.Addr().String(), seen
}

// refuse drops errors of writing, since the next read fails too.
func refuse(conn net.Conn, seen chan<- callEnd) {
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
			seen <- callEnd{head, frame.Header().Type}
			_ = framer.WriteRSTStream(frame.Header().StreamID, http2.ErrCodeRefusedStream)
		}
	}
}

func TestClientEndsARepeatedEmptyRequestWithData(t *testing.T) {
	address, ends := refuseAll(t)
	_, echo := fixture.Dial(t, address)
	call, err := echo.ClientStream(fixture.Context(t))
	fixture.OK(t, err)
	_, err = call.CloseAndRecv()
	fixture.WantStatus(t, err, codes.Unavailable, "REFUSED_STREAM")
	for attempt := range 2 {
		if end := fixture.Await(t, ends, "a request"); end.last != http2.FrameData {
			t.Errorf("attempt %d ends with %v, want DATA", attempt+1, end.last)
		}
	}
}

func TestClientSendsNoHostBesideItsAuthority(t *testing.T) {
	address, ends := refuseAll(t)
	_, echo := fixture.Dial(t, address)
	ctx := metadata.AppendToOutgoingContext(fixture.Context(t), "host", "other", "x-name", "kept")
	fixture.WantStatus(t, fixture.Echo(ctx, echo), codes.Unavailable, "REFUSED_STREAM")
	head := h2test.Frame{Type: http2.FrameHeaders, Fields: fixture.Await(t, ends, "a request").head}
	if head.Get("host") != "" || head.Get(":authority") != address || head.Get("x-name") != "kept" {
		t.Errorf("got %v, want :authority and x-name, and no host", head)
	}
}
