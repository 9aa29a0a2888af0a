package client

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/peer"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/testcert"
)

// speaks makes calls of every kind, and checks that one connection of a
// transport carried them.
func speaks(t *testing.T, transport, target string, opts ...godwit.DialOption) {
	t.Helper()
	cc, echo := fixture.Open(t, target, opts...)
	allKinds(t, echo, 100)
	allKinds(t, echo, 300_000)
	now := cc.Snapshot()
	fixture.Equal(t, "connections", now.TotalConnections, 1)
	fixture.Equal(t, "failed dials", now.FailedDials, 0)
	fixture.Equal(t, "transport", now.Connections[0].Transport, transport)
}

func TestClientSpeaksLean(t *testing.T) {
	lean, id := godwit.Protocols(godwit.Lean), testcert.New(t)
	server, address := fixture.StartAt(t, "127.0.0.1:0", lean)
	speaks(t, "lean", address, godwit.WithLean(), fixture.Plaintext)
	speaks(t, "lean", address, godwit.WithProtocol(godwit.Lean), fixture.Plaintext)
	speaks(t, "h2", address, fixture.Plaintext)
	speaks(t, "lean", "echo", godwit.WithLean(), godwit.WithInProcess(server))

	socket, err := net.Listen("unix", filepath.Join(t.TempDir(), "s"))
	fixture.OK(t, err)
	go func() { _ = server.Serve(socket) }()
	speaks(t, "lean", "unix:"+socket.Addr().String(), godwit.WithLean(), fixture.Plaintext)

	_, address = fixture.StartAt(t, "127.0.0.1:0", lean, godwit.Creds(credentials.NewTLS(id.Server())))
	speaks(t, "lean", address, godwit.WithLean(), godwit.WithTLSConfig(id.Client()))
}

func TestClientFallsBackFromLean(t *testing.T) {
	fallsBack := func(t *testing.T, target string, opts ...godwit.DialOption) {
		t.Helper()
		speaks(t, "h2", target, append(opts, godwit.WithLean())...)
	}
	t.Run("grpc-go", func(t *testing.T) {
		backend := fixture.StartBackend(t, nil)
		fallsBack(t, backend.Address, fixture.Plaintext)
		fixture.Equal(t, "calls", backend.Calls.Load(), 8)
		fixture.Equal(t, "sockets", backend.Accepted.Load(), 2)
	})
	t.Run("grpc-go in TLS", func(t *testing.T) {
		id := testcert.New(t)
		var second atomic.Pointer[[]byte]
		binding := func(p *peer.Peer) []byte {
			state := p.AuthInfo.(credentials.TLSInfo).State
			key, _ := state.ExportKeyingMaterial("test", nil, 16)
			return key
		}
		backend := fixture.StartBackend(t, func(ctx context.Context, _ int64) error {
			client, _ := peer.FromContext(ctx)
			second.Store(new(binding(client)))
			return nil
		}, grpc.Creds(credentials.NewTLS(id.Server())))
		_, echo := fixture.Open(t, backend.Address, godwit.WithLean(), godwit.WithTLSConfig(id.Client()))
		var server peer.Peer
		fixture.OK(t, fixture.Echo(fixture.Context(t), echo, grpc.Peer(&server)))
		if got := binding(&server); len(got) == 0 || string(got) != string(*second.Load()) {
			t.Error("the peer describes another TLS session than the one that carried the call")
		}
	})
	t.Run("Godwit without lean", func(t *testing.T) {
		for _, protocol := range []godwit.Protocol{godwit.GRPC, godwit.Connect} {
			_, address := fixture.StartAt(t, "127.0.0.1:0", godwit.Protocols(protocol))
			fallsBack(t, address, fixture.Plaintext)
		}
	})
	t.Run("net/http", func(t *testing.T) {
		listener := fixture.Listen(t)
		server := &http.Server{Handler: fixture.NewBackend(nil), Protocols: new(http.Protocols), ReadHeaderTimeout: fixture.Patience}
		server.Protocols.SetHTTP1(true)
		server.Protocols.SetUnencryptedHTTP2(true)
		go func() { _ = server.Serve(listener) }()
		defer server.Close()
		fallsBack(t, listener.Addr().String(), fixture.Plaintext)
	})
}

// The tests below run on synctest's clock, over pipes.

// A pipeListener is a listener whose connections have no socket.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
}

func (p pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-p.conns:
		return conn, nil
	case <-p.closed:
		return nil, net.ErrClosed
	}
}

func (p pipeListener) Close() error { close(p.closed); return nil }
func (pipeListener) Addr() net.Addr { return new(net.UnixAddr) }

// overPipes connects a client to a new server. Each socket passes through
// meddle, which is told how many came before.
func overPipes(t *testing.T, server *godwit.Server, meddle func(n int, far net.Conn) net.Conn, opts ...godwit.DialOption) (*godwit.ClientConn, echopb.EchoClient) {
	pipes := pipeListener{make(chan net.Conn, 16), make(chan struct{})}
	demo.Register(server)
	go func() { _ = server.Serve(pipes) }()
	t.Cleanup(server.Stop)
	var dialed atomic.Int64
	return fixture.Dial(t, "passthrough:///echo", append(opts, godwit.WithContextDialer(func(context.Context, string) (net.Conn, error) {
		near, far := net.Pipe()
		if far = meddle(int(dialed.Add(1))-1, far); far != nil {
			pipes.conns <- far
		}
		return near, nil
	}))...)
}

func TestClientOutwaitsSilenceAboutLean(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cc, echo := overPipes(t, godwit.NewServer(), func(n int, far net.Conn) net.Conn {
			if n > 0 {
				return far
			}
			go func() { _, _ = io.Copy(io.Discard, far) }()
			return nil
		}, godwit.WithLean())
		began := time.Now()
		fixture.OK(t, fixture.Echo(t.Context(), echo))
		fixture.Equal(t, "wait", time.Since(began).Round(time.Second), 5*time.Second)
		fixture.Equal(t, "transport", cc.Snapshot().Connections[0].Transport, "h2")
	})
}

// A mute is a connection whose writes can be made to vanish.
type mute struct {
	net.Conn
	muted *atomic.Bool
}

func (c mute) Write(p []byte) (int, error) {
	if c.muted.Load() {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func bothTransports(t *testing.T, test func(*testing.T, godwit.DialOption)) {
	for name, opt := range map[string]godwit.DialOption{"h2": nil, "lean": godwit.WithLean()} {
		t.Run(name, func(t *testing.T) { synctest.Test(t, func(t *testing.T) { test(t, opt) }) })
	}
}

// A lateContext has a timer that has yet to fire.
type lateContext struct {
	context.Context
	passed *atomic.Bool
}

func (c lateContext) Deadline() (time.Time, bool) {
	if c.passed.Load() {
		return time.Now().Add(-time.Millisecond), true
	}
	return c.Context.Deadline()
}

func TestClientConnectionLostPastTheDeadlineIsATimeout(t *testing.T) {
	for passed, want := range map[bool]codes.Code{false: codes.Unavailable, true: codes.DeadlineExceeded} {
		backend := fixture.StartBackend(t, func(ctx context.Context, _ int64) error {
			<-ctx.Done()
			return ctx.Err()
		})
		_, echo := fixture.Dial(t, backend.Address)
		ctx := lateContext{fixture.Context(t), new(atomic.Bool)}
		result := make(chan error)
		go func() { result <- fixture.Echo(ctx, echo) }()
		fixture.Until(t, "the call", func() bool { return backend.Calls.Load() == 1 })
		ctx.passed.Store(passed)
		backend.Stop()
		fixture.WantStatus(t, <-result, want, "")
	}
}

func TestClientKeepaliveFindsADeadServer(t *testing.T) {
	bothTransports(t, func(t *testing.T, transport godwit.DialOption) {
		var muted atomic.Bool
		server := godwit.NewServer(godwit.Protocols(godwit.Lean), godwit.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second}))
		_, echo := overPipes(t, server, func(_ int, far net.Conn) net.Conn { return mute{far, &muted} },
			transport, godwit.WithKeepaliveParams(keepalive.ClientParameters{Time: time.Minute, Timeout: 7 * time.Second}))
		stream, err := echo.Bidi(t.Context())
		fixture.OK(t, err)
		time.Sleep(10*time.Minute + time.Second) // answered pings keep it open
		muted.Store(true)
		began := time.Now()
		_, err = stream.Recv()
		fixture.WantStatus(t, err, codes.Unavailable, "keepalive ping failed")
		fixture.Equal(t, "wait", time.Since(began).Round(time.Second), 66*time.Second)
	})
}

func TestClientPingsLessWhenToldTo(t *testing.T) {
	bothTransports(t, func(t *testing.T, transport godwit.DialOption) {
		server := godwit.NewServer(godwit.Protocols(godwit.Lean), godwit.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: 30 * time.Second}))
		cc, echo := overPipes(t, server, func(_ int, far net.Conn) net.Conn { return far },
			transport, godwit.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second}))
		hold := func() error {
			ctx, cancel := context.WithTimeout(t.Context(), 20*time.Minute)
			defer cancel()
			stream, err := echo.Bidi(ctx)
			fixture.OK(t, err)
			_, err = stream.Recv()
			synctest.Wait()
			return err
		}
		fixture.WantStatus(t, hold(), codes.Unavailable, "too_many_pings") // every 10 s
		fixture.WantStatus(t, hold(), codes.Unavailable, "too_many_pings") // 20 s
		fixture.WantStatus(t, hold(), codes.DeadlineExceeded, "")          // 40 s
		fixture.Equal(t, "GOAWAYs", cc.Snapshot().GoAwaysReceived["ENHANCE_YOUR_CALM: too_many_pings"], 2)
	})
}

func TestClientInProcess(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	var (
		seen     *echopb.Message
		security string
	)
	server := godwit.NewServer(
		godwit.Creds(credentials.NewTLS(testcert.New(t).Server())), // for its sockets only
		godwit.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			client, _ := peer.FromContext(ctx)
			seen, security = request.(*echopb.Message), client.Addr.String()
			return next(ctx, request)
		}))
	demo.Register(server)
	cc, echo := fixture.Open(t, "any name", godwit.WithInProcess(server), godwit.WithPerRPCCredentials(token{secure: true}))
	allKinds(t, echo, 1<<20)

	request := &echopb.Message{Payload: []byte("mine")}
	reply, err := echo.Unary(fixture.Context(t), request)
	fixture.OK(t, err)
	copy(seen.GetPayload(), "his!")
	fixture.Equal(t, "payloads", string(request.GetPayload())+" "+string(reply.GetPayload()), "mine mine")
	fixture.Equal(t, "the server's peer", security, "in-process")

	server.GracefulStop()
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Unavailable, "stopped")
	fixture.OK(t, cc.Close())

	for _, opts := range [][]godwit.DialOption{
		{godwit.WithInProcess(nil)},
		{godwit.WithInProcess(server), godwit.WithTLSConfig(nil)},
	} {
		_, err := godwit.NewClient("echo", opts...)
		fixture.WantStatus(t, err, codes.Unknown, "WithInProcess")
	}
}

func TestClientInProcessOnAFakeClock(t *testing.T) {
	bothTransports(t, func(t *testing.T, transport godwit.DialOption) {
		server := godwit.NewServer(godwit.Protocols(godwit.Lean))
		demo.Register(server)
		defer server.Stop()
		cc, echo := fixture.Open(t, "echo", transport, godwit.WithInProcess(server))
		allKinds(t, echo, 100_000)
		time.Sleep(29 * time.Minute)
		fixture.Equal(t, "state before the default idle timeout", cc.GetState(), connectivity.Ready)
		time.Sleep(10 * time.Minute)
		fixture.Equal(t, "state after it", cc.GetState(), connectivity.Idle)
		fixture.OK(t, fixture.Echo(t.Context(), echo))
	})
}

func TestClientSnapshot(t *testing.T) {
	server, address := fixture.StartAt(t, "127.0.0.1:0")
	var up atomic.Bool
	up.Store(true)
	cc, echo := fixture.Dial(t, address, dialerWhile(&up))
	now := cc.Snapshot()
	if now.Target != address || now.State != connectivity.Idle || now.TotalConnections != 0 {
		t.Errorf("before any call: %+v", now)
	}

	fixture.OK(t, fixture.Echo(fixture.Context(t), echo))
	ctx, cancel := context.WithCancel(fixture.Context(t))
	defer cancel()
	stream, err := echo.Bidi(ctx)
	fixture.OK(t, err)
	fixture.Until(t, "one open stream", func() bool { now = cc.Snapshot(); return now.Connections[0].Streams == 1 })
	if conn := now.Connections[0]; now.State != connectivity.Ready || now.Calls != 1 || now.TotalStreams != 2 ||
		conn.Remote.String() != address || conn.SendWindow <= 0 || conn.StreamWindow <= 0 {
		t.Errorf("with a stream open: %+v", now)
	}

	cancel()
	if _, err := stream.Recv(); errors.Is(err, io.EOF) {
		t.Error("a cancelled stream ended well")
	}
	up.Store(false)
	server.GracefulStop()
	fixture.Until(t, "the connection to close", func() bool { return len(cc.Snapshot().Connections) == 0 })
	fixture.WantStatus(t, fixture.Echo(fixture.Context(t), echo), codes.Unavailable, "unplugged")
	if now = cc.Snapshot(); now.Calls != 0 || now.TotalConnections != 1 || now.TotalStreams != 2 || now.ResetsSent != 1 ||
		len(now.GoAwaysReceived) != 1 || now.FailedDials == 0 || !strings.Contains(now.LastDialError, "unplugged") {
		t.Errorf("after the server has gone: %+v", now)
	}
}
