package wire

import (
	"net"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// A plainListener wraps its connections, and counts what reaches the wrappers.
type plainListener struct {
	net.Listener
	transfers, closes atomic.Int32
}

func (l *plainListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &plainConn{Conn: conn, listener: l}, nil
}

type plainConn struct {
	net.Conn
	listener *plainListener
	once     sync.Once
}

func (c *plainConn) PlainSocket() net.Conn { return c.Conn }

func (c *plainConn) Read(p []byte) (int, error) {
	c.listener.transfers.Add(1)
	return c.Conn.Read(p)
}

func (c *plainConn) Write(p []byte) (int, error) {
	c.listener.transfers.Add(1)
	return c.Conn.Write(p)
}

func (c *plainConn) Close() error {
	c.once.Do(func() { c.listener.closes.Add(1) })
	return c.Conn.Close()
}

// finishDrain answers a draining server, and wants it to hang up.
func finishDrain(peer *h2test.Peer) {
	peer.ExpectGoAway(http2.ErrCodeNo)
	peer.ExpectClose()
}

func TestPlainSocketBypassesItsWrapperButForClose(t *testing.T) {
	listener := &plainListener{Listener: fixture.Listen(t)}
	server := serveOn(t, listener, nil)
	peer := h2test.Dial(t, server.addr)
	wantHealthy(t, peer, 1)
	peer.Call(3, unaryMethod, encodeMessage(40_000))
	peer.ExpectReply(3, encodeMessage(40_000))

	stopped := background(server.GracefulStop)
	finishDrain(peer)
	_ = peer.Conn.Close()
	fixture.Await(t, stopped, "GracefulStop")
	if transfers, closes := listener.transfers.Load(), listener.closes.Load(); transfers != 0 || closes != 1 {
		t.Errorf("the wrapper saw %d reads and writes, and %d closes", transfers, closes)
	}
}

func idleReaders() int {
	stacks := make([]byte, 4<<20)
	return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "socket.(*direct).await(")
}

func TestConnectionsGoOnAfterTheirReadersMove(t *testing.T) {
	gate := newGate(t)
	server := startServer(t, gate.handle)
	var calling, streaming, leaving, drained *h2test.Peer
	for _, peer := range []**h2test.Peer{&calling, &streaming, &leaving, &drained} {
		*peer = h2test.Dial(t, server.addr)
		wantHealthy(t, *peer, 1)
	}
	openBidi(streaming, 3)
	leaving.Open(3, customMethod)
	abandoned := fixture.Await(t, gate.started, "the handler")
	for deadline := time.Now().Add(h2test.Patience); idleReaders() < 4; time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("%d of 4 readers have moved", idleReaders())
		}
	}

	wantHealthy(t, calling, 3)
	exchange(streaming, 3)
	streaming.Data(3, true, nil)
	streaming.ExpectStatus(3, codes.OK)
	for _, peer := range []*h2test.Peer{calling, streaming, leaving} {
		_ = peer.Conn.Close()
	}
	fixture.Await(t, abandoned.Done(), "the call of a closed connection to be cancelled")
	close(gate.release)

	stopped := background(server.GracefulStop)
	finishDrain(drained)
	_ = drained.Conn.Close()
	fixture.Await(t, stopped, "GracefulStop")
}
