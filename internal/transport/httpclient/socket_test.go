package httpclient

import (
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"
)

func TestSocketThatCarriesNoRequestIsDroppedBeforeAServerWouldCloseIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := new(pool)
		open := func() *pooledSocket {
			near, far := net.Pipe()
			go func() { _, _ = io.Copy(io.Discard, far) }()
			s := p.adopt(near)
			t.Cleanup(func() { _ = s.Close() })
			return s
		}
		used, spare := open(), open()
		if _, err := used.Write([]byte("first")); err != nil {
			t.Fatal(err)
		}
		time.Sleep(time.Second)
		if _, err := used.Write([]byte("second")); err != nil {
			t.Errorf("a socket in use was closed: %v", err)
		}
		// With nothing written, the request counts as unsent and is repeated.
		if _, err := spare.Write([]byte("late")); err == nil || spare.written.Load() > 0 {
			t.Errorf("the spare socket took %d bytes, with the error %v", spare.written.Load(), err)
		}
		if open := p.sockets.Load(); open != 1 {
			t.Errorf("the pool counts %d sockets", open)
		}
	})
}
