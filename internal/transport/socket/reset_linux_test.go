package socket

import (
	"errors"
	"net"
	"syscall"
	"testing"
	"time"
)

type consumerFunc func([]byte) (int, error)

func (f consumerFunc) Consume(p []byte) (int, error) { return f(p) }

func TestAnExpectedResetIsNoticedWithoutTheIdlePeriod(t *testing.T) {
	l, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	near, err := net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	far, err := l.AcceptTCP()
	if err != nil {
		t.Fatal(err)
	}
	defer far.Close()
	_, err = near.Write([]byte("goodbye"))
	if err := errors.Join(err, near.SetLinger(0), near.Close()); err != nil {
		t.Fatal(err)
	}
	// The poller must have seen the reset before the read, or it would report it afterwards.
	time.Sleep(20 * time.Millisecond)

	reader, ended := New(far), make(chan error, 1)
	go func() {
		ended <- reader.ReadInto(consumerFunc(func(p []byte) (int, error) {
			reader.ExpectEnd()
			return len(p), far.SetReadDeadline(time.Time{}) // No idle period will end.
		}), nil)
	}()
	select {
	case err := <-ended:
		if !errors.Is(err, syscall.ECONNRESET) {
			t.Errorf("reading ended with %v", err)
		}
	case <-time.After(20 * time.Second):
		t.Error("the reset was missed")
	}
}
