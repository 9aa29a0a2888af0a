package soak

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/http3"
	"github.com/godwit/godwit/internal/demo/echopb"
)

// A way is one client of one site.
type way struct {
	name  string
	site  *site
	kinds kind // it makes the kinds of call below this
	call  func(context.Context, *plan) reply
}

var quickReconnect = grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: 5 * time.Millisecond, Multiplier: 2, MaxDelay: 50 * time.Millisecond},
	MinConnectTimeout: patience,
}

func (s *site) ways(t *testing.T) []*way {
	address := s.listener.Addr().String()
	creds, security := insecure.NewCredentials(), godwit.WithTransportCredentials(insecure.NewCredentials())
	if s.identity != nil {
		creds, security = credentials.NewTLS(s.identity.Client()), godwit.WithTLSConfig(s.identity.Client())
	}
	tcp := func(name string, kinds kind, options ...godwit.DialOption) *way {
		return s.godwitWay(t, name, kinds, address, append(options, security, godwit.WithContextDialer(s.dial))...)
	}
	stock, err := grpc.NewClient(address, grpc.WithTransportCredentials(creds), grpc.WithContextDialer(s.dial), grpc.WithConnectParams(quickReconnect))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = stock.Close() })

	ways := []*way{
		tcp("gRPC", kinds),
		tcp("gRPC, small windows", kinds, godwit.WithInitialWindowSize(64<<10)),
		tcp("lean", kinds, godwit.WithLean()),
		tcp("Connect", kinds, godwit.WithProtocol(godwit.Connect)),
		tcp("Connect, HTTP/1.1", bidi, godwit.WithProtocol(godwit.Connect), godwit.WithHTTP1()),
		tcp("gRPC-Web", kinds, godwit.WithProtocol(godwit.GRPCWeb)),
		tcp("gRPC-Web, HTTP/1.1", bidi, godwit.WithProtocol(godwit.GRPCWeb), godwit.WithHTTP1()),
		tcp("Twirp", serverStream, godwit.WithProtocol(godwit.Twirp)),
		tcp("Twirp, HTTP/1.1", serverStream, godwit.WithProtocol(godwit.Twirp), godwit.WithHTTP1()),
		{"grpc-go", s, kinds, s.stockCaller(stock)},
		s.routeWay(t),
	}
	switch {
	case s.weather == stormy: // the remaining ways belong to one server
	case s.identity == nil:
		ways = append(ways, s.godwitWay(t, "in-process", kinds, "soak", godwit.WithInProcess(s.server)))
	default:
		quic, overQUIC := s.serveHTTP3(t), http3.WithTransport(s.identity.Client())
		ways = append(ways, s.godwitWay(t, "HTTP/3", kinds, quic, overQUIC))
		if s.weather == besieged {
			s.besiegers = []echopb.EchoClient{
				echopb.NewEchoClient(newClient(t, address, security)),
				echopb.NewEchoClient(newClient(t, address, security, godwit.WithProtocol(godwit.Connect), godwit.WithHTTP1())),
				echopb.NewEchoClient(newClient(t, quic, overQUIC)),
			}
		}
	}
	return ways
}

// stockCaller allows for a fault in grpc-go 1.86. If a stream is refused, and its
// connection is lost while the retry sends the messages again, Recv returns that
// send's io.EOF. The call then seems to have succeeded with nothing at all. If
// Send is the one to meet it, Recv starts the call again without the rest of the
// requests, and would wait for ever.
func (s *site) stockCaller(conn *grpc.ClientConn) func(context.Context, *plan) reply {
	call := rpcCaller(conn, func(cancel context.CancelFunc) {
		if s.weather == stormy {
			time.AfterFunc(2*time.Second, cancel)
		}
	})
	return func(ctx context.Context, p *plan) reply {
		r := call(ctx, p)
		if s.weather == stormy && r.err == nil && len(r.ids) == 0 && len(r.messages) == 0 {
			r.err = status.Error(codes.Unavailable, "lost during a retry")
		}
		return r
	}
}

func (s *site) godwitWay(t *testing.T, name string, kinds kind, target string, options ...godwit.DialOption) *way {
	return &way{name, s, kinds, rpcCaller(newClient(t, target, options...), nil)}
}

func newClient(t *testing.T, target string, options ...godwit.DialOption) *godwit.ClientConn {
	conn, err := godwit.NewClient(target, append(options, godwit.WithConnectParams(quickReconnect))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// routeWay has x/net's client call the HTTP handler over HTTP/2. net/http's own
// Transport has a data race when it repeats a request whose body is still being read.
//
//nolint:staticcheck // It is deprecated in favour of that Transport.
func (s *site) routeWay(t *testing.T) *way {
	transport := &http2.Transport{
		AllowHTTP: true,
		DialTLSContext: func(ctx context.Context, _, address string, config *tls.Config) (net.Conn, error) {
			// Other calls may wait for this dial, so the deadline of one must not end it.
			conn, err := s.dial(context.WithoutCancel(ctx), address)
			if err != nil || s.identity == nil {
				return conn, err
			}
			return tls.Client(conn, config), nil
		},
	}
	url := "http://" + s.listener.Addr().String()
	if s.identity != nil {
		url, transport.TLSClientConfig = "https://"+s.listener.Addr().String(), s.identity.Client()
	}
	t.Cleanup(transport.CloseIdleConnections)
	return &way{"HTTP route", s, serverStream, routeCaller(&http.Client{Transport: transport}, url+"/route")}
}

func (s *site) serveHTTP3(t *testing.T) (address string) {
	socket, err := net.ListenPacket("udp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := http3.NewServer(s.server, s.identity.Server())
	s.running.Go(func() {
		if err := server.Serve(socket); err != nil {
			s.ledger.failf("serving HTTP/3: %v", err)
		}
	})
	t.Cleanup(func() { _, _ = server.Close(), socket.Close() })
	return socket.LocalAddr().String()
}
