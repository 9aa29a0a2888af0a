package wire

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// A bottleneckGate lets one unary call through for each turn that the test
// gives, so that capacity is counted and not timed.
type bottleneckGate struct {
	turns   chan struct{}
	entered atomic.Int64
}

func (b *bottleneckGate) intercept(ctx context.Context, request any, _ *grpc.UnaryServerInfo, next grpc.UnaryHandler) (any, error) {
	b.entered.Add(1)
	select {
	case <-b.turns:
		return next(ctx, request)
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func startBottleneck(t *testing.T, options ...godwit.ServerOption) (*bottleneckGate, testServer) {
	b := &bottleneckGate{turns: make(chan struct{})}
	return b, startServer(t, nil, append(options, godwit.UnaryInterceptor(b.intercept))...)
}

func TestMaxActiveCallsHoldsAcrossConnectionsAndProtocols(t *testing.T) {
	const limit = 12
	bottleneck, server := startBottleneck(t, godwit.MaxActiveCalls(limit), fixture.WebProtocols, godwit.Protocols(godwit.Lean))
	var clients []echopb.EchoClient
	for _, options := range [][]godwit.DialOption{
		nil, {godwit.WithLean()}, {godwit.WithProtocol(godwit.GRPCWeb)}, {godwit.WithProtocol(godwit.Connect)},
		{godwit.WithProtocol(godwit.Connect), godwit.WithHTTP1()}, {godwit.WithProtocol(godwit.Twirp), godwit.WithHTTP1()},
	} {
		_, echo := fixture.Dial(t, server.addr, options...)
		clients = append(clients, echo)
	}
	ctx, admitted := fixture.Context(t), make(chan error, limit)
	for i := range limit {
		go func() { admitted <- fixture.Echo(ctx, clients[i%len(clients)]) }()
	}
	fixture.Until(t, "every call within the limit to start", func() bool { return bottleneck.entered.Load() == limit })
	for i := range 4 * limit {
		fixture.WantStatus(t, fixture.Echo(ctx, clients[i%len(clients)]), codes.Unavailable, "overloaded")
	}
	fixture.Equal(t, "shed calls", server.Snapshot().ShedCalls, 4*limit)
	fixture.Equal(t, "calls that reached the interceptor", bottleneck.entered.Load(), limit)

	// A stock client's retry policy outlasts the overload.
	patient := echopb.NewEchoClient(fixture.DialStock(t, server.addr, grpc.WithDefaultServiceConfig(`{"methodConfig":[{"name":[{}],"retryPolicy":
		{"maxAttempts":5,"initialBackoff":"0.02s","maxBackoff":"10s","backoffMultiplier":8,"retryableStatusCodes":["UNAVAILABLE"]}}]}`)))
	retried := make(chan error, 1)
	go func() { retried <- fixture.Echo(ctx, patient) }()
	fixture.Until(t, "its first attempt to be shed", func() bool { return server.Snapshot().ShedCalls > 4*limit })
	close(bottleneck.turns)
	for range limit {
		fixture.OK(t, <-admitted)
	}
	fixture.OK(t, <-retried)
}

func TestOverloadAtFiveTimesCapacity(t *testing.T) {
	const capacity, size, limit = 1000, 16 << 10, 100 // 80 MB arrive
	bottleneck, server := startBottleneck(t, godwit.MaxActiveCalls(limit))
	_, echo := fixture.Dial(t, server.addr)
	request, before := &echopb.Message{Payload: make([]byte, size)}, liveMemory()
	served := make(chan struct{}, 5*capacity)
	var callers sync.WaitGroup
	t.Cleanup(callers.Wait)
	for turn := 1; turn <= capacity; turn++ {
		for range 5 {
			callers.Go(func() {
				if _, err := echo.Unary(t.Context(), request); err == nil {
					served <- struct{}{}
				} else if status.Code(err) != codes.Unavailable {
					t.Errorf("got %v, want a reply or Unavailable", err)
				}
			})
		}
		go func() { bottleneck.turns <- struct{}{} }()
		fixture.Await(t, served, "the turn to be used")
		if running := bottleneck.entered.Load() - int64(turn); running > limit {
			t.Fatalf("%d calls are running", running)
		}
		if turn%250 == 0 {
			wantBounded(t, before, 24<<20)
		}
	}
	close(bottleneck.turns)
	callers.Wait()
	fixture.Equal(t, "calls served or shed", capacity+len(served)+int(server.Snapshot().ShedCalls), 5*capacity)
}

func TestCallThatExpiresInTheQueueReachesNoHandler(t *testing.T) {
	for _, method := range []string{unaryMethod, customMethod} {
		gate, bottleneck := newGate(t), &bottleneckGate{}
		peer := h2test.Dial(t, startServer(t, gate.handle, godwit.MaxConcurrentStreams(1), godwit.UnaryInterceptor(bottleneck.intercept)).addr)
		// An abandoned handler keeps the connection's only slot.
		peer.Open(1, customMethod)
		fixture.Await(t, gate.started, "the first handler")
		peer.Reset(1, http2.ErrCodeCancel)

		peer.Call(3, method, encodedHello, "grpc-timeout", "10m")
		peer.Ping()
		peer.ExpectSilence() // for longer than that
		close(gate.release)
		peer.ExpectStatus(3, codes.DeadlineExceeded)
		if bottleneck.entered.Load() > 0 || len(gate.started) > 0 {
			t.Errorf("an expired call of %s reached its handler", method)
		}
	}
}

func TestMaxBufferedBytesShedsUploads(t *testing.T) {
	const piece, fit, streams = 128 << 10, 16, 80
	gate := newGate(t)
	server := startServer(t, func(stream grpc.ServerStream) error {
		_ = gate.handle(stream)
		return discard(stream)
	}, godwit.MaxBufferedBytes(fit*piece+1000))
	uploader, bystander := h2test.Dial(t, server.addr), h2test.Dial(t, server.addr)
	for i := range uint32(streams) {
		uploader.Open(2*i+1, customMethod)
		fixture.Await(t, gate.started, "the handler")
	}
	message := h2test.Envelope(0, encodeMessage(piece-9))
	// upload returns how many messages the server then holds.
	upload := func(from, to uint32) int64 {
		for i := from; i < to; i++ {
			uploader.Data(2*i+1, true, message)
		}
		uploader.Ping()
		return (server.Snapshot().BufferedBytes + piece/2) / piece
	}
	fixture.Equal(t, "messages held just below the limit", upload(0, fit), fit)
	wantHealthy(t, bystander, 1)
	fixture.Equal(t, "messages held after far more", upload(fit, streams), fit)

	close(gate.release)
	for i := range uint32(streams) {
		if i < fit {
			uploader.ExpectStatus(2*i+1, codes.OK)
		} else {
			uploader.ExpectStatus(2*i+1, codes.Unavailable)
		}
	}
	wantHealthy(t, bystander, 3)
}

func TestMaxBufferedBytesCountsRepliesThatAreNotTaken(t *testing.T) {
	const limit = 1 << 20
	server := startServer(t, func(stream grpc.ServerStream) error {
		return stream.SendMsg(&echopb.Message{Payload: make([]byte, limit/3)})
	}, godwit.MaxBufferedBytes(limit))
	slow := h2test.Dial(t, server.addr, http2.Setting{ID: http2.SettingInitialWindowSize, Val: 0})
	for i := range uint32(3) { // with their prefixes, just over the limit
		slow.Open(2*i+1, customMethod)
		slow.ExpectHeaders(2*i + 1)
	}
	other := h2test.Dial(t, server.addr)
	other.Call(1, unaryMethod, encodedHello)
	other.ExpectStatus(1, codes.Unavailable)

	slow.Reset(1, http2.ErrCodeCancel)
	slow.Ping()
	wantHealthy(t, other, 3)
}
