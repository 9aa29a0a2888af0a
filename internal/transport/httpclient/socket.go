package httpclient

import (
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/internal/transport/socket"
)

var errClosedWhileIdle = errors.New("the server has closed the idle socket")

// A pooledSocket counts what is written to it, and itself among its pool's.
type pooledSocket struct {
	*socket.Watched
	pool    *pool
	written atomic.Uint64
	leave   sync.Once
	// doubted says that the server may have closed the socket, unknown to net/http, whose
	// reader can lag on a busy machine. A write would succeed, and its request be lost.
	doubted atomic.Bool

	// net/http keeps a socket whose request found another one first. expiry closes it,
	// unless the first write comes before. Whichever of the two runs first settles that.
	expiry *time.Timer
	first  sync.Once
}

func (p *pool) adopt(dialed net.Conn) *pooledSocket {
	p.sockets.Add(1)
	s := &pooledSocket{Watched: socket.Watch(dialed), pool: p}
	s.expiry = time.AfterFunc(unusedSocketLife, func() {
		s.first.Do(func() { _ = s.release() }) // Nothing was written, so nothing is lost.
	})
	return s
}

func (s *pooledSocket) Write(p []byte) (int, error) {
	s.first.Do(func() { s.expiry.Stop() })
	doubted := s.doubted.Swap(false)
	if doubted && socket.PeerHasClosed(s.Conn) {
		return 0, errClosedWhileIdle
	}
	n, err := s.Conn.Write(p)
	s.written.Add(uint64(n))
	return n, err
}

func (s *pooledSocket) Close() error {
	s.expiry.Stop()
	return s.release()
}

func (s *pooledSocket) release() error {
	s.leave.Do(func() { s.pool.sockets.Add(-1) })
	return s.Watched.Close()
}
