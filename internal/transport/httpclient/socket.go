package httpclient

import (
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/internal/transport/socket"
)

// A pooledSocket counts what is written to it, and itself among its pool's.
type pooledSocket struct {
	*socket.Watched
	pool    *pool
	written atomic.Uint64
	leave   sync.Once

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
