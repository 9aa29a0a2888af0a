package wire

import (
	"bytes"
	"encoding/base64"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/godwit/godwit/internal/demo/flexpb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// A endless is a body of one repeated byte that ends only after 256 MiB.
type endless struct {
	fill byte
	read atomic.Int64
}

func (e *endless) Read(p []byte) (int, error) {
	if e.read.Add(int64(len(p))) > 256<<20 {
		return 0, io.EOF
	}
	return copy(p, bytes.Repeat([]byte{e.fill}, len(p))), nil
}

// wantCutShort allows for windows and the kernel's buffers.
func (e *endless) wantCutShort(t *testing.T) {
	t.Helper()
	if read := e.read.Load(); read > 64<<20 {
		t.Errorf("%d MiB of the body were taken", read>>20)
	}
}

func TestDefaultMessageLimitOfWebProtocols(t *testing.T) {
	address := fixture.ServeDemo(t, fixture.WebProtocols)
	largest, tooLarge := encodeMessage(messageLimit-5), encodeMessage(messageLimit-4)
	bomb := bytes.Repeat(gzipped(t, make([]byte, 1<<20)), 1024) // 1 GiB
	bare := func(_ byte, message []byte) []byte { return message }
	text := func(flags byte, message []byte) []byte {
		return base64.StdEncoding.AppendEncode(nil, h2test.Envelope(flags, message))
	}
	for _, c := range []struct {
		contentType, path, encoding string
		frame                       func(flags byte, message []byte) []byte
	}{
		{"application/proto", unaryMethod, "Content-Encoding", bare},
		{"application/protobuf", "/twirp" + unaryMethod, "Content-Encoding", bare},
		{"application/connect+proto", serverStreamMethod, "Connect-Content-Encoding", h2test.Envelope},
		{"application/grpc-web", unaryMethod, "Grpc-Encoding", h2test.Envelope},
		{"application/grpc-web-text", unaryMethod, "Grpc-Encoding", text},
	} {
		for major := 1; major <= 2; major++ {
			t.Run(c.contentType+" over HTTP "+strconv.Itoa(major), func(t *testing.T) {
				client, url := fixture.HTTPClient(t, major, nil), "http://"+address+c.path
				if _, reply := fixture.Do(t, client, "POST", url, string(c.frame(0, largest)), "Content-Type", c.contentType); len(reply) < len(largest) {
					t.Errorf("the largest message got %.200q", reply)
				}
				refused := func(what string, body []byte, header ...string) {
					response, reply := fixture.Do(t, client, "POST", url, string(body), append(header, "Content-Type", c.contentType)...)
					if response.Header.Get("Grpc-Status") != "8" && !strings.Contains(reply, "resource_exhausted") {
						t.Errorf("%s got %s, %v, %.200q", what, response.Status, response.Header, reply)
					}
				}
				refused("one byte more", c.frame(0, tooLarge))
				refused("a compressed gigabyte", c.frame(1, bomb), c.encoding, "gzip")
			})
		}
	}
}

func TestBodyOfUnknownLengthIsReadOnlyToTheLimit(t *testing.T) {
	address := fixture.ServeDemo(t, fixture.WebProtocols)
	for major := 1; major <= 2; major++ {
		body := &endless{fill: ' '}
		// A client that is still writing may see the connection close before it sees the answer.
		if response, err := fixture.HTTPClient(t, major, nil).Post("http://"+address+unaryMethod, "application/json", body); err == nil {
			fixture.Equal(t, "status", response.StatusCode, http.StatusTooManyRequests)
			_ = response.Body.Close()
		} else if major == 2 {
			t.Error(err)
		}
		body.wantCutShort(t)
	}
}

func TestHTTP1HeaderLimit(t *testing.T) {
	address := fixture.ServeDemo(t, fixture.WebProtocols)
	for size, want := range map[int]int{1<<20 - 1000: http.StatusOK, 1<<20 + 10_000: http.StatusRequestHeaderFieldsTooLarge} {
		response, _ := fixture.Do(t, fixture.HTTPClient(t, 1, nil), "POST", "http://"+address+unaryMethod, "{}",
			"Content-Type", "application/json", "Filler", strings.Repeat("a", size))
		fixture.Equal(t, "status", response.StatusCode, want)
	}
	conn, line := h2test.Connect(t, address).Conn, &endless{fill: 'a'}
	_, _ = io.Copy(conn, io.MultiReader(strings.NewReader("POST / HTTP/1.1\r\nFiller: "), line)) // it ends when the server hangs up
	line.wantCutShort(t)
}

func TestHeaderFieldCountLimit(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	fields := func(total int) (pairs []string) {
		for range total - len(h2test.Request(unaryMethod))/2 {
			pairs = append(pairs, "a", "b")
		}
		return pairs
	}
	peer.Call(1, unaryMethod, encodedHello, fields(2048)...)
	peer.ExpectReply(1, encodedHello)
	for i, total := range []int{2049, 25_000} { // both far below 1 MiB
		stream := uint32(2*i + 3)
		peer.Open(stream, unaryMethod, fields(total)...)
		if !expectTooLarge(t, peer, stream) {
			t.Fatalf("%d fields ended the connection", total)
		}
	}
	wantHealthy(t, peer, 7)
}

func TestNestingLimits(t *testing.T) {
	address := fixture.ServeDemo(t, fixture.WebProtocols)
	method := flexpb.FlexService_NormalRPC_FullMethodName

	for depth, want := range map[int]int{1000: http.StatusOK, 1001: http.StatusBadRequest, 200_000: http.StatusBadRequest} {
		body := `{"msg":` + strings.Repeat(`{"msgField":`, depth-2) + "{}" + strings.Repeat("}", depth-1)
		if response, reply := fixture.Do(t, fixture.HTTPClient(t, 2, nil), "POST", "http://"+address+method, body, "Content-Type", "application/json"); response.StatusCode != want {
			t.Errorf("JSON nested %d deep got %s, %.200q", depth, response.Status, reply)
		}
	}

	// The reply is not read, so the window need not open.
	peer, stream := h2test.Dial(t, address), uint32(1)
	for depth, accepted := range map[int]bool{10_000: true, 10_001: false, 500_000: false} {
		peer.Call(stream, method, nestedMessage(depth))
		if accepted {
			peer.ExpectHeaders(stream)
		} else {
			peer.ExpectStatus(stream, codes.Internal)
		}
		stream += 2
	}
}

// nestedMessage encodes a FlexRequest that is depth messages deep, itself included.
func nestedMessage(depth int) []byte {
	inner := (&flexpb.ComplexType{}).ProtoReflect().Descriptor().Fields().ByName("msg_field").Number()
	sizes := make([]int, depth) // of the message at each level
	for i := depth - 2; i > 0; i-- {
		sizes[i] = protowire.SizeTag(inner) + protowire.SizeBytes(sizes[i+1])
	}
	var wire []byte
	for i, field := 1, protowire.Number(1); i < depth; i, field = i+1, inner {
		wire = protowire.AppendVarint(protowire.AppendTag(wire, field, protowire.BytesType), uint64(sizes[i]))
	}
	return wire
}

func TestTimeoutDigitLimits(t *testing.T) {
	address := fixture.ServeDemo(t, fixture.WebProtocols)
	peer := h2test.Dial(t, address)
	peer.Call(1, unaryMethod, encodedHello, "grpc-timeout", "99999999H")
	peer.ExpectReply(1, encodedHello)
	for i, digits := range []int{9, 100_000} {
		peer.Open(uint32(2*i+3), unaryMethod, "grpc-timeout", strings.Repeat("9", digits)+"H")
		peer.ExpectStatus(uint32(2*i+3), codes.Internal)
	}
	for digits, want := range map[int]int{10: http.StatusOK, 11: http.StatusBadRequest, 100_000: http.StatusBadRequest} {
		response, _ := fixture.Do(t, fixture.HTTPClient(t, 2, nil), "POST", "http://"+address+unaryMethod, "{}",
			"Content-Type", "application/json", "Connect-Timeout-Ms", strings.Repeat("9", digits))
		fixture.Equal(t, "status", response.StatusCode, want)
	}
}

// The wire tests have the flood that is far above this limit.
func TestControlFramesJustBelowTheLimitAreAllAnswered(t *testing.T) {
	const frames = 9_990
	peer := h2test.Dial(t, startServer(t, nil).addr)
	emptySettings := []byte{0, 0, 0, byte(http2.FrameSettings), 0, 0, 0, 0, 0}
	peer.Write(bytes.Repeat(emptySettings, frames))
	for range frames {
		peer.ExpectSettingsAck()
	}
	wantHealthy(t, peer, 1)
}
