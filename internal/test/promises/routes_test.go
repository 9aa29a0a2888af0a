package promises

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"
	"testing"

	"github.com/quic-go/quic-go"
	quichttp "github.com/quic-go/quic-go/http3"

	"github.com/godwit/godwit/http3"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/connect"
	"github.com/godwit/godwit/internal/protocol/grpcweb"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/twirp"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/testcert"
	"github.com/godwit/godwit/internal/transport/h2"
	"github.com/godwit/godwit/internal/transport/httpclient"
	"github.com/godwit/godwit/internal/transport/lean"
	"github.com/godwit/godwit/internal/transport/mux"
)

// A transport is one way to a server. Its clients have small windows and buffers, so
// that little is needed to stall them.
type transport struct {
	name  string
	http1 bool
	// mounted says that another http.Server accepts the connections.
	mounted bool
	// fields are added to each request.
	fields []stream.Field
	// open starts serving, and returns a function that makes a new connection.
	open func(*testing.T, *site) func() stream.ClientConn
}

var transports = []transport{
	{name: "HTTP2", open: onPort(dialMux(h2.Dial))},
	{name: "lean", open: onPort(dialMux(lean.Dial))},
	{name: "HTTP1", http1: true, open: onPort(dialHTTP1)},
	// Package http1 leaves a request with this field to net/http.
	{name: "HTTP1 through nethttp", http1: true, fields: []stream.Field{{Name: "pragma", Value: "no-cache"}}, open: onPort(dialHTTP1)},
	{name: "mounted HTTP1", http1: true, mounted: true, open: mountedOn(dialHTTP1)},
	{name: "mounted HTTP2", mounted: true, open: mountedOn(dialMux(h2.Dial))},
	{name: "HTTP3", open: overQUIC},
}

// A route is a protocol on a transport, to a server that NewServer or Adopt has made.
type route struct {
	transport
	client  protocol.Client
	adopted bool
}

func (r route) streams() bool { return r.client.Protocol() != protocol.Twirp }

// eachRoute runs test on every route that the filters let through. The routes run
// together, whatever -parallel says, since they mostly wait.
func eachRoute(t *testing.T, test func(*testing.T, route), filters ...func(route) bool) {
	clients := map[string]protocol.Client{
		"gRPC": grpcwire.Client{}, "gRPC-Web": grpcweb.Client{}, "Connect": connect.Client{}, "Twirp": twirp.Client{Prefix: twirp.DefaultPrefix},
	}
	var running sync.WaitGroup
	defer running.Wait()
	try := func(name string, r route) {
		for _, wanted := range filters {
			if !wanted(r) {
				return
			}
		}
		running.Go(func() { t.Run(name, func(t *testing.T) { test(t, r) }) })
	}
	for _, over := range transports {
		for name, client := range clients {
			if over.http1 && name == "gRPC" {
				continue
			}
			try(name+" over "+over.name, route{transport: over, client: client})
			if first := name == "gRPC" || over.http1 && name == "Connect"; first {
				try(name+" over "+over.name+" to a stock server", route{transport: over, client: client, adopted: true})
			}
		}
	}
}

type dialer func(ctx context.Context, address string) (stream.ClientConn, error)

const clientWindow = 64 << 10

func dialTCP(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return conn, conn.(*net.TCPConn).SetReadBuffer(2 * clientWindow)
}

func dialMux(start func(context.Context, net.Conn, mux.Config) (stream.ClientConn, error)) dialer {
	return func(ctx context.Context, address string) (stream.ClientConn, error) {
		conn, err := dialTCP(ctx, address)
		if err != nil {
			return nil, err
		}
		return start(ctx, conn, mux.Config{StreamWindow: clientWindow, ConnWindow: 1 << 20})
	}
}

func dialHTTP1(ctx context.Context, address string) (stream.ClientConn, error) {
	return httpclient.Dial(ctx, func(ctx context.Context) (net.Conn, error) { return dialTCP(ctx, address) })
}

// A tightListener keeps the kernel from absorbing whole replies.
type tightListener struct{ net.Listener }

func (l tightListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		_ = conn.(*net.TCPConn).SetWriteBuffer(2 * clientWindow) // The client may have left already.
	}
	return conn, err
}

func connector(t *testing.T, dial dialer, address string) func() stream.ClientConn {
	return func() stream.ClientConn {
		conn, err := dial(t.Context(), address)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() {
			conn.Close(errors.New("the test is over"))
			<-conn.Done()
		})
		return conn
	}
}

func onPort(dial dialer) func(*testing.T, *site) func() stream.ClientConn {
	return func(t *testing.T, s *site) func() stream.ClientConn {
		listener := tightListener{fixture.Listen(t)}
		go func() { _ = s.server.Serve(listener) }()
		return connector(t, dial, listener.Addr().String())
	}
}

func mountedOn(dial dialer) func(*testing.T, *site) func() stream.ClientConn {
	return func(t *testing.T, s *site) func() stream.ClientConn {
		listener := tightListener{fixture.Listen(t)}
		outer := &http.Server{Handler: s.server, Protocols: new(http.Protocols)}
		outer.Protocols.SetHTTP1(true)
		outer.Protocols.SetUnencryptedHTTP2(true)
		go func() { _ = outer.Serve(listener) }()
		t.Cleanup(func() { _ = outer.Close() })
		return connector(t, dial, listener.Addr().String())
	}
}

func overQUIC(t *testing.T, s *site) func() stream.ClientConn {
	socket, err := new(net.ListenConfig).ListenPacket(t.Context(), "udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	identity := testcert.New(t)
	server := http3.NewServer(s.server, identity.Server())
	go func() { _ = server.Serve(socket) }()
	t.Cleanup(func() { _, _ = server.Close(), socket.Close() })
	s.scheme = "https"
	return connector(t, func(ctx context.Context, address string) (stream.ClientConn, error) {
		config := identity.Client()
		config.NextProtos = []string{quichttp.NextProtoH3}
		windows := &quic.Config{InitialStreamReceiveWindow: clientWindow, MaxStreamReceiveWindow: clientWindow, InitialConnectionReceiveWindow: 8 << 20}
		session, err := quic.DialAddr(ctx, address, config, windows)
		if err != nil {
			return nil, err
		}
		return httpclient.NewRoundTripConn(httpclient.Carrier{
			RoundTripper: (&quichttp.Transport{DisableCompression: true}).NewClientConn(session),
			Close:        func() { _ = session.CloseWithError(quic.ApplicationErrorCode(quichttp.ErrCodeNoError), "") },
		}), nil
	}, socket.LocalAddr().String())
}
