package wire

import (
	"net/http"
	"slices"
	"strings"
	"testing"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/h2test"
)

// post sends a request of any protocol and returns the whole response.
func post(peer *h2test.Peer, stream uint32, path, contentType string, body []byte) (head h2test.Frame, data string) {
	fields := with("content-type", contentType)
	fields[slices.Index(fields, ":path")+1] = path
	peer.Headers(stream, false, fields...)
	peer.Data(stream, true, body)
	head = peer.Next(stream)
	for f := head; !f.End; data += string(f.Data) {
		f = peer.Next(stream)
	}
	return head, data
}

func TestGRPCWebStatusIsNeverSplit(t *testing.T) {
	md := metadata.Pairs("head", "1")
	for name, prepare := range map[string]func(grpc.ServerStream) error{
		"no header":   func(grpc.ServerStream) error { return nil },
		"header set":  func(stream grpc.ServerStream) error { return stream.SetHeader(md) },
		"header sent": func(stream grpc.ServerStream) error { return stream.SendHeader(md) },
	} {
		t.Run(name, func(t *testing.T) {
			peer := h2test.Dial(t, startServer(t, func(stream grpc.ServerStream) error {
				if err := prepare(stream); err != nil {
					return err
				}
				stream.SetTrailer(metadata.Pairs("why", "because"))
				return status.Error(codes.NotFound, "gone")
			}, godwit.Protocols(godwit.GRPCWeb)).addr)
			head, body := post(peer, 1, customMethod, "application/grpc-web", h2test.Envelope(0, encodedHello))
			for name, value := range map[string]string{"grpc-status": "5", "grpc-message": "gone", "why": "because"} {
				inHead, inBody := head.Get(name) == value, strings.Contains(body, name+": "+value+"\r\n")
				if inHead != (body == "") || inBody == inHead {
					t.Errorf("%s is misplaced in %v and %q", name, head, body)
				}
			}
		})
	}
}

func TestContentTypesAreReadLooselyAndWrittenBare(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil, godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp)).addr)
	framed, stream := h2test.Envelope(0, encodedHello), uint32(1)
	for _, c := range []struct {
		path, contentType string
		body              []byte
	}{
		{"/twirp" + unaryMethod, "application/json", []byte("{}")},
		{"/twirp" + unaryMethod, "application/protobuf", encodedHello},
		{unaryMethod, "application/json", []byte("{}")},
		{unaryMethod, "application/proto", encodedHello},
		{bidiMethod, "application/connect+proto", framed},
		{unaryMethod, "application/grpc-web+proto", framed},
		{unaryMethod, "application/grpc+proto", framed},
	} {
		for _, sent := range []string{strings.ToUpper(c.contentType), c.contentType + "; Charset=UTF-8"} {
			head, body := post(peer, stream, c.path, sent, c.body)
			if stream += 2; head.Get(":status") != "200" || head.Get("content-type") != c.contentType || body == "" {
				t.Errorf("%s as %q got %v and %q, want a reply of type %q", c.path, sent, head, body, c.contentType)
			}
		}
	}
}

func TestHTTPHandlerGetsNoMalformedTarget(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil, godwit.HTTPHandler(http.NotFoundHandler())).addr)
	stream := uint32(1)
	get := func(authority, path string) {
		stream += 2
		peer.Headers(stream, true, ":method", "GET", ":scheme", "http", ":authority", authority, ":path", path)
	}
	for _, target := range [][2]string{{"a.test", "http://b.test/"}, {"a.test", "/a b"}, {"a.test", "*"}, {"user@a.test", "/"}, {"a.test/b", "/"}} {
		get(target[0], target[1])
		peer.ExpectReset(stream, http2.ErrCodeProtocol)
	}
	get("[::1]:80", "//a%20b?c")
	if head := peer.Next(stream); head.Get(":status") != "404" {
		t.Errorf("a valid request got %v", head)
	}
}
