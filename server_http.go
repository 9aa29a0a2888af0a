package godwit

import (
	"cmp"
	"log/slog"
	"net/http"
	"time"

	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
	"github.com/godwit/godwit/internal/transport/mux"
	"github.com/godwit/godwit/internal/transport/nethttp"
)

// defaultHTTP1Idle is longer than common load balancers keep an idle connection
// (ten minutes at most), so that they close first and never race a request.
const defaultHTTP1Idle = 15 * time.Minute

func (s *Server) serveHTTP1(c *serverConn, g greeting, link stream.Link) {
	o := &s.options
	link.SetContext(s.beginConn(link))
	conn := nethttp.NewServerConn(g.conn, g.first, link, &nethttp.ServerConfig{
		Config: http1.Config{
			Handler: s.calls, Takes: s.calls.Claims,
			HeaderTimeout: o.connectionTimeout, MaxIdle: cmp.Or(o.conn.MaxIdle, defaultHTTP1Idle), MaxHeaderBytes: o.conn.MaxHeaderListSize,
		},
		MaxAge: mux.Varied(o.conn.MaxAge), MaxAgeGrace: o.conn.MaxAgeGrace,
		ErrorLog: slog.NewLogLogger(o.call.Logger.Handler(), slog.LevelError),
	})
	if !c.begin(conn) {
		conn.Drain()
	}
	conn.Serve()
	s.connEvent(link.Context, &stats.ConnEnd{})
	s.linger(c, conn, conn.Done())
}

// ServeHTTP answers a request that another HTTP server accepted, as Serve would
// have. It is for programs that must keep their own http.Server and middleware,
// whose context values and deadline handlers see. gRPC needs that server to speak HTTP/2.
//
// The options for credentials, keepalive, windows and connections apply only to
// Serve. A stop covers these requests too, and later ones get status 503.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if s.start() != nil {
		http.Error(w, "the server could not start; its log has the cause", http.StatusInternalServerError)
		return
	}
	if s.adopted != nil {
		r = r.WithContext(s.adopted.stock.Context(r.Context()))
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
	request nethttp.Mounted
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
	s.closed.totals.TotalStreams++
	s.removeConnLocked(&m.conn)
}
