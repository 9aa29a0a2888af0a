package pools

import (
	"context"
	"errors"
	"net"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/fixture"
)

var dialFaults = map[string]error{
	"no descriptor": syscall.EMFILE,
	"refused":       syscall.ECONNREFUSED,
	"unknown":       errors.New("the proxy is unwell"),
}

func wantConnections(t *testing.T, conn *godwit.ClientConn, want uint64) {
	t.Helper()
	if got := conn.Snapshot().TotalConnections; got != want {
		t.Errorf("the client has made %d connections, want %d", got, want)
	}
}

func TestCallWhoseDialFailsTakesASocketOfThePool(t *testing.T) {
	for name, fault := range dialFaults {
		t.Run(name, func(t *testing.T) {
			b, d := startBackend(t), new(dialer)
			conn := connect(t, []string{b.address}, overHTTP1(d.option())...)
			held := b.hold(t, conn, 3)
			d.faults.Store(b.address, fault)
			result := make(chan error)
			go func() { result <- call(fixture.Context(t), conn, "hi") }()
			fixture.Until(t, "a dial to fail", func() bool { return d.failures.Load() > 0 })
			b.release()
			held()
			if err := errors.Join(<-result, call(fixture.Context(t), conn, "hi")); err != nil {
				t.Error(err)
			}
			wantConnections(t, conn, 1)
		})
	}
}

func TestFailedDialIsRepeated(t *testing.T) {
	b, d := startBackend(t), new(dialer)
	conn := connect(t, []string{b.address}, overHTTP1(d.option())...)
	held := b.hold(t, conn, 1)
	d.faults.Store(b.address, dialFaults["unknown"])
	result := make(chan error)
	go func() { result <- upload(fixture.Context(t), conn) }()
	fixture.Until(t, "a dial to fail", func() bool { return d.failures.Load() > 0 })
	d.faults.Clear()
	if err := <-result; err != nil {
		t.Error(err)
	}
	wantConnections(t, conn, 1)
	b.release()
	held()
}

func TestLastingShortageFailsTheCallAndKeepsThePool(t *testing.T) {
	t.Parallel()
	b, d := startBackend(t), new(dialer)
	conn := connect(t, []string{b.address}, overHTTP1(d.option())...)
	held := b.hold(t, conn, 1)
	d.faults.Store(b.address, syscall.EMFILE)
	if err := call(fixture.Context(t), conn, "hi"); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v, want Unavailable", err)
	}
	b.release()
	held()
	if err := call(fixture.Context(t), conn, "hi"); err != nil {
		t.Error(err)
	}
	wantConnections(t, conn, 1)
}

func TestCallsLeaveAServerThatCannotBeDialed(t *testing.T) {
	for name, c := range map[string]struct {
		fault error
		call  func(*testing.T, *godwit.ClientConn)
	}{
		"a unary call": {dialFaults["unknown"], func(t *testing.T, conn *godwit.ClientConn) {
			if err := call(fixture.Context(t), conn, "hi"); err != nil {
				t.Error(err)
			}
		}},
		"an upload": {syscall.ECONNREFUSED, func(t *testing.T, conn *godwit.ClientConn) {
			if err := upload(fixture.Context(t), conn); err != nil {
				t.Error(err)
			}
		}},
		"calls in a hurry": {syscall.ECONNREFUSED, func(t *testing.T, conn *godwit.ClientConn) {
			fixture.Until(t, "a call to succeed", func() bool {
				ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
				defer cancel()
				return call(ctx, conn, "hi") == nil
			})
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			lost, spare, d := startBackend(t), startBackend(t), new(dialer)
			conn := connect(t, []string{lost.address, spare.address}, overHTTP1(d.option())...)
			held := lost.hold(t, conn, 1)
			d.faults.Store(lost.address, c.fault)
			c.call(t, conn)
			lost.release()
			held()
		})
	}
}

func TestCallsLeaveAStoppedServer(t *testing.T) {
	stopped, spare := startBackend(t), startBackend(t)
	conn := connect(t, []string{stopped.address, spare.address}, overHTTP1()...)
	if err := call(fixture.Context(t), conn, "hi"); err != nil {
		t.Fatal(err)
	}
	stopped.Stop()
	fixture.Until(t, "a call to succeed", func() bool { return call(fixture.Context(t), conn, "hi") == nil })
}

// A deafSocket fails its writes once it is told to, as if it had just been closed.
type deafSocket struct {
	net.Conn
	deaf *atomic.Bool
}

func (s deafSocket) Write(p []byte) (int, error) {
	if s.deaf.Swap(false) {
		return 0, syscall.EPIPE
	}
	return s.Conn.Write(p)
}

func TestRequestOfWhichNothingWasWrittenIsRepeated(t *testing.T) {
	b, deaf := startBackend(t), new(atomic.Bool)
	conn := connect(t, []string{b.address}, overHTTP1(godwit.WithContextDialer(func(ctx context.Context, address string) (net.Conn, error) {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return deafSocket{socket, deaf}, err
	}))...)
	deaf.Store(true)
	if err := call(fixture.Context(t), conn, "hi"); err != nil {
		t.Errorf("on a new socket: %v", err)
	}
	deaf.Store(true)
	if err := upload(fixture.Context(t), conn); err != nil {
		t.Errorf("on an idle socket: %v", err)
	}
}

func TestFailedExtraConnectionHarmsNoOther(t *testing.T) {
	b, d := startBackend(t, godwit.MaxConcurrentStreams(1)), new(dialer)
	conn := connect(t, []string{b.address}, plaintext, d.option(), godwit.WithMaxConnectionsPerAddress(3))
	held := b.hold(t, conn, 2)
	d.faults.Store(b.address, syscall.ECONNREFUSED)
	result := make(chan error)
	go func() { result <- call(fixture.Context(t), conn, "hi") }()
	fixture.Until(t, "a dial to fail", func() bool { return d.failures.Load() > 0 })
	b.release()
	held()
	if err := <-result; err != nil {
		t.Error(err)
	}
	wantConnections(t, conn, 2)
	if open := len(conn.Snapshot().Connections); open != 2 {
		t.Errorf("%d connections are open, want 2", open)
	}
}
