// Package pairs connects each kind of client to each kind of server that it can
// call, for suites whose subject must hold in every protocol and on every engine.
package pairs

import (
	"cmp"
	"io"
	"net"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/testcert"
)

// An Engine is how a client or a server is made.
type Engine int

// The engines.
const (
	Native Engine = iota // NewClient or NewServer
	DropIn               // NewClientConn or Serve
	Stock                // grpc-go alone
)

// A Pair is a kind of client and a kind of server.
type Pair struct {
	Name           string
	Client, Server Engine
	UnaryOnly      bool
	HalfDuplex     bool
	tls            bool
	dial           []godwit.DialOption
}

// All returns every pair.
func All() []Pair {
	with := func(options ...godwit.DialOption) []godwit.DialOption { return options }
	connect := godwit.WithProtocol(godwit.Connect)
	return []Pair{
		{Name: "gRPC"},
		{Name: "gRPC over TLS", tls: true},
		{Name: "lean", dial: with(godwit.WithLean())},
		{Name: "gRPC-Web", dial: with(godwit.WithProtocol(godwit.GRPCWeb))},
		{Name: "Connect", dial: with(connect)},
		{Name: "Connect on HTTP 1.1", dial: with(connect, godwit.WithHTTP1()), HalfDuplex: true},
		{Name: "Connect with GET", dial: with(connect, godwit.WithHTTPGet()), UnaryOnly: true},
		{Name: "Twirp", dial: with(godwit.WithProtocol(godwit.Twirp)), UnaryOnly: true},
		{Name: "NewClientConn to Serve", Client: DropIn, Server: DropIn},
		{Name: "NewClientConn to grpc-go", Client: DropIn, Server: Stock},
		{Name: "NewClient to grpc-go", Server: Stock},
		{Name: "grpc-go to Serve", Client: Stock, Server: DropIn},
		{Name: "grpc-go to Serve over TLS", Client: Stock, Server: DropIn, tls: true},
		{Name: "grpc-go to NewServer", Client: Stock},
	}
}

// A Service is what the server of a pair serves, and how.
type Service struct {
	Register func(grpc.ServiceRegistrar)
	MaxRecv  int           // 0 is the default
	Stats    stats.Handler // may be nil
	// Options are Godwit's own, so a stock server goes without them.
	Options []godwit.ServerOption
}

// Connect returns a client of the service. Both last until the test ends.
func (p Pair) Connect(t *testing.T, service Service) grpc.ClientConnInterface {
	t.Helper()
	serverCreds, clientCreds := insecure.NewCredentials(), insecure.NewCredentials()
	if p.tls {
		identity := testcert.New(t)
		serverCreds = credentials.NewTLS(identity.Server())
		clientCreds = credentials.NewTLS(identity.Client())
	}
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	service.MaxRecv = cmp.Or(service.MaxRecv, 4<<20)
	if p.Server == Native {
		service.serveNative(t, listener, serverCreds)
	} else {
		service.serveGRPC(t, listener, serverCreds, p.Server)
	}
	client, err := p.newClient(listener.Addr().String(), clientCreds)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func (s Service) serveNative(t *testing.T, listener net.Listener, creds credentials.TransportCredentials) {
	options := []godwit.ServerOption{
		godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.Lean),
		godwit.Creds(creds),
		godwit.MaxRecvMsgSize(s.MaxRecv),
	}
	if s.Stats != nil {
		options = append(options, godwit.StatsHandler(s.Stats))
	}
	server := godwit.NewServer(append(options, s.Options...)...)
	s.Register(server)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
}

func (s Service) serveGRPC(t *testing.T, listener net.Listener, creds credentials.TransportCredentials, engine Engine) {
	options := []grpc.ServerOption{grpc.Creds(creds), grpc.MaxRecvMsgSize(s.MaxRecv)}
	if s.Stats != nil {
		options = append(options, grpc.StatsHandler(s.Stats))
	}
	server := grpc.NewServer(options...)
	s.Register(server)
	t.Cleanup(server.Stop)
	if engine == Stock {
		go func() { _ = server.Serve(listener) }()
		return
	}
	if err := godwit.CheckServer(server); err != nil {
		t.Fatal(err)
	}
	go func() { _ = godwit.Serve(server, listener, s.Options...) }()
}

type client interface {
	grpc.ClientConnInterface
	io.Closer
}

func (p Pair) newClient(address string, creds credentials.TransportCredentials) (client, error) {
	switch p.Client {
	case DropIn:
		return godwit.NewClientConn(address, grpc.WithTransportCredentials(creds))
	case Stock:
		return grpc.NewClient(address, grpc.WithTransportCredentials(creds))
	default:
		return godwit.NewClient(address, append(p.dial, godwit.WithTransportCredentials(creds))...)
	}
}
