package server

import (
	"cmp"
	"log/slog"
	"net/http"
	"time"

	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
	"github.com/godwit/godwit/internal/transport/httpserver"
	"github.com/godwit/godwit/internal/transport/mux"
)

// defaultHTTP1Idle is longer than common load balancers keep an idle connection
// (ten minutes at most), so that they close first and never race a request.
const defaultHTTP1Idle = 15 * time.Minute

func (s *Server) serveHTTP1(c *serverConn, g greeting, link stream.Link) {
	config := &s.config
	link.SetContext(s.beginConn(link))
	conn := httpserver.NewServerConn(g.conn, g.first, link, &httpserver.ServerConfig{
		Config: http1.Config{
			Handler: s.calls, Takes: s.calls.Claims,
			HeaderTimeout: config.ConnectionTimeout, MaxIdle: cmp.Or(config.Conn.MaxIdle, defaultHTTP1Idle), MaxHeaderBytes: config.Conn.MaxHeaderListSize,
		},
		MaxAge: mux.Varied(config.Conn.MaxAge), MaxAgeGrace: config.Conn.MaxAgeGrace,
		ErrorLog: slog.NewLogLogger(config.Call.Logger.Handler(), slog.LevelError),
	})
	if !c.begin(conn) {
		conn.Drain()
	}
	conn.Serve()
	s.connEvent(link.Context, &stats.ConnEnd{})
	s.linger(c, conn, conn.Done())
}

// ServeHTTP answers a request that another HTTP server accepted.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.start() != nil {
		http.Error(w, "the server could not start; its log has the cause", http.StatusInternalServerError)
		return
	}
	if s.stock != nil {
		r = r.WithContext(s.stock.Context(r.Context()))
	}
	m := &mountedRequest{server: s}
	m.conn.session = m
	m.request.Init(w, r, s.draining, s.ledger)
	if !s.track(&m.conn) && !s.trackEnrolled(&m.conn, r) {
		http.Error(w, "the server is stopping", http.StatusServiceUnavailable)
		return
	}
	defer m.end()
	m.request.Serve(s.calls)
}

// A mountedRequest is a request to ServeHTTP. To a stop it is a connection, with
// no socket.
type mountedRequest struct {
	conn    serverConn
	server  *Server
	request httpserver.Mounted
	closed  bool // guarded by the server's mu
}

func (*mountedRequest) Stats() stream.ConnStats { return stream.ConnStats{} }

// Drain has nothing to do: the request watches the server's own channel.
func (*mountedRequest) Drain() {}

func (m *mountedRequest) Abort(error) {
	m.request.Abort()
	s := m.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if !m.closed {
		m.closed = true
		s.closed.lingering++
		s.notifyLocked()
	}
}

// end takes the request out of the server once its handler has returned.
func (m *mountedRequest) end() {
	overdue := m.request.Overdue()
	if overdue == nil {
		m.leave()
		return
	}
	go func() {
		<-overdue
		m.leave()
	}()
}

func (m *mountedRequest) leave() {
	s := m.server
	s.mu.Lock()
	defer s.mu.Unlock()
	if m.closed {
		s.closed.lingering--
	}
	m.closed = true
	s.closed.totals.Streams++
	s.removeConnLocked(&m.conn)
}
