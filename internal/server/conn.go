package server

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/tlsinfo"
	"github.com/godwit/godwit/internal/transport/h2"
	"github.com/godwit/godwit/internal/transport/lean"
	"github.com/godwit/godwit/internal/transport/memory"
	"github.com/godwit/godwit/internal/transport/mux"
	"github.com/godwit/godwit/internal/transport/socket"
)

// A session is a connection once its protocol is known.
type session interface {
	// Drain ends the connection when its calls have ended.
	Drain()
	// Abort closes it now.
	Abort(cause error)
	Stats() stream.ConnStats
}

// A serverConn is a connection from its accept until its last handler returns.
type serverConn struct {
	raw net.Conn // nil for a request to ServeHTTP
	// patient makes a graceful stop wait for the whole handshake, as grpc-go's does.
	patient bool

	mu       sync.Mutex // guards the fields below
	session  session    // nil during the handshake
	stopping bool
	grace    *time.Timer // ends a handshake that holds up a graceful stop
	settled  bool        // the handshake is over
}

// begin ends the handshake, with nil if it failed. It reports false if the server
// began to stop meanwhile.
func (c *serverConn) begin(s session) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.session, c.settled = s, true
	if c.grace != nil {
		c.grace.Stop()
	}
	return !c.stopping
}

func (c *serverConn) stop() session {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.stopping = true
	return c.session
}

// handshakeGrace is how long a draining server gives a connection that is still
// in its handshake. A client that is merely mid-way is then told to go away in
// good order, and an idle one, such as a browser's spare, does not hold up the stop.
const handshakeGrace = time.Second

func (c *serverConn) drain() {
	if s := c.stop(); s != nil {
		s.Drain()
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.patient && !c.settled && c.grace == nil {
		c.grace = time.AfterFunc(handshakeGrace, func() {
			if c.stop() == nil {
				_ = c.raw.Close() // Its goroutine sees the failure.
			}
		})
	}
}

func (c *serverConn) abort() {
	s := c.stop()
	if c.raw != nil {
		_ = c.raw.Close() // This comes first, so that TLS does not wait to say goodbye.
	}
	if s != nil {
		s.Abort(grpc.ErrServerStopped)
	}
}

// startConn serves raw on a new goroutine, with the server's credentials if secure.
func (s *Server) startConn(raw net.Conn, secure bool) bool {
	c := &serverConn{raw: raw, patient: s.stock != nil && !s.config.Web.takesHTTP1()}
	if !s.track(c) {
		_ = raw.Close() // it was never used
		return false
	}
	go s.serveConn(c, secure)
	return true
}

// track reports false if the server is stopping, or cannot start.
func (s *Server) track(c *serverConn) bool {
	return s.start() == nil && s.addConn(c)
}

// DialInProcess returns a connection to s that has no socket and no handshake.
func (s *Server) DialInProcess() (net.Conn, error) {
	if err := s.start(); err != nil {
		return nil, err
	}
	client, server := memory.Pipe()
	if !s.startConn(server, false) {
		return nil, grpc.ErrServerStopped
	}
	return client, nil
}

func (s *Server) serveConn(c *serverConn, secure bool) {
	var deadline time.Time
	if timeout := s.config.ConnectionTimeout; timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	greeted, err := s.greet(c.raw, secure, deadline)
	if err != nil {
		c.begin(nil)
		if !errors.Is(err, credentials.ErrConnDispatched) { // the credentials kept it
			s.config.Call.Logger.Debug("godwit: handshake failed", "peer", c.raw.RemoteAddr(), "error", err)
			// Credentials may count the connections that they have wrapped.
			_ = greeted.conn.Close()
			_ = c.raw.Close()
		}
		s.removeConn(c)
		return
	}
	link := s.newLink(greeted)
	if s.ledger != nil {
		s.logTuning(socket.LimitUnsent(c.raw))
	}
	switch greeted.speaks {
	case speaksHTTP1:
		s.serveHTTP1(c, greeted, link)
	case speaksLean:
		s.serveMux(c, greeted, link, deadline, lean.Name, lean.Start)
	default:
		s.serveMux(c, greeted, link, deadline, h2.Name, h2.Start)
	}
}

// logTuning reports a socket option that was not set. The connection works without it.
func (s *Server) logTuning(err error) {
	if err != nil {
		s.config.Call.Logger.Debug("godwit: a socket option is not set", "error", err)
	}
}

func (s *Server) newLink(g greeting) stream.Link {
	link := stream.Link{Local: g.conn.LocalAddr(), Remote: g.conn.RemoteAddr(), HTTPMajor: 2, Draining: s.draining}
	if info, ok := g.auth.(credentials.TLSInfo); ok {
		link.TLS = &info.State
	}
	link.Lean = g.speaks == speaksLean
	link.Peer = s.ledger.NewPeer(link.Remote, g.speaks != speaksHTTP1)
	link.Context = context.Background()
	if s.stock != nil {
		link.Context = s.stock.Context(link.Context)
	}
	link.Context = peer.NewContext(link.Context, &peer.Peer{Addr: link.Remote, LocalAddr: link.Local, AuthInfo: g.auth})
	return link
}

// beginConn tells the stats handlers of a connection, and returns the context that they gave it.
func (s *Server) beginConn(link stream.Link) context.Context {
	ctx := link.Context
	for _, h := range s.config.Call.Stats {
		ctx = h.TagConn(ctx, &stats.ConnTagInfo{RemoteAddr: link.Remote, LocalAddr: link.Local})
	}
	s.connEvent(ctx, &stats.ConnBegin{})
	return ctx
}

func (s *Server) connEvent(ctx context.Context, event stats.ConnStats) {
	for _, h := range s.config.Call.Stats {
		h.HandleConn(ctx, event)
	}
}

func (s *Server) serveMux(c *serverConn, g greeting, link stream.Link, deadline time.Time, name string, start func(*mux.Conn)) {
	config := s.connConfig
	if config.Time > 0 {
		s.logTuning(socket.SetUserTimeout(c.raw, config.Timeout, config.Time))
	}
	if s.config.Creds == nil && s.config.TLS != nil || tlsinfo.IsStock(s.config.Creds) {
		g.conn = socket.Exclusive(g.conn)
	}
	conn := mux.NewServer(name, g.conn, config, link, s.calls, s.workers)
	start(&conn.Conn)
	if !deadline.IsZero() {
		conn.ExpectSettings(deadline)
	}
	if !c.begin(conn) {
		conn.Drain()
	}
	// A port scan or a load balancer's probe is no connection to a stats handler.
	var ctx context.Context
	if len(s.config.Call.Stats) > 0 && g.awaitPreface() {
		ctx = s.beginConn(link)
		conn.SetContext(ctx)
	}
	// On a new goroutine, which leaves the handshake's stack behind.
	go conn.Read(g.first, func(err error) {
		if violation, ok := errors.AsType[*mux.Violation](err); ok {
			s.config.Call.Logger.Debug("godwit: closed a connection for its peer's fault", "peer", c.raw.RemoteAddr(), "error", violation)
		}
		if ctx != nil {
			s.connEvent(ctx, &stats.ConnEnd{})
		}
		s.linger(c, conn, conn.Done())
	})
}

// linger keeps a closed connection until done says that its handlers have
// returned. They may outlive it, and only some stops wait for them.
func (s *Server) linger(c *serverConn, conn session, done <-chan struct{}) {
	s.beginLingering()
	<-done
	final := conn.Stats()
	s.mu.Lock()
	defer s.mu.Unlock()
	count(&s.closed.totals, final)
	s.endLingeringLocked(c)
}
