package proxies

import (
	"context"
	"net"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
)

// Each call names itself and its route in these fields of its metadata.
const (
	callField  = "x-call"
	routeField = "x-route"
)

// A backend is an address at which one server after another runs.
type backend struct {
	address string
	// started has the name of every call that any backend has begun.
	started *sync.Map
	server  *godwit.Server

	mu     sync.Mutex     // guards served
	served map[string]int // the calls of the present server, by route
}

func startBackend(t *testing.T, started *sync.Map) *backend {
	// Connections on loopback come from 127.0.0.1, so none can take a port of this
	// address while its server is down.
	b := &backend{address: "127.0.0.2:0", started: started}
	b.start(t)
	t.Cleanup(func() { b.server.Stop() })
	return b
}

func (b *backend) start(t *testing.T) {
	listener, err := net.Listen("tcp", b.address)
	if err != nil {
		t.Fatal(err)
	}
	b.mu.Lock()
	b.served = map[string]int{}
	b.mu.Unlock()
	server := godwit.NewServer(godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp),
		godwit.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			b.record(ctx, t)
			return next(ctx, request)
		}),
		godwit.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			b.record(stream.Context(), t)
			return next(service, stream)
		}))
	demo.Register(server)
	b.address, b.server = listener.Addr().String(), server
	go func() { _ = server.Serve(listener) }() // Had it failed, no call would be served.
}

func (b *backend) record(ctx context.Context, t *testing.T) {
	md, _ := metadata.FromIncomingContext(ctx)
	name := md[callField][0]
	if _, again := b.started.LoadOrStore(name, true); again {
		t.Errorf("%s ran twice", name)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.served[md[routeField][0]]++
}

// restart starts the next server once the present one has stopped.
func (b *backend) restart(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	if err := b.server.Shutdown(ctx); err != nil {
		t.Errorf("the graceful stop: %v", err)
	}
	b.start(t)
}

// busy reports whether the present server has had a few calls by every route.
func (b *backend) busy() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, r := range routes {
		if b.served[r.String()] < 3 {
			return false
		}
	}
	return true
}
