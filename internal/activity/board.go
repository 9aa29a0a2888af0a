// Package activity keeps what an operator asks first about a server: which methods are
// busy, failing or slow, and which calls have run longest. Its memory grows with the
// registered methods and the running calls, and with nothing that a peer can make up.
// It knows neither the engine nor the page that shows it.
package activity

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
)

// Unregistered is the name under which the calls of all unregistered methods count.
const Unregistered = "(unregistered methods)"

// A Switch holds a server's Board while anyone watches it. The zero Switch is off.
type Switch struct {
	board atomic.Pointer[Board]

	mu       sync.Mutex // guards watchers, and changes to board
	watchers int
}

// Board returns nil while nobody watches, and for a nil Switch.
func (s *Switch) Board() *Board {
	if s == nil {
		return nil
	}
	return s.board.Load()
}

// Watch has calls counted until stop is called, which may be more than once.
func (s *Switch) Watch() (board *Board, stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchers == 0 {
		s.board.Store(&Board{began: time.Now()})
	}
	s.watchers++
	return s.board.Load(), sync.OnceFunc(s.leave)
}

func (s *Switch) leave() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.watchers--
	if s.watchers == 0 {
		s.board.Store(nil)
	}
}

// A Board is told of every call's beginning and end. It is safe for concurrent use.
type Board struct {
	began   time.Time // all other times count from here
	methods sync.Map  // from a name to its *method
}

type method struct {
	board *Board

	mu sync.Mutex // guards the fields below, and the links of the running calls
	// The running calls form a list from the oldest to the newest.
	oldest, newest *Call
	running        int
	recent         recent
}

// A Call is one that has begun.
type Call struct {
	method         *method
	peer           net.Addr
	began          time.Duration
	previous, next *Call
}

// Begin records a call from peer, which may be nil.
func (b *Board) Begin(name string, peer net.Addr) *Call {
	found, ok := b.methods.Load(name)
	if !ok {
		found, _ = b.methods.LoadOrStore(strings.Clone(name), &method{board: b})
	}
	m := found.(*method)
	c := &Call{method: m, peer: peer, began: time.Since(b.began)}

	m.mu.Lock()
	defer m.mu.Unlock()
	c.previous = m.newest
	if m.newest != nil {
		m.newest.next = c
	} else {
		m.oldest = c
	}
	m.newest = c
	m.running++
	return c
}

// End records how the call ended. It must be called once.
func (c *Call) End(code codes.Code) {
	m := c.method
	now := time.Since(m.board.began)

	m.mu.Lock()
	defer m.mu.Unlock()
	if c.previous != nil {
		c.previous.next = c.next
	} else {
		m.oldest = c.next
	}
	if c.next != nil {
		c.next.previous = c.previous
	} else {
		m.newest = c.previous
	}
	m.running--
	m.recent.add(now, ending{peer: c.peer, took: now - c.began, code: code})
}
