package compression

import (
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/compress"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

const limit = 256 << 10

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	return listener
}

// A server serves the demo services until the test ends, and returns its address.
type server func(*testing.T, stats.Handler) string

func nativeServer(t *testing.T, observer stats.Handler) string {
	everyProtocol := godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.Lean)
	s := godwit.NewServer(everyProtocol, godwit.MaxRecvMsgSize(limit), godwit.StatsHandler(observer))
	demo.Register(s)
	listener := listen(t)
	go func() { _ = s.Serve(listener) }()
	t.Cleanup(s.Stop)
	return listener.Addr().String()
}

func grpcServer(serve func(*grpc.Server, net.Listener) error) server {
	return func(t *testing.T, observer stats.Handler) string {
		s := grpc.NewServer(grpc.MaxRecvMsgSize(limit), grpc.StatsHandler(observer))
		demo.Register(s)
		if err := godwit.CheckServer(s); err != nil {
			t.Fatal(err)
		}
		listener := listen(t)
		go func() { _ = serve(s, listener) }()
		t.Cleanup(s.Stop)
		return listener.Addr().String()
	}
}

type conn interface {
	grpc.ClientConnInterface
	io.Closer
}

type client func(address string) (conn, error)

func nativeClient(options ...godwit.DialOption) client {
	options = append(options, godwit.WithTransportCredentials(insecure.NewCredentials()))
	return func(address string) (conn, error) { return godwit.NewClient(address, options...) }
}

func grpcClient(dial func(string, ...grpc.DialOption) (*grpc.ClientConn, error)) client {
	return func(address string) (conn, error) {
		return dial(address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	}
}

type pair struct {
	client    client
	server    server
	unaryOnly bool
}

func pairs() map[string]pair {
	stockServer := grpcServer((*grpc.Server).Serve)
	serve := grpcServer(func(s *grpc.Server, l net.Listener) error { return godwit.Serve(s, l) })
	stockClient, newClientConn := grpcClient(grpc.NewClient), grpcClient(godwit.NewClientConn)
	connect := godwit.WithProtocol(godwit.Connect)
	return map[string]pair{
		"gRPC":                     {nativeClient(), nativeServer, false},
		"lean":                     {nativeClient(godwit.WithLean()), nativeServer, false},
		"gRPC-Web":                 {nativeClient(godwit.WithProtocol(godwit.GRPCWeb)), nativeServer, false},
		"Connect":                  {nativeClient(connect), nativeServer, false},
		"Connect on HTTP 1.1":      {nativeClient(connect, godwit.WithHTTP1()), nativeServer, false},
		"Connect with GET":         {nativeClient(connect, godwit.WithHTTPGet()), nativeServer, true},
		"Twirp":                    {nativeClient(godwit.WithProtocol(godwit.Twirp)), nativeServer, true},
		"NewClientConn to Serve":   {newClientConn, serve, false},
		"NewClientConn to grpc-go": {newClientConn, stockServer, false},
		"NewClient to grpc-go":     {nativeClient(), stockServer, false},
		"grpc-go to Serve":         {stockClient, serve, false},
		"grpc-go to NewServer":     {stockClient, nativeServer, false},
	}
}

// A link is a connected pair with one compressor.
type link struct {
	echo       echopb.EchoClient
	compressed grpc.CallOption
	seen       *observer
	unaryOnly  bool
}

func eachLink(t *testing.T, test func(*testing.T, link)) {
	for name, p := range pairs() {
		for _, compressor := range []string{compress.Gzip, compress.Zstd} {
			t.Run(name+" with "+compressor, func(t *testing.T) {
				t.Parallel()
				seen := newObserver()
				c, err := p.client(p.server(t, seen))
				if err != nil {
					t.Fatal(err)
				}
				defer c.Close()
				test(t, link{echopb.NewEchoClient(c), grpc.UseCompressor(compressor), seen, p.unaryOnly})
			})
		}
	}
}

// message returns one that compresses well, and whose encoding has this size.
func message(size int) *echopb.Message {
	const overhead = 4 // a tag, and a length of 16 KiB to 2 MiB
	return &echopb.Message{Text: strings.Repeat("bar-tailed godwit ", size/10)[:size-overhead]}
}

// An observer counts the payloads of a server, and those that were compressed.
type observer struct {
	ended chan struct{}

	mu                   sync.Mutex // guards the counts
	payloads, compressed int
}

func newObserver() *observer { return &observer{ended: make(chan struct{}, 16)} }

func (*observer) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*observer) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*observer) HandleConn(context.Context, stats.ConnStats)                       {}

func (o *observer) HandleRPC(_ context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.InPayload:
		o.count(event.Length, event.CompressedLength)
	case *stats.OutPayload:
		o.count(event.Length, event.CompressedLength)
	case *stats.End:
		o.ended <- struct{}{}
	}
}

func (o *observer) count(plain, packed int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.payloads++
	if packed < plain/4 {
		o.compressed++
	}
}

// expect waits for a call to end, and checks its payloads.
func (o *observer) expect(t *testing.T, payloads int) {
	t.Helper()
	<-o.ended
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.payloads != payloads || o.compressed != payloads {
		t.Errorf("the server saw %d payloads, %d of them compressed; want %d", o.payloads, o.compressed, payloads)
	}
	o.payloads, o.compressed = 0, 0
}
