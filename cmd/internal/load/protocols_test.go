package load_test

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/internal/load"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/probe"
	"github.com/godwit/godwit/http3"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/test/testcert"
)

// everyProtocol serves the demo services on TCP and on QUIC, and remembers the
// content type of the latest unary call.
type everyProtocol struct {
	*godwit.Server
	tcp, quic   string
	contentType atomic.Pointer[string]
}

func serveEveryProtocol(t *testing.T, id *testcert.Identity) *everyProtocol {
	t.Helper()
	s := new(everyProtocol)
	s.Server = godwit.NewServer(godwit.TLSConfig(id.Server()), godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.Lean),
		godwit.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			s.contentType.Store(new(strings.Join(metadata.ValueFromIncomingContext(ctx, "content-type"), ",")))
			return next(ctx, request)
		}))
	demo.Register(s)
	reflection.Register(s)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	packets, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	quic := http3.NewServer(s.Server, id.Server())
	go func() { _ = s.Serve(listener) }()   // returns when stopped
	go func() { _ = quic.Serve(packets) }() // likewise
	t.Cleanup(func() {
		quic.Close()
		packets.Close()
		s.Stop()
	})
	s.tcp, s.quic = listener.Addr().String(), packets.LocalAddr().String()
	return s
}

func TestEveryProtocolCodecAndHTTPVersion(t *testing.T) {
	t.Parallel()
	id := testcert.New(t)
	server := serveEveryProtocol(t, id)
	digest := run(t, loadtest.Start(t, loadtest.Options{}).Address, `-n 1 -d {"text":"hi"}`).Reply.Digest
	for _, tt := range []struct{ flags, contentType, stream string }{
		{"--protocol grpc", "application/grpc", "Bidi"},
		{"--protocol grpc --codec json", "application/grpc+json", "Bidi"},
		{"--protocol grpc --http 3", "application/grpc", "Bidi"},
		{"--protocol lean", "application/grpc", "Bidi"},
		{"--protocol grpc-web", "application/grpc-web", "ServerStream"},
		{"--protocol grpc-web --http 1.1", "application/grpc-web", "ServerStream"},
		{"--protocol connect -e", "application/proto", "Bidi"},
		{"--protocol connect --codec json --http 1.1", "application/json", "ClientStream"},
		{"--protocol connect --http 3", "application/proto", "ServerStream"},
		{"--protocol twirp", "application/protobuf", "Unary"},
		{"--protocol twirp --codec json --http 1.1", "application/json", "Unary"},
	} {
		t.Run(tt.flags, func(t *testing.T) {
			host, flags := server.tcp, tt.flags+` -n 8 -c 2 -d {"text":"hi"} --no-insecure --cname localhost --cacert `+id.CertFile
			if strings.Contains(flags, "--http 3") {
				host = server.quic
			}
			res := run(t, host, flags)
			if res.StatusCodeDistribution["OK"] != 8 || res.Reply.Digest != digest {
				t.Fatalf("errors %v, reply %+v", res.ErrorDistribution, res.Reply)
			}
			if got := *server.contentType.Load(); strings.TrimSuffix(got, "+proto") != tt.contentType {
				t.Errorf("the server got %s, want %s", got, tt.contentType)
			}
			if res = run(t, host, flags+" --call "+echo+tt.stream); res.StatusCodeDistribution["OK"] != 8 {
				t.Errorf("%s: %v", tt.stream, res.ErrorDistribution)
			}
			var stdout, stderr strings.Builder
			single := probe.Probe{Config: configure(t, host, flags), Stdout: &stdout, Stderr: &stderr}
			if err := single.Call(t.Context()); err != nil || stdout.String() != "{\n  \"text\": \"hi\"\n}\n" || stderr.Len() > 0 {
				t.Errorf("a single call printed %q and %q: %v", &stdout, &stderr, err)
			}
		})
	}
}

func TestLeanIsUsedOrItsAbsenceReported(t *testing.T) {
	t.Parallel()
	server := serveEveryProtocol(t, testcert.New(t))
	test, err := load.Prepare(t.Context(), configure(t, server.tcp, "-n 5 --protocol lean --no-insecure --skipTLS"), load.Env{})
	if err != nil {
		t.Fatal(err)
	}
	defer test.Close()
	res, err := test.Run(t.Context())
	if seen := server.Snapshot().Connections; err != nil || res.Options.Protocol != "lean" || len(seen) != 1 || seen[0].Transport != "lean" {
		t.Errorf("reported %q, %v; the server has %+v", res.Options.Protocol, err, seen)
	}

	res = run(t, loadtest.Start(t, loadtest.Options{}).Address, "-n 5 --protocol lean")
	if res.StatusCodeDistribution["OK"] != 5 || res.Options.Protocol != "" {
		t.Errorf("against grpc-go: protocol %q, errors %v", res.Options.Protocol, res.ErrorDistribution)
	}
	loadtest.WantText(t, strings.Join(res.Warnings, "\n"), "does not speak the lean transport")
}
