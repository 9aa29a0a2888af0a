package soak

import (
	"context"
	"math/rand/v2"
	"net"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/keepalive"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/testcert"
)

// A weather is what goes wrong at a site. In none of them may a call be wrong.
type weather string

const (
	// No call may fail unless its plan says so.
	calm weather = "calm"
	// The same holds while every connection is drained a moment after it is made.
	ageing weather = "ageing"
	// Other clients stall at the server's limit, so any call may be shed.
	besieged weather = "besieged"
	// Connections are cut and the server is restarted, so any call may fail.
	stormy weather = "stormy"
)

// A site is one address and the succession of servers behind it.
type site struct {
	name      string
	weather   weather
	besiegers []echopb.EchoClient
	identity  *testcert.Identity // nil for plaintext
	ledger    *ledger

	// The site keeps its port through restarts, since another program could take it.
	listener net.Listener
	accepted chan net.Conn
	server   *godwit.Server // changed only by storm, while calls are made
	running  sync.WaitGroup

	mu      sync.Mutex
	sockets []*net.TCPConn // the latest, of both ends, for cutting
}

const keptSockets = 64

func newSite(t *testing.T, l *ledger, w weather, secure bool) *site {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &site{name: string(w), weather: w, ledger: l, listener: listener, accepted: make(chan net.Conn)}
	if secure {
		s.name, s.identity = s.name+" TLS", testcert.New(t)
	}
	s.start()
	closed := make(chan struct{})
	s.running.Go(func() { s.accept(closed) })
	t.Cleanup(func() {
		close(closed)
		_ = listener.Close()
		s.server.Stop()
		s.running.Wait()
	})
	return s
}

func (s *site) accept(closed <-chan struct{}) {
	for {
		conn, err := s.listener.Accept()
		if err != nil {
			return
		}
		select {
		case s.accepted <- s.keep(conn):
		case <-closed:
			_ = conn.Close()
		}
	}
}

func (s *site) dial(ctx context.Context, address string) (net.Conn, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	return s.keep(conn), nil
}

// keep returns conn unwrapped, so that the engine takes its path for real sockets.
func (s *site) keep(conn net.Conn) net.Conn {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sockets = append(s.sockets[max(0, len(s.sockets)-keptSockets+1):], conn.(*net.TCPConn))
	return conn
}

func (s *site) start() {
	handlers := service{ledger: s.ledger}
	options := []godwit.ServerOption{
		godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.Lean),
		godwit.HTTPHandler(handlers),
		godwit.WaitForHandlers(true),
		godwit.MaxBufferedBytes(1 << 40), // never reached, but the bytes are then counted
	}
	if s.identity != nil {
		options = append(options, godwit.TLSConfig(s.identity.Server()))
	}
	switch s.weather {
	case ageing:
		options = append(options, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 300 * time.Millisecond}))
	case besieged:
		options = append(options, godwit.MaxBufferedBytes(siegeLimit))
	}
	// Some sites are always short of window and slots.
	if secure := s.identity != nil; s.weather == calm && secure || s.weather == stormy && !secure {
		options = append(options, godwit.InitialWindowSize(64<<10), godwit.MaxConcurrentStreams(3))
	}
	server := godwit.NewServer(options...)
	echopb.RegisterEchoServer(server, handlers)
	s.server = server
	s.running.Go(func() {
		_ = server.Serve(&tenancy{site: s, over: make(chan struct{})}) // a quick restart may stop it before it starts
	})
}

// storm cuts connections and restarts the server until ctx is done.
func (s *site) storm(ctx context.Context, r *rand.Rand) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Duration(r.Int64N(int64(200 * time.Millisecond)))):
		}
		if r.IntN(8) == 0 {
			s.restart(time.Duration(r.IntN(3)) * 50 * time.Millisecond)
		} else {
			s.cut(r)
		}
	}
}

// restart gives calls a grace period, which may be zero.
func (s *site) restart(grace time.Duration) {
	old := s.server
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	_ = old.Shutdown(ctx) // running out of time is part of the test
	s.ledger.count("restarts")
	s.ledger.awaitRest(s.name+" (stopped)", old)
	s.start()
}

// cut closes one end of a connection, with a reset or an orderly close.
func (s *site) cut(r *rand.Rand) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, i := range r.Perm(len(s.sockets)) {
		if s.sockets[i].SetLinger(-r.IntN(2)) == nil { // it is still open
			_ = s.sockets[i].Close()
			s.ledger.count("cuts")
			return
		}
	}
}

// A tenancy is one server's use of a site's port.
type tenancy struct {
	site *site
	over chan struct{}
}

func (l *tenancy) Addr() net.Addr { return l.site.listener.Addr() }
func (l *tenancy) Close() error   { close(l.over); return nil }

func (l *tenancy) Accept() (net.Conn, error) {
	select {
	case conn := <-l.site.accepted:
		return conn, nil
	case <-l.over:
		return nil, net.ErrClosed
	}
}
