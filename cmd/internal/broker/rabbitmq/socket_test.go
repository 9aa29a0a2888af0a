package rabbitmq

import (
	"net"
	"testing"
	"time"
)

// During a resource alarm the library cannot extend its deadline, although the
// broker's heartbeats still arrive.
func TestSocketOutlivesTheLibrarysDeadline(t *testing.T) {
	near, far := net.Pipe()
	s := newSocket(near, nil)
	defer s.abort()
	if err := s.SetReadDeadline(time.Now().Add(-time.Second)); err != nil {
		t.Fatal(err)
	}
	go func() { _, _ = far.Write([]byte("heartbeat")) }()
	if _, err := s.Read(make([]byte, 16)); err != nil {
		t.Fatal(err)
	}
}
