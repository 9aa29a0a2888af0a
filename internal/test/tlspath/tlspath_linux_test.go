package tlspath

import (
	"bytes"
	"context"
	"crypto/tls"
	"io"
	"net"
	"runtime"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
	"github.com/godwit/godwit/internal/test/testcert"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func serveNative(t *testing.T, options ...godwit.ServerOption) string {
	l, server := fixture.Listen(t), godwit.NewServer(options...)
	demo.Register(server)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return l.Addr().String()
}

func serveStock(t *testing.T, options ...grpc.ServerOption) string {
	l, server := fixture.Listen(t), grpc.NewServer(options...)
	demo.Register(server)
	go func() { _ = godwit.Serve(server, l) }()
	t.Cleanup(server.Stop)
	return l.Addr().String()
}

type clientConn interface {
	grpc.ClientConnInterface
	io.Closer
}

func dialNative(t *testing.T, address string, options ...godwit.DialOption) clientConn {
	conn, err := godwit.NewClient(address, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func dialStock(t *testing.T, address string, options ...grpc.DialOption) clientConn {
	conn, err := godwit.NewClientConn(address, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

func echo(t *testing.T, conn clientConn) {
	t.Helper()
	for _, repeats := range []int{1, 3000, 400_000} {
		request := &echopb.Message{Payload: bytes.Repeat([]byte("godwit!"), repeats)}
		reply, err := echopb.NewEchoClient(conn).Unary(t.Context(), request)
		if err != nil || !bytes.Equal(reply.GetPayload(), request.GetPayload()) {
			t.Fatalf("%d bytes came back as %d others, with %v", len(request.GetPayload()), len(reply.GetPayload()), err)
		}
	}
}

// awaitReaders waits until so many goroutines are in a function of package socket.
func awaitReaders(t *testing.T, function string, want int) {
	t.Helper()
	stacks := make([]byte, 1<<20)
	for deadline := time.Now().Add(h2test.Patience); ; time.Sleep(20 * time.Millisecond) {
		got := strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "/socket."+function+"(")
		if got == want {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("%d readers are in %s, want %d", got, function, want)
		}
	}
}

func TestStockTLSGoesIdleAsAPlainSocketDoes(t *testing.T) {
	id := testcert.New(t)
	config := id.Server()
	config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
		if _, ok := hello.Conn.(*net.TCPConn); !ok {
			t.Errorf("the callback was given a %T", hello.Conn)
		}
		return nil, nil
	}
	serverCreds, clientCreds := credentials.NewTLS(config), credentials.NewTLS(id.Client())
	conns := []clientConn{
		dialNative(t, serveNative(t, godwit.TLSConfig(config)), godwit.WithTLSConfig(id.Client())),
		dialNative(t, serveNative(t, godwit.Creds(serverCreds), godwit.Protocols(godwit.Lean)), godwit.WithTransportCredentials(clientCreds), godwit.WithLean()),
		dialStock(t, serveStock(t, grpc.Creds(serverCreds)), grpc.WithTransportCredentials(clientCreds)),
	}
	for _, conn := range conns {
		echo(t, conn)
	}
	awaitReaders(t, "(*direct).await", 2*len(conns))
	for _, conn := range conns {
		echo(t, conn)
	}
}

// watchful are a user's own credentials, built on grpc-go's.
type watchful struct {
	credentials.TransportCredentials
	t *testing.T
}

func (w watchful) check(raw net.Conn) {
	if _, ok := raw.(*net.TCPConn); !ok {
		w.t.Errorf("the credentials were given a %T", raw)
	}
}

func (w watchful) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	w.check(raw)
	return w.TransportCredentials.ServerHandshake(raw)
}

func (w watchful) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	w.check(raw)
	return w.TransportCredentials.ClientHandshake(ctx, authority, raw)
}

func TestOtherCredentialsKeepTheirConnectionAsItIs(t *testing.T) {
	id := testcert.New(t)
	address := serveStock(t, grpc.Creds(watchful{credentials.NewTLS(id.Server()), t}))
	echo(t, dialStock(t, address, grpc.WithTransportCredentials(watchful{credentials.NewTLS(id.Client()), t})))
	awaitReaders(t, "(*filter).readInto", 0)
	awaitReaders(t, "Socket.ReadInto", 2)
}
