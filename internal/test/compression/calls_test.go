package compression

import (
	"bytes"
	stdgzip "compress/gzip"
	"io"
	"net"
	"net/http"
	"testing"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func TestCallsAreCompressedBothWays(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		request := message(limit)
		if reply, err := l.echo.Get(t.Context(), request, l.compressed); err != nil || !proto.Equal(reply, request) {
			t.Fatalf("got %d bytes, %v", proto.Size(reply), err)
		}
		l.seen.expect(t, 2)
		if l.unaryOnly {
			return
		}
		request = message(limit / 2)
		request.Count = 3
		stream, err := l.echo.ServerStream(t.Context(), request, l.compressed)
		if err != nil {
			t.Fatal(err)
		}
		for range request.GetCount() {
			if reply, err := stream.Recv(); err != nil || !proto.Equal(reply, request) {
				t.Fatalf("got %d bytes, %v", proto.Size(reply), err)
			}
		}
		l.seen.expect(t, 4)
	})
}

func TestEmptyMessagesPass(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		if reply, err := l.echo.Get(t.Context(), new(echopb.Message), l.compressed); err != nil || proto.Size(reply) != 0 {
			t.Errorf("got %v, %v", reply, err)
		}
	})
}

func TestLimitsHoldAfterDecompression(t *testing.T) {
	eachLink(t, func(t *testing.T, l link) {
		if _, err := l.echo.Get(t.Context(), message(limit+1), l.compressed); status.Code(err) != codes.ResourceExhausted {
			t.Errorf("a request above the limit: %v", err)
		}
		_, err := l.echo.Get(t.Context(), message(limit), l.compressed, grpc.MaxCallRecvMsgSize(limit-1))
		if status.Code(err) != codes.ResourceExhausted {
			t.Errorf("a reply above the limit: %v", err)
		}
	})
}

func pack[W io.WriteCloser](t *testing.T, plain []byte, open func(io.Writer) W) []byte {
	var packed bytes.Buffer
	w := open(&packed)
	if _, err := w.Write(plain); err != nil {
		t.Fatal(err)
	}
	if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return packed.Bytes()
}

// This program links grpc-go's encoding/gzip too, as every user of Godwit does.
func TestRepliesAreMadeByTheFasterGzip(t *testing.T) {
	plain, err := proto.Marshal(message(limit))
	if err != nil {
		t.Fatal(err)
	}
	standard, faster := pack(t, plain, stdgzip.NewWriter), pack(t, plain, gzip.NewWriter)
	if bytes.Equal(standard, faster) {
		t.Fatal("this message does not tell the two apart")
	}
	server := godwit.NewServer(godwit.Protocols(godwit.Connect))
	demo.Register(server)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	url := "http://" + listener.Addr().String() + echopb.Echo_Unary_FullMethodName
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url, bytes.NewReader(standard))
	if err != nil {
		t.Fatal(err)
	}
	request.Header = http.Header{"Content-Type": {"application/proto"}, "Content-Encoding": {"gzip"}, "Accept-Encoding": {"gzip"}}
	transport := new(http.Transport)
	defer transport.CloseIdleConnections()
	response, err := transport.RoundTrip(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if got, err := io.ReadAll(response.Body); err != nil || !bytes.Equal(got, faster) {
		t.Errorf("got %d bytes, %v; the faster gzip makes %d and the standard one %d", len(got), err, len(faster), len(standard))
	}
}
