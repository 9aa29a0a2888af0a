package rabbitmq

import (
	"crypto/tls"
	"net"
	"runtime"
	"sync"
	"time"
)

const (
	// maxUnsent is how much may wait for the kernel before publishers block.
	maxUnsent = 256 << 10
	// maxSilence is three of the broker's heartbeats, which come twice a period.
	maxSilence = 3 * heartbeat / 2
)

// A socket gathers writes. The AMQP library flushes after every publish and
// ack; sending what has piled up in one system call saves CPU here and in the
// broker, and delays little, because an idle writer waits for no timer.
type socket struct {
	net.Conn
	// tcp is closed directly, since closing TLS would wait to write an alert.
	tcp    net.Conn
	closed chan struct{}

	mu      sync.Mutex
	changed sync.Cond
	unsent  []byte
	err     error
}

func newSocket(tcp net.Conn, config *tls.Config) *socket {
	s := &socket{Conn: tcp, tcp: tcp, closed: make(chan struct{})}
	if config != nil {
		s.Conn = tls.Client(tcp, config)
	}
	s.changed.L = &s.mu
	go s.send()
	return s
}

// SetReadDeadline leaves the deadline to Read. The library extends it from the
// goroutine that sends heartbeats, which is stuck while the broker pushes back,
// so it would take a resource alarm for a dead broker.
func (s *socket) SetReadDeadline(time.Time) error { return nil }

// SetDeadline is how the library would clear Read's deadline after the handshake.
func (s *socket) SetDeadline(time.Time) error { return nil }

func (s *socket) Read(p []byte) (int, error) {
	_ = s.tcp.SetReadDeadline(time.Now().Add(maxSilence)) // It fails only where the read will.
	n, err := s.Conn.Read(p)
	if err != nil {
		s.fail(err)
	}
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.err == nil && len(s.unsent) >= maxUnsent {
		s.changed.Wait()
	}
	if s.err != nil {
		return 0, s.err
	}
	s.unsent = append(s.unsent, p...)
	s.changed.Broadcast()
	return len(p), nil
}

func (s *socket) send() {
	var batch []byte
	for {
		s.mu.Lock()
		for s.err == nil && len(s.unsent) == 0 {
			s.changed.Wait()
		}
		// The first publisher of a burst wakes this goroutine, which would run
		// ahead of the rest. In bench/broker, yielding once saves 7 writes in 10.
		s.mu.Unlock()
		runtime.Gosched()
		s.mu.Lock()
		batch, s.unsent = s.unsent, batch[:0]
		err := s.err
		s.changed.Broadcast()
		s.mu.Unlock()
		if err == nil {
			_, err = s.Conn.Write(batch)
		}
		if err != nil {
			s.fail(err)
			return
		}
	}
}

// Close drops what is unsent. An orderly AMQP close has had its answer by
// then, so everything before it has arrived.
func (s *socket) Close() error {
	s.abort()
	return nil
}

func (s *socket) abort() { s.fail(net.ErrClosed) }

func (s *socket) fail(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.err == nil {
		s.err = err
		_ = s.tcp.Close() // The first error is the one that matters.
		close(s.closed)
		s.changed.Broadcast()
	}
}

func (s *socket) failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.err
}
