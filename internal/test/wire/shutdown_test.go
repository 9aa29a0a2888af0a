package wire

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// background runs f, and closes the channel when it returns.
func background(f func()) <-chan struct{} {
	done := make(chan struct{})
	go func() { f(); close(done) }()
	return done
}

func pending(t *testing.T, done <-chan struct{}, what string) {
	t.Helper()
	select {
	case <-done:
		t.Fatal(what)
	case <-time.After(50 * time.Millisecond):
	}
}

func TestGracefulStopTranscript(t *testing.T) {
	server := startServer(t, nil)
	peer := h2test.Dial(t, server.addr)
	openBidi(peer, 1)
	peer.Ping() // settles any window probe
	peer.HoldPings = true
	stopped := background(server.GracefulStop)

	if f := peer.ExpectGoAway(http2.ErrCodeNo); f.Last != 1<<31-1 {
		t.Fatalf("got %v, want the highest stream id", f)
	}
	payload := peer.ExpectPing()
	peer.HoldPings = false
	wantHealthy(t, peer, 3) // it crossed the first GOAWAY
	peer.Must(peer.Framer.WritePing(true, payload))
	if f := peer.ExpectGoAway(http2.ErrCodeNo); f.Last != 3 {
		t.Fatalf("got %v, want stream 3 as the last", f)
	}

	peer.Call(5, unaryMethod, encodedHello)
	exchange(peer, 1)
	pending(t, stopped, "GracefulStop returned with a call in flight")
	peer.Data(1, true, nil)
	peer.ExpectStatus(1, codes.OK)
	for _, f := range peer.ExpectClose() {
		if f.Stream == 5 && f.Type != http2.FrameRSTStream {
			t.Errorf("a stream above the final GOAWAY got %v", f)
		}
	}
	_ = peer.Conn.Close()
	fixture.Await(t, stopped, "GracefulStop")
}

// A client repeats the calls above the final GOAWAY's id.
func TestGracefulStopOwnsTheHighestStream(t *testing.T) {
	const highest = 1<<31 - 1
	server := startServer(t, nil)
	peer := h2test.Dial(t, server.addr)
	openBidi(peer, highest)
	stopped := background(server.GracefulStop)
	for range 2 {
		if f := peer.ExpectGoAway(http2.ErrCodeNo); f.Last != highest {
			t.Fatalf("got %v, which disowns a running call", f)
		}
	}
	peer.Data(highest, true, nil)
	peer.ExpectStatus(highest, codes.OK)
	peer.ExpectClose()
	_ = peer.Conn.Close()
	fixture.Await(t, stopped, "GracefulStop")
}

// Closing a socket that has unread input sends a TCP reset, which discards
// replies that the peer has not yet taken.
func TestGracefulStopDeliversTheLastReply(t *testing.T) {
	returned := make(chan struct{})
	reply := &echopb.Message{Payload: make([]byte, 1<<20)}
	server := startServer(t, func(stream grpc.ServerStream) error {
		defer close(returned)
		if err := stream.SendHeader(nil); err != nil {
			return err
		}
		if err := discard(stream); err != nil {
			return err
		}
		return stream.SendMsg(reply)
	})
	peer := h2test.Dial(t, server.addr, window(1<<24))
	peer.WindowUpdate(0, 1<<24)
	peer.Open(1, customMethod)
	peer.ExpectHeaders(1)
	stopped := background(server.GracefulStop)
	peer.ExpectGoAway(http2.ErrCodeNo)
	peer.ExpectGoAway(http2.ErrCodeNo)
	peer.Data(1, true, nil)
	for range 10 {
		time.Sleep(10 * time.Millisecond)
		peer.WindowUpdate(0, 1)
	}
	peer.ExpectData(1, h2test.Envelope(0, append([]byte{0x0a, 0x80, 0x80, 0x40}, reply.GetPayload()...)))
	peer.ExpectStatus(1, codes.OK)
	fixture.Await(t, returned, "the handler")
	_ = peer.Conn.Close()
	fixture.Await(t, stopped, "GracefulStop")
}

func TestGracefulStopOutlastsUnhelpfulPeers(t *testing.T) {
	for name, start := range map[string]func(*h2test.Peer){
		"no handshake":          func(*h2test.Peer) {},
		"no answer to the ping": func(peer *h2test.Peer) { peer.Handshake() },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				server, peer := inMemory(t)
				start(peer)
				synctest.Wait()
				fixture.Await(t, background(server.GracefulStop), "GracefulStop")
			})
		})
	}
}

func TestGracefulStopWaitsForAnAbandonedHandler(t *testing.T) {
	gate := newGate(t)
	server := startServer(t, gate.handle)
	peer := h2test.Dial(t, server.addr)
	peer.Open(1, customMethod)
	call := fixture.Await(t, gate.started, "the handler")
	_ = peer.Conn.Close()
	fixture.Await(t, call.Done(), "the cancellation")
	stopped := background(server.GracefulStop)
	pending(t, stopped, "GracefulStop returned while a handler ran")
	close(gate.release)
	fixture.Await(t, stopped, "GracefulStop")
}

func TestStopCancelsCalls(t *testing.T) {
	for name, stop := range map[string]func(*testing.T, testServer){
		"Stop": func(_ *testing.T, server testServer) { server.Stop() },
		"Shutdown out of time": func(t *testing.T, server testServer) {
			ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
			defer cancel()
			if err := server.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("Shutdown = %v, want the context's error", err)
			}
		},
		"Stop during GracefulStop": func(t *testing.T, server testServer) {
			pending(t, background(server.GracefulStop), "GracefulStop returned with a call in flight")
			server.Stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			gate := newGate(t)
			server := startServer(t, gate.handle)
			peer := h2test.Dial(t, server.addr)
			peer.Open(1, customMethod)
			call := fixture.Await(t, gate.started, "the handler")
			stop(t, server)
			fixture.Await(t, call.Done(), "the cancellation")
			peer.ExpectClose()
		})
	}
}

func TestServeAfterStop(t *testing.T) {
	server := godwit.NewServer()
	if err := server.Shutdown(t.Context()); err != nil {
		t.Fatal(err)
	}
	listener := fixture.Listen(t)
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		t.Errorf("Serve = %v, want grpc.ErrServerStopped", err)
	}
	if listener.Close() == nil {
		t.Error("Serve left the listener open")
	}
}

func TestDraining(t *testing.T) {
	started := make(chan struct{}, 1)
	handler := func(stream grpc.ServerStream) error {
		started <- struct{}{}
		select {
		case <-godwit.Draining(stream.Context()):
			return stream.SendMsg(helloMessage())
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
	// A connection that may grow old has a channel of its own.
	for _, age := range []time.Duration{0, time.Hour} {
		server := startServer(t, handler, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: age}))
		peer := h2test.Dial(t, server.addr)
		peer.Open(1, customMethod)
		fixture.Await(t, started, "the handler")
		peer.ExpectSilence()
		stopped := background(server.GracefulStop)
		peer.ExpectReply(1, encodedHello)
		_ = peer.Conn.Close()
		fixture.Await(t, stopped, "GracefulStop")
	}

	server := startServer(t, handler, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 50 * time.Millisecond}))
	peer := h2test.Dial(t, server.addr)
	peer.Open(1, customMethod)
	peer.ExpectReply(1, encodedHello)
}

// hammer makes unary calls from several goroutines until each has failed or
// enough says to stop, and returns the number of successes and the errors.
func hammer(ctx context.Context, client echopb.EchoClient, enough func() bool) (int64, []error) {
	var (
		group     sync.WaitGroup
		succeeded atomic.Int64
		failures  = make([]error, 8)
	)
	for i := range failures {
		group.Go(func() {
			for !enough() {
				if _, failures[i] = client.Unary(ctx, helloMessage()); failures[i] != nil {
					return
				}
				succeeded.Add(1)
			}
		})
	}
	group.Wait()
	return succeeded.Load(), failures
}

func countHandled(handled *atomic.Int64) godwit.ServerOption {
	return godwit.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
		handled.Add(1)
		return next(ctx, request)
	})
}

func TestGracefulStopUnderLoadLosesNoReply(t *testing.T) {
	var handled atomic.Int64
	server := startServer(t, nil, countHandled(&handled))
	stop := sync.OnceValue(func() <-chan struct{} { return background(server.GracefulStop) })
	succeeded, failures := hammer(fixture.Context(t), echopb.NewEchoClient(fixture.DialStock(t, server.addr)), func() bool {
		if handled.Load() > 300 {
			stop()
		}
		return false
	})
	fixture.Await(t, stop(), "GracefulStop")
	if succeeded != handled.Load() {
		t.Errorf("the server ran %d calls and the client got %d replies", handled.Load(), succeeded)
	}
	for _, err := range failures {
		if status.Code(err) != codes.Unavailable {
			t.Errorf("a call after the stop got %v, want Unavailable", err)
		}
	}
}

func TestMaxConnectionAgeUnderLoadFailsNoCall(t *testing.T) {
	var handled atomic.Int64
	server := startServer(t, nil, countHandled(&handled), godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 100 * time.Millisecond}))
	end := time.Now().Add(time.Second)
	succeeded, failures := hammer(fixture.Context(t), echopb.NewEchoClient(fixture.DialStock(t, server.addr)), func() bool { return time.Now().After(end) })
	if err := errors.Join(failures...); err != nil || succeeded != handled.Load() {
		t.Errorf("%d calls ran and %d succeeded: %v", handled.Load(), succeeded, err)
	}
}

func TestClientGoAwayLetsCallsFinish(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	openBidi(peer, 1)
	peer.Must(peer.Framer.WriteGoAway(0, http2.ErrCodeNo, nil))
	exchange(peer, 1)
	peer.Data(1, true, nil)
	peer.ExpectStatus(1, codes.OK)
}

func TestLostConnectionIsNotTheEndOfAnUpload(t *testing.T) {
	got := make(chan error, 2)
	server := startServer(t, func(stream grpc.ServerStream) error {
		for range 2 {
			got <- stream.RecvMsg(new(echopb.Message))
		}
		return nil
	})
	peer := h2test.Dial(t, server.addr)
	peer.Open(1, customMethod)
	peer.Data(1, false, h2test.Envelope(0, encodedHello))
	if err := fixture.Await(t, got, "the first message"); err != nil {
		t.Fatal(err)
	}
	_ = peer.Conn.Close()
	if err := fixture.Await(t, got, "the second Recv"); errors.Is(err, io.EOF) || status.Code(err) != codes.Canceled {
		t.Errorf("Recv = %v, want Canceled", err)
	}
}
