// Package httpserver makes streams of the requests that net/http has parsed: those
// on an HTTP/1.1 connection of ours, and those that another server hands to ServeHTTP.
package httpserver

import (
	"context"
	"io"
	"log"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
	"github.com/godwit/godwit/internal/transport/socket"
)

// ServerConfig holds what an HTTP/1.1 connection serves, and its limits. A zero limit
// means none, except that a zero MaxHeaderBytes means net/http's 1 MiB.
type ServerConfig struct {
	http1.Config
	MaxAge, MaxAgeGrace time.Duration
	ErrorLog            *log.Logger
}

// A ServerConn serves one HTTP/1.1 connection. Package http1 has it for as long as
// its requests are plain calls, and then an http.Server of its own, which is
// small and can be drained apart from the others.
type ServerConn struct {
	config *ServerConfig
	link   stream.Link
	plain  *http1.ServerConn
	socket servedSocket
	server http.Server
	cancel context.CancelFunc
	spent  bool // No further request may be served. Only ServeHTTP uses it.

	active atomic.Int64
	total  atomic.Uint64

	draining, hijacked chan struct{}
	overdue            sync.WaitGroup // handlers that run on after their responses
	done               chan struct{}  // the last handler has finished with the connection

	mu              sync.Mutex    // guards the fields below
	idle            bool          // net/http is waiting for the next request.
	lastRequestTime time.Duration // zero until the connection drains
	lastRequest     *time.Timer   // closes a draining connection that stays idle
}

// NewServerConn prepares to serve conn, from which first has already been read.
func NewServerConn(conn net.Conn, first []byte, link stream.Link, config *ServerConfig) *ServerConn {
	c := &ServerConn{
		config: config, link: link,
		socket:   servedSocket{Watched: socket.Watch(conn), first: first},
		draining: make(chan struct{}), hijacked: make(chan struct{}), done: make(chan struct{}),
	}
	c.link.HTTPMajor, c.link.Draining, c.link.CostlyWatch = 1, c.draining, true
	plain := config.Config
	plain.Overdue = &c.overdue
	c.plain = http1.NewServerConn(conn, &c.link, plain)
	base, cancel := context.WithCancel(stream.WithDraining(link.Context, c.draining))
	c.cancel = cancel
	c.server = http.Server{
		Handler: c, Protocols: new(http.Protocols), ErrorLog: config.ErrorLog, DisableGeneralOptionsHandler: true,
		ReadHeaderTimeout: config.HeaderTimeout, IdleTimeout: config.MaxIdle, MaxHeaderBytes: config.MaxHeaderBytes,
		BaseContext: func(net.Listener) context.Context { return base },
		ConnState:   c.onState,
	}
	c.server.Protocols.SetHTTP1(true)
	return c
}

func (c *ServerConn) onState(_ net.Conn, state http.ConnState) {
	c.mu.Lock()
	c.idle = state == http.StateIdle
	c.timeIdlenessLocked()
	c.mu.Unlock()
	if state == http.StateHijacked {
		c.socket.framing.off.Store(true)
		close(c.hijacked)
	}
	if state == http.StateHijacked || state == http.StateClosed {
		go c.finish()
	}
}

func (c *ServerConn) finish() {
	c.overdue.Wait()
	close(c.done)
}

// Serve returns when the connection has closed. As with net/http's Shutdown,
// draining does not wait for a connection that a handler has hijacked.
func (c *ServerConn) Serve() {
	if age := c.config.MaxAge; age > 0 {
		defer time.AfterFunc(age, c.growOld).Stop()
		if grace := c.config.MaxAgeGrace; grace > 0 {
			defer time.AfterFunc(age+grace, func() { c.Abort(nil) }).Stop()
		}
	}
	go c.serveRequests() // a handler may outlast the socket
	select {
	case <-c.socket.Closed():
		c.cancel()
	case <-c.hijacked:
		select {
		case <-c.socket.Closed():
		case <-c.draining:
		}
	}
}

func (c *ServerConn) serveRequests() {
	var rest []byte
	defer func() { // This runs after a handler's runtime.Goexit too.
		if rest == nil {
			_ = c.socket.Close() // there is nobody to tell
			c.finish()
		}
	}()
	rest = c.plain.Serve(c.socket.first)
	if rest != nil {
		c.socket.first = rest
		_ = c.server.Serve(&onlyListener{c.socket.LocalAddr(), &c.socket}) // It returns at its second Accept.
	}
}

// ServeHTTP implements http.Handler.
func (c *ServerConn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if c.spent { // a handler has removed "Connection: close"
		panic(http.ErrAbortHandler)
	}
	c.spent = c.socket.framing.doubts(r)
	if c.spent {
		w.Header().Set("Connection", "close")
	}
	if isClosed(c.draining) {
		c.server.SetKeepAlivesEnabled(false)
	}
	if r.Method == http.MethodOptions && r.RequestURI == "*" {
		return // net/http would answer this itself, but without the check above.
	}
	c.total.Add(1)
	c.active.Add(1)
	defer c.active.Add(-1)
	r.TLS = c.link.TLS // net/http cannot see through the socket's wrapper
	s := new(requestStream)
	s.init(w, r, &c.link)
	defer c.countOverdue(s)
	s.serve(c.config.Handler)
}

func (c *ServerConn) countOverdue(s *requestStream) {
	if s.overdue != nil {
		c.overdue.Go(func() { <-s.overdue })
	}
}

// Done is closed once the connection's last handler has returned or hijacked it.
func (c *ServerConn) Done() <-chan struct{} { return c.done }

// Abort closes the connection now.
func (c *ServerConn) Abort(error) {
	_ = c.socket.Close() // there is nothing else to try
	c.plain.Abort()
	c.cancel()
}

// Stats returns the connection's state now.
func (c *ServerConn) Stats() stream.ConnStats {
	active, total := c.plain.Counts()
	return stream.ConnStats{
		Transport: "http/1.1", Local: c.link.Local, Remote: c.link.Remote,
		Streams: active + int(c.active.Load()), TotalStreams: total + c.total.Load(),
	}
}

// An onlyListener accepts one connection.
type onlyListener struct {
	addr net.Addr
	conn net.Conn
}

func (l *onlyListener) Addr() net.Addr { return l.addr }
func (*onlyListener) Close() error     { return nil }

func (l *onlyListener) Accept() (net.Conn, error) {
	conn := l.conn
	if conn == nil {
		return nil, io.EOF
	}
	l.conn = nil
	return conn, nil
}

// A servedSocket gives back the bytes that were read before net/http had it, and keeps the
// optional methods that net/http looks for.
type servedSocket struct {
	*socket.Watched
	first   []byte
	framing framingWatch
}

func (s *servedSocket) Read(p []byte) (n int, err error) {
	if len(s.first) == 0 {
		n, err = s.Conn.Read(p)
	} else {
		n = copy(p, s.first)
		s.first = s.first[n:]
	}
	if len(s.first) == 0 && s.first != nil {
		s.first = nil // Its memory can go.
	}
	s.framing.scan(p[:n])
	return n, err
}

// ReadFrom lets files go out by sendfile.
func (s *servedSocket) ReadFrom(r io.Reader) (int64, error) { return io.Copy(s.Conn, r) }

// CloseWrite lets a last response arrive before the reset that unread input causes.
func (s *servedSocket) CloseWrite() error {
	if half, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		return half.CloseWrite()
	}
	return nil
}
