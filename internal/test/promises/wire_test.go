package promises

import (
	"sync"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

func echoServer(t *testing.T, options ...godwit.ServerOption) (*godwit.Server, string) {
	server, listener := godwit.NewServer(options...), fixture.Listen(t)
	demo.Register(server)
	go func() { _ = server.Serve(tightListener{listener}) }()
	t.Cleanup(server.Stop)
	return server, listener.Addr().String()
}

// nginx fails a call whose last frames come in one read with the FIN.
func TestDrainedConnectionLetsItsPeerCloseFirst(t *testing.T) {
	server, address := echoServer(t)
	peer := h2test.Dial(t, address)
	peer.Open(1, echopb.Echo_Bidi_FullMethodName)
	peer.Ping()
	var stopping sync.WaitGroup
	defer stopping.Wait()
	stopping.Go(server.GracefulStop)
	peer.ExpectGoAway(http2.ErrCodeNo)
	peer.ExpectGoAway(http2.ErrCodeNo)

	began := time.Now()
	peer.Data(1, true, nil)
	peer.ExpectStatus(1, codes.OK)
	peer.ExpectClose()
	if waited := time.Since(began); waited < time.Second {
		t.Errorf("the FIN came %v behind the last reply", waited)
	}
	_ = peer.Conn.Close()
}

// Replies that have been framed belong to no call any more.
func TestConnectionThatReadsNothingIsClosedAtTheLimit(t *testing.T) {
	server, address := echoServer(t, godwit.MaxBufferedBytes(256<<10))
	peer := h2test.Dial(t, address, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 1 << 30})
	peer.WindowUpdate(0, 1<<30)
	s := &site{t: t, server: server}
	// This is an echopb.Message with a payload of 8 KiB.
	request := append([]byte{0x0a, 0x80, 0x40}, zeros[:8<<10]...)
	queued := func() int { return server.Snapshot().Connections[0].QueuedBytes }
	for id := uint32(1); queued() <= 256<<10; id += 2 {
		peer.Call(id, echopb.Echo_Unary_FullMethodName, request)
	}
	s.await("the connection to be closed", func() bool { return len(server.Snapshot().Connections) == 0 })
	if now := server.Snapshot(); now.BufferedBytes != 0 || now.EvictedCalls == 0 {
		t.Errorf("after the connection has gone: %+v", now)
	}
}
