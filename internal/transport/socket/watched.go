package socket

import (
	"net"
	"sync"
)

// A Watched is a connection that tells when it has been closed, for those who
// have lent it to net/http.
type Watched struct {
	net.Conn
	closed chan struct{}
	once   sync.Once
}

// Watch returns conn as a Watched.
func Watch(conn net.Conn) *Watched { return &Watched{Conn: conn, closed: make(chan struct{})} }

// Closed is closed by the first call of Close.
func (w *Watched) Closed() <-chan struct{} { return w.closed }

// Close implements net.Conn.
func (w *Watched) Close() error {
	w.once.Do(func() { close(w.closed) })
	return w.Conn.Close()
}
