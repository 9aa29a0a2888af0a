// Package loadtest runs a grpc-go server that remembers what it was sent, as
// the independent witness in the load generator's tests. Only tests import it.
package loadtest

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
)

// Call is one call as the server saw it.
type Call struct {
	Metadata    metadata.MD
	Compression string
	Messages    []proto.Message
}

// Options change how a Server behaves.
type Options struct {
	// Before runs ahead of each demo handler; an error ends the call.
	Before func(context.Context) error
	// Register replaces reflection with services of the test's choice.
	Register func(*grpc.Server)
	Server   []grpc.ServerOption
	// CountOnly keeps no Calls.
	CountOnly bool
}

// Server serves the demo services until the test ends.
type Server struct {
	Address string
	server  *grpc.Server
	options Options

	mu          sync.Mutex // guards the rest, and the Calls
	calls       []*Call
	count       int64
	connections int
}

// Start returns a Server that runs on loopback.
func Start(tb testing.TB, options Options) *Server {
	tb.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		tb.Fatal(err)
	}
	return serve(tb, listener, options)
}

// StartInMemory returns a running Server and a client of it. They use no
// socket, so they can run on the fake clock of package synctest.
func StartInMemory(tb testing.TB, options Options) (*Server, *godwit.ClientConn) {
	tb.Helper()
	listener := bufconn.Listen(1 << 20)
	s := serve(tb, listener, options)
	conn, err := godwit.NewClient("passthrough:///"+s.Address,
		godwit.WithTransportCredentials(insecure.NewCredentials()),
		godwit.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return listener.DialContext(ctx) }))
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { _ = conn.Close() }) // fails only when already closed
	return s, conn
}

func serve(tb testing.TB, listener net.Listener, options Options) *Server {
	s := &Server{Address: listener.Addr().String(), options: options}
	s.server = grpc.NewServer(append(options.Server, grpc.StatsHandler(witness{s}), grpc.WaitForHandlers(true),
		grpc.ChainUnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if err := s.before(ctx); err != nil {
				return nil, err
			}
			return next(ctx, request)
		}),
		grpc.ChainStreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if err := s.before(stream.Context()); err != nil {
				return err
			}
			return next(service, stream)
		}))...)
	demo.Register(s.server)
	if options.Register != nil {
		options.Register(s.server)
	} else {
		reflection.Register(s.server)
	}
	go func() { _ = s.server.Serve(listener) }() // returns when stopped
	tb.Cleanup(s.server.Stop)
	return s
}

func (s *Server) before(ctx context.Context) error {
	if s.options.Before == nil || ctx.Value(callKey{}) == nil {
		return nil
	}
	return s.options.Before(ctx)
}

// Finish waits for the clients to leave and returns the number of calls,
// reflection aside, and of connections.
func (s *Server) Finish() (calls int64, connections int) {
	s.server.GracefulStop()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.count, s.connections
}

// Calls finishes and returns the calls in the order of their arrival.
func (s *Server) Calls() []*Call {
	s.Finish()
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.calls)
}

type callKey struct{}

type witness struct{ *Server }

func (w witness) TagRPC(ctx context.Context, info *stats.RPCTagInfo) context.Context {
	if strings.HasPrefix(info.FullMethodName, "/grpc.reflection.") {
		return ctx
	}
	call := new(Call)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.count++
	if !w.options.CountOnly {
		w.calls = append(w.calls, call)
	}
	return context.WithValue(ctx, callKey{}, call)
}

func (w witness) HandleRPC(ctx context.Context, event stats.RPCStats) {
	call, ok := ctx.Value(callKey{}).(*Call)
	if !ok || w.options.CountOnly {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch event := event.(type) {
	case *stats.InHeader:
		call.Metadata, call.Compression = event.Header, event.Compression
	case *stats.InPayload:
		call.Messages = append(call.Messages, proto.Clone(event.Payload.(proto.Message)))
	}
}

func (w witness) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.connections++
	return ctx
}

func (witness) HandleConn(context.Context, stats.ConnStats) {}

// File writes a file in a fresh directory and returns its path.
func File(tb testing.TB, name, content string) string {
	tb.Helper()
	path := filepath.Join(tb.TempDir(), name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		tb.Fatal(err)
	}
	return path
}

// WantError fails the test unless err holds every one of the parts.
func WantError(tb testing.TB, err error, parts ...string) {
	tb.Helper()
	if err == nil {
		tb.Fatalf("no error, want one with %q", parts)
	}
	WantText(tb, err.Error(), parts...)
}

// WantText fails the test unless text holds every one of the parts.
func WantText(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("%q is missing from:\n%.3000s", part, text)
		}
	}
}
