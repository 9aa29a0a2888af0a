package dropin

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/http3"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// A serverSetup is what both grpc-go's and the native API can be given.
type serverSetup struct {
	creds     credentials.TransportCredentials
	stats     *hooks
	intercept grpc.UnaryServerInterceptor
	timeout   time.Duration
}

// A starter serves l until the test ends or it is stopped.
type starter func(t *testing.T, setup serverSetup, l net.Listener) (stop func())

func onEveryServer(t *testing.T, test func(*testing.T, starter)) {
	filled := func(setup serverSetup) serverSetup {
		if setup.stats == nil {
			setup.stats = new(hooks)
		}
		if setup.timeout == 0 {
			setup.timeout = time.Minute
		}
		return setup
	}
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		test(t, func(t *testing.T, setup serverSetup, l net.Listener) func() {
			setup = filled(setup)
			s := newStock(grpc.Creds(setup.creds), grpc.StatsHandler(setup.stats), grpc.UnaryInterceptor(setup.intercept), grpc.ConnectionTimeout(setup.timeout))
			startOn(t, serve, s, l)
			return s.Stop
		})
	})
	t.Run("NewServer", func(t *testing.T) {
		test(t, func(t *testing.T, setup serverSetup, l net.Listener) func() {
			setup = filled(setup)
			return startNative(t, l, godwit.Creds(setup.creds), godwit.StatsHandler(setup.stats), godwit.UnaryInterceptor(setup.intercept), godwit.ConnectionTimeout(setup.timeout)).Stop
		})
	})
}

func startNative(t *testing.T, l net.Listener, options ...godwit.ServerOption) *godwit.Server {
	s := godwit.NewServer(options...)
	demo.Register(s)
	served := background(func() { _ = s.Serve(l) })
	t.Cleanup(func() {
		s.Stop()
		fixture.Await(t, served, "Serve to return")
	})
	return s
}

func TestOnlyAnHTTP2ClientIsAConnectionToStatsHandlers(t *testing.T) {
	onEveryServer(t, func(t *testing.T, start starter) {
		var events atomic.Int64
		l := fixture.Listen(t)
		stop := start(t, serverSetup{stats: &hooks{conn: func(stats.ConnStats) { events.Add(1) }}}, l)
		for _, greeting := range []string{"", "PRI * HTTP/2.0", "GET /healthz HTTP/1.1\r\nHost: probe\r\n\r\n"} {
			probe := h2test.Connect(t, l.Addr().String())
			probe.Write([]byte(greeting))
			_ = probe.Conn.(*net.TCPConn).CloseWrite() // The server may have hung up already.
			awaitEnd(t, probe.Conn)
		}
		equal(t, "events of probes", events.Load(), 0)
		fixture.OK(t, echo(fixture.Context(t), stockClient(t, l.Addr().String())))
		stop()
		equal(t, "events of a client", events.Load(), 2)
	})
}

// awaitEnd reads until the server has closed the connection.
func awaitEnd(t *testing.T, conn net.Conn) {
	t.Helper()
	fixture.Await(t, background(func() {
		for err := error(nil); err == nil; {
			_, err = conn.Read(make([]byte, 1024))
		}
	}), "the server to close the connection")
}

func TestCallsEndWithTheContextOfTagConn(t *testing.T) {
	onEveryServer(t, func(t *testing.T, start starter) {
		kicks := make(chan context.CancelFunc, 1)
		l := fixture.Listen(t)
		start(t, serverSetup{
			stats: kicking(kicks),
			intercept: before(func(ctx context.Context) error {
				(<-kicks)()
				<-ctx.Done()
				return status.Error(codes.Aborted, "kicked")
			}),
		}, l)
		peer := h2test.Dial(t, l.Addr().String())
		peer.Open(1, "/godwit.echo.v1.Echo/Bidi")
		peer.Data(1, false, h2test.Envelope(0, nil))
		peer.ExpectHeaders(1)
		peer.ExpectData(1, h2test.Envelope(0, nil))

		peer.Call(3, unaryMethod, nil)
		peer.ExpectStatus(3, codes.Aborted)
		peer.ExpectStatus(1, codes.Canceled)
		peer.Call(5, unaryMethod, nil)
		if end := peer.Next(5); !end.End {
			t.Errorf("a call on the cancelled connection was served: %v", end)
		}
	})
}

func TestTheContextOfTagConnEndsABlockedSend(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		kicks, failed := make(chan context.CancelFunc, 1), make(chan error, 1)
		s := grpc.NewServer(grpc.StatsHandler(kicking(kicks)), grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			var err error
			for err == nil {
				err = stream.SendMsg(&echopb.Message{Payload: make([]byte, 1<<20)})
			}
			failed <- err
			return err
		}))
		peer := h2test.Dial(t, start(t, serve, s))
		peer.Open(1, "/any.Service/Method")
		peer.ExpectHeaders(1)
		(<-kicks)()
		if err := fixture.Await(t, failed, "the send to fail"); status.Code(err) != codes.Canceled {
			t.Errorf("the send failed with %v, want Canceled", err)
		}
	})
}

// kicking returns a stats handler that gives the test a way to cancel each connection's context.
func kicking(kicks chan<- context.CancelFunc) *hooks {
	return &hooks{tagConn: func(ctx context.Context) context.Context {
		ctx, kick := context.WithCancel(ctx)
		kicks <- kick
		return ctx
	}}
}

// A tunnelled connection has no deadlines, like those of x/crypto/ssh.
type tunnelled struct{ net.Conn }

func (tunnelled) SetDeadline(time.Time) error      { return errors.ErrUnsupported }
func (tunnelled) SetReadDeadline(time.Time) error  { return errors.ErrUnsupported }
func (tunnelled) SetWriteDeadline(time.Time) error { return errors.ErrUnsupported }

type tunnel struct{ net.Listener }

func (l tunnel) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return tunnelled{conn}, err
}

func TestConnectionsWithoutDeadlinesAreServed(t *testing.T) {
	onEveryServer(t, func(t *testing.T, start starter) {
		l := fixture.Listen(t)
		start(t, serverSetup{}, tunnel{l})
		fixture.OK(t, echo(fixture.Context(t), stockClient(t, l.Addr().String())))
	})
}

func TestAHandshakeWithoutDeadlinesStillTimesOut(t *testing.T) {
	l := fixture.Listen(t)
	startNative(t, tunnel{l}, godwit.ConnectionTimeout(10*time.Millisecond), godwit.Protocols(godwit.Connect))
	awaitEnd(t, h2test.Connect(t, l.Addr().String()).Conn)
}

// A handshaker is plaintext credentials with a handshake of the test's, for either end.
type handshaker struct {
	credentials.TransportCredentials
	shake func(net.Conn) (net.Conn, error)
}

func shaking(shake func(net.Conn) (net.Conn, error)) handshaker {
	return handshaker{insecure.NewCredentials(), shake}
}

func (handshaker) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: "test"}
}

func (h handshaker) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, err := h.shake(raw)
	return conn, nil, err
}

func (h handshaker) ClientHandshake(_ context.Context, _ string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return h.ServerHandshake(raw)
}

// A deadlineSpy reports each deadline that it is given.
type deadlineSpy struct {
	net.Conn
	deadlines chan time.Time
}

func (c deadlineSpy) SetDeadline(deadline time.Time) error {
	c.deadlines <- deadline
	return c.Conn.SetDeadline(deadline)
}

type wrappingListener struct {
	net.Listener
	wrap func(net.Conn) net.Conn
}

func (l wrappingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return l.wrap(conn), nil
}

// A deadListener has failed for good, with an error that wraps a temporary one.
type deadListener struct{ net.Listener }

func (deadListener) Accept() (net.Conn, error) {
	return nil, fmt.Errorf("the tunnel is gone: %w", context.DeadlineExceeded)
}

func TestAWrappedTemporaryErrorEndsServe(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		s := newStock()
		defer s.Stop()
		served := make(chan error, 1)
		go func() { served <- serve(s, deadListener{fixture.Listen(t)}) }()
		wantError(t, fixture.Await(t, served, "Serve"), "the tunnel is gone")
	})
}

func TestADispatchedConnectionIsLeftOpenWithNoDeadline(t *testing.T) {
	onEveryServer(t, func(t *testing.T, start starter) {
		kept, deadlines, l := make(chan net.Conn, 1), make(chan time.Time, 4), fixture.Listen(t)
		stop := start(t, serverSetup{creds: shaking(func(raw net.Conn) (net.Conn, error) {
			kept <- raw
			return nil, credentials.ErrConnDispatched
		})}, wrappingListener{l, func(conn net.Conn) net.Conn { return deadlineSpy{conn, deadlines} }})
		h2test.Connect(t, l.Addr().String())
		equal(t, "the handshake has no deadline", fixture.Await(t, deadlines, "a deadline").IsZero(), false)
		equal(t, "the deadline is cleared", fixture.Await(t, deadlines, "the deadline to be cleared").IsZero(), true)
		conn := <-kept
		fixture.OK(t, conn.Close())
		stop()
	})
}

func TestTheCredentialsConnectionIsClosedAfterAProbe(t *testing.T) {
	closed := make(chan struct{})
	l := fixture.Listen(t)
	startNative(t, l, godwit.Protocols(godwit.Connect), godwit.Creds(shaking(func(raw net.Conn) (net.Conn, error) {
		return &closeHook{raw, sync.OnceFunc(func() { close(closed) })}, nil
	})))
	fixture.OK(t, h2test.Connect(t, l.Addr().String()).Conn.Close())
	fixture.Await(t, closed, "the wrapper to be closed")
}

// identifiedBy returns a config for both ends, whose certificate has these URIs.
func identifiedBy(t *testing.T, uris string) *tls.Config {
	template := &x509.Certificate{SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{{127, 0, 0, 1}}}
	for text := range strings.FieldsSeq(uris) {
		uri, err := url.Parse(text)
		fixture.OK(t, err)
		template.URIs = append(template.URIs, uri)
	}
	public, private, err := ed25519.GenerateKey(rand.Reader)
	fixture.OK(t, err)
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	fixture.OK(t, err)
	leaf, err := x509.ParseCertificate(der)
	fixture.OK(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(leaf)
	return &tls.Config{
		Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}},
		RootCAs:      roots, ClientCAs: roots, ClientAuth: tls.RequireAndVerifyClientCert,
	}
}

func spiffeID(p *peer.Peer) string {
	if id := p.AuthInfo.(credentials.TLSInfo).SPIFFEID; id != nil {
		return id.String()
	}
	return "none"
}

func TestEveryTransportFindsTheSPIFFEIDThatNewTLSDoes(t *testing.T) {
	const good = "spiffe://example.test/orders"
	for uris, want := range map[string]string{
		good:                                   good,
		"spiffe://someone@example.test/orders": "none",
		"spiffe://example.test":                "none",
		good + " https://example.test":         "none",
		good + strings.Repeat("s", 2048):       "none",
	} {
		config, found := identifiedBy(t, uris), make(chan string, 1)
		spy := godwit.UnaryInterceptor(before(func(ctx context.Context) error {
			p, _ := peer.FromContext(ctx)
			found <- spiffeID(p)
			return nil
		}))
		stock, own := fixture.Listen(t), fixture.Listen(t)
		startNative(t, stock, spy, godwit.Creds(credentials.NewTLS(config)))
		s := startNative(t, own, spy, godwit.TLSConfig(config), godwit.Protocols(godwit.Connect))
		datagrams, err := net.ListenPacket("udp", "127.0.0.1:0")
		fixture.OK(t, err)
		quic := http3.NewServer(s, config)
		served := background(func() { _ = quic.Serve(datagrams) })

		for way, c := range map[string]struct {
			address net.Addr
			options []godwit.DialOption
		}{
			"NewTLS":   {stock.Addr(), []godwit.DialOption{godwit.WithTLSConfig(config)}},
			"HTTP/2":   {own.Addr(), []godwit.DialOption{godwit.WithTLSConfig(config)}},
			"HTTP/1.1": {own.Addr(), []godwit.DialOption{godwit.WithTLSConfig(config), godwit.WithHTTP1(), godwit.WithProtocol(godwit.Connect)}},
			"HTTP/3":   {datagrams.LocalAddr(), []godwit.DialOption{http3.WithTransport(config)}},
		} {
			client, err := godwit.NewClient("passthrough:///"+c.address.String(), c.options...)
			fixture.OK(t, err)
			var server peer.Peer
			fixture.OK(t, echo(fixture.Context(t), client, grpc.Peer(&server)))
			equal(t, "the client's ID over "+way, <-found, want)
			equal(t, "the server's ID over "+way, spiffeID(&server), want)
			fixture.OK(t, client.Close())
		}
		fixture.OK(t, quic.Close())
		fixture.Await(t, served, "HTTP/3 to stop")
		fixture.OK(t, datagrams.Close())
	}
}
