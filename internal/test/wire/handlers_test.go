package wire

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// logLines delivers each record of a logger.
type logLines chan string

func (l logLines) Write(record []byte) (int, error) {
	l <- string(record)
	return len(record), nil
}

func TestPanicFailsOnlyItsCall(t *testing.T) {
	log := make(logLines, 16)
	server := startServer(t, func(stream grpc.ServerStream) error {
		if err := stream.SendMsg(helloMessage()); err != nil {
			return err
		}
		panic("private detail")
	},
		godwit.Logger(slog.New(slog.NewTextHandler(log, &slog.HandlerOptions{Level: slog.LevelError}))),
		godwit.UnaryInterceptor(func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			if len(metadata.ValueFromIncomingContext(ctx, "panic")) > 0 {
				panic("private detail")
			}
			return next(ctx, request)
		}))
	peer := h2test.Dial(t, server.addr)
	expectPanic := func(stream uint32, method string) {
		t.Helper()
		if f := peer.ExpectStatus(stream, codes.Internal); strings.Contains(f.Get("grpc-message"), "private") {
			t.Errorf("the panic's value reached the client: %v", f)
		}
		record := fixture.Await(t, log, "the log record")
		for _, want := range []string{"private detail", method, "handlers_test.go"} {
			if !strings.Contains(record, want) {
				t.Errorf("the log lacks %q: %s", want, record)
			}
		}
	}
	openBidi(peer, 1)

	peer.Call(3, unaryMethod, encodedHello, "panic", "now")
	expectPanic(3, unaryMethod)
	peer.Call(5, customMethod, encodedHello)
	peer.ExpectHeaders(5)
	peer.ExpectData(5, h2test.Envelope(0, encodedHello))
	expectPanic(5, customMethod)

	exchange(peer, 1)
	wantHealthy(t, peer, 7)
}

// panickyStats panics at every event of a call.
type panickyStats chan context.Context

func (s panickyStats) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	s <- ctx
	return ctx
}
func (panickyStats) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return ctx
}
func (panickyStats) HandleRPC(context.Context, stats.RPCStats)   { panic("stats") }
func (panickyStats) HandleConn(context.Context, stats.ConnStats) {}

func TestStatsHandlerMayPanicAtEveryEvent(t *testing.T) {
	tagged := make(panickyStats, 1)
	server := startServer(t, nil, godwit.StatsHandler(tagged), godwit.Logger(slog.New(slog.DiscardHandler)))
	peer := h2test.Dial(t, server.addr)
	peer.Call(1, unaryMethod, encodedHello)
	peer.ExpectStatus(1, codes.Internal)
	fixture.Await(t, (<-tagged).Done(), "the call's context to end")
}

// t.Fatal in a handler ends its goroutine this way.
func TestGoexitEndsItsCall(t *testing.T) {
	server := startServer(t, func(grpc.ServerStream) error {
		runtime.Goexit()
		return nil
	}, godwit.MaxConcurrentStreams(1), godwit.Logger(slog.New(slog.DiscardHandler)))
	peer := h2test.Dial(t, server.addr)
	peer.Call(1, customMethod, encodedHello)
	peer.ExpectStatus(1, codes.Internal)
	wantHealthy(t, peer, 3)
	_ = peer.Conn.Close()
	fixture.Await(t, background(server.GracefulStop), "GracefulStop")
}

// Users' tests read, once a call has returned, what its handler wrote. The race
// detector must see that order, also for a reply that leaves in a vectored write.
func TestReplyHappensAfterItsHandler(t *testing.T) {
	calls := 0
	server := startServer(t, nil, godwit.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			calls++
			return next(ctx, request)
		}))
	peer := h2test.Dial(t, server.addr)
	for i, size := range []int{10, 8000, 12_000} {
		stream := uint32(2*i + 1)
		peer.Call(stream, unaryMethod, encodeMessage(size))
		peer.ExpectReply(stream, encodeMessage(size))
		if calls != i+1 {
			t.Fatalf("after %d calls the handler has run %d times", i+1, calls)
		}
	}
}

func TestHandlersMayKeepWhatTheyAreGiven(t *testing.T) {
	type kept struct {
		ctx     context.Context
		request *echopb.Message
	}
	const callers, calls = 8, 50
	keep := make(chan kept, callers*calls)
	server := startServer(t, nil, godwit.UnaryInterceptor(
		func(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
			keep <- kept{ctx, request.(*echopb.Message)}
			return next(ctx, request)
		}))
	client, ctx := echopb.NewEchoClient(fixture.DialStock(t, server.addr)), fixture.Context(t)
	payload := func(id uint32) []byte { return bytes.Repeat(fmt.Append(nil, id), 1<<(id%15)) }
	var group sync.WaitGroup
	for caller := range uint32(callers) {
		group.Go(func() {
			for id := caller * calls; id < (caller+1)*calls; id++ {
				text := strconv.Itoa(int(id))
				reply, err := client.Unary(metadata.AppendToOutgoingContext(ctx, "id", text), &echopb.Message{Count: id, Text: text, Payload: payload(id)})
				if err != nil || !bytes.Equal(reply.GetPayload(), payload(id)) {
					t.Errorf("call %d got another's reply, or failed: %v", id, err)
				}
			}
		})
	}
	group.Wait()
	close(keep)

	// The metadata is first asked for now, long after its call.
	for k := range keep {
		id := k.request.GetCount()
		text := strconv.Itoa(int(id))
		md, _ := metadata.FromIncomingContext(k.ctx)
		method, _ := grpc.Method(k.ctx)
		if strings.Join(md["id"], ",") != text || k.request.GetText() != text || !bytes.Equal(k.request.GetPayload(), payload(id)) || method != unaryMethod {
			t.Fatalf("call %d now has method %q, metadata %v and text %q, or another payload", id, method, md, k.request.GetText())
		}
		fixture.Await(t, k.ctx.Done(), "a finished call's context to end")
	}
}

func TestBlockedHandlersDelayNoOtherCall(t *testing.T) {
	gate := newGate(t)
	peer := h2test.Dial(t, startServer(t, gate.handle).addr)
	for stream := uint32(1); stream < 400; stream += 4 {
		peer.Call(stream, customMethod, encodedHello)
		wantHealthy(t, peer, stream+2)
	}
}

// SendMsg takes no context, so a handler gives up on a slow client by returning.
func TestReturningEndsABlockedSend(t *testing.T) {
	const size = 100 << 10 // the second message waits for the first
	giveUp, failed, started := make(chan struct{}), make(chan error, 1), make(chan context.Context, 1)
	var sent atomic.Int32
	server := startServer(t, func(stream grpc.ServerStream) error {
		started <- stream.Context()
		go func() {
			for message := (&echopb.Message{Payload: bytes.Repeat([]byte("x"), size)}); ; sent.Add(1) {
				if err := stream.SendMsg(message); err != nil {
					failed <- err
					return
				}
			}
		}()
		select {
		case <-giveUp:
		case <-stream.Context().Done():
		}
		return status.Error(codes.Aborted, "too slow")
	})
	peer := h2test.Dial(t, server.addr, http2.Setting{ID: http2.SettingInitialWindowSize})
	peer.Call(1, customMethod, encodedHello)
	peer.ExpectHeaders(1)
	peer.ExpectSilence()

	close(giveUp)
	fixture.Await(t, (<-started).Done(), "the call's context to end")
	_ = fixture.Await(t, failed, "SendMsg to fail")
	if sent.Load() > 2 {
		t.Fatalf("%d messages are queued for a client that takes none", sent.Load())
	}
	peer.WindowUpdate(0, 1<<20)
	peer.WindowUpdate(1, 1<<20)
	peer.ExpectData(1, bytes.Repeat(h2test.Envelope(0, encodeMessage(size)), int(sent.Load())))
	peer.ExpectStatus(1, codes.Aborted)
}
