package httpclient

import (
	"io"
	"net"
	"net/http/httptrace"
	"testing"
	"time"
)

func TestNothingIsWrittenToAnIdleSocketThatTheServerHasClosed(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	near, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	s := new(pool).adopt(near)
	s.expiry.Stop()
	defer s.Close()
	far, err := listener.Accept()
	if err != nil {
		t.Fatal(err)
	}
	request := func() (int, error) {
		new(claim).take(httptrace.GotConnInfo{Conn: s, IdleTime: time.Second})
		return s.Write([]byte("x"))
	}
	if _, err := request(); err != nil {
		t.Fatalf("an open socket refused a request: %v", err)
	}
	if _, err := io.ReadFull(far, make([]byte, 1)); err != nil {
		t.Fatal(err)
	}
	_ = far.Close()
	_, _ = io.ReadAll(near) // This waits until the close has arrived.
	if n, err := request(); n > 0 || err == nil {
		t.Errorf("a closed socket took %d bytes, with the error %v", n, err)
	}
}
