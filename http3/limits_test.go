package http3_test

import (
	"context"
	"crypto/tls"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func TestHeaderLimit(t *testing.T) {
	for _, c := range []struct {
		limit  int
		server *fixture
	}{
		{1 << 20, start(t)},
		{4 << 10, start(t, godwit.MaxHeaderListSize(4<<10))},
		{2 << 20, start(t, godwit.MaxHeaderListSize(2<<20))},
		{4 << 10, startAdopted(t, grpc.MaxHeaderListSize(4<<10))},
	} {
		client := c.server.dial(t)
		for size, fits := range map[int]bool{c.limit - 1000: true, c.limit: false, 8 * c.limit: false} {
			ctx := metadata.AppendToOutgoingContext(t.Context(), "filler", strings.Repeat("a", size))
			if _, err := client.Unary(ctx, &echopb.Message{}); (err == nil) != fits {
				t.Errorf("a header of %d bytes under a limit of %d: %v", size, c.limit, err)
			}
		}
	}
}

func TestCallsAboveTheStreamLimitWait(t *testing.T) {
	for _, c := range []struct {
		limit  int
		server *fixture
	}{
		{4096, start(t)},
		{3, start(t, godwit.MaxConcurrentStreams(3))},
		{3, startAdopted(t, grpc.MaxConcurrentStreams(3))},
	} {
		client := c.server.dial(t)
		first, endFirst := context.WithCancel(t.Context())
		openBidi(first, t, client)
		for range c.limit - 1 {
			if _, err := client.Bidi(t.Context()); err != nil {
				t.Fatal(err)
			}
		}
		hasty, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		if _, err := client.Unary(hasty, &echopb.Message{}); status.Code(err) != codes.DeadlineExceeded {
			t.Errorf("a call above the limit of %d: %v", c.limit, err)
		}
		cancel()
		endFirst()
		if _, err := client.Unary(t.Context(), &echopb.Message{}); err != nil {
			t.Errorf("a call once a stream has ended: %v", err)
		}
	}
}

func TestCancelledCallsCountUntilTheirHandlersReturn(t *testing.T) {
	const limit = 2
	entered, release := make(chan struct{}, 2*limit), make(chan struct{})
	client := start(t, godwit.MaxConcurrentStreams(limit), godwit.StreamInterceptor(
		func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error {
			entered <- struct{}{}
			<-release
			return nil
		})).dial(t)
	for range limit {
		ctx, cancel := context.WithCancel(t.Context())
		if _, err := client.Bidi(ctx); err != nil {
			t.Fatal(err)
		}
		await(t, entered, "a handler to start")
		cancel()
	}
	hasty, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	if _, err := client.Unary(hasty, &echopb.Message{}); status.Code(err) != codes.DeadlineExceeded {
		t.Errorf("a call behind %d running handlers: %v", limit, err)
	}
	close(release)
	if _, err := client.Unary(t.Context(), &echopb.Message{}); err != nil {
		t.Errorf("a call once they have returned: %v", err)
	}
}

func TestStalledStreamsHoldTheirWindowsAndBlockNoOther(t *testing.T) {
	const messageSize = 16 << 10
	stall := godwit.StreamInterceptor(func(_ any, s grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
		<-s.Context().Done()
		return nil
	})
	for name, c := range map[string]struct {
		options         []godwit.ServerOption
		streams, window int
	}{
		"default":     {nil, 100, 256 << 10},
		"small":       {[]godwit.ServerOption{godwit.InitialWindowSize(64 << 10)}, 10, 64 << 10},
		"large":       {[]godwit.ServerOption{godwit.InitialWindowSize(2 << 20)}, 2, 2 << 20},
		"equal sizes": {[]godwit.ServerOption{godwit.InitialWindowSize(1 << 20), godwit.InitialConnWindowSize(1 << 20)}, 1, 1 << 20},
	} {
		t.Run(name, func(t *testing.T) {
			client := start(t, append(c.options, stall)...).dial(t)
			sent := flood(t, client, c.streams, messageSize)
			eventually(t, "the windows to fill", func() bool { return sent.Load() >= int64(c.streams*(c.window-messageSize)) })
			if _, err := client.Unary(patient(t), &echopb.Message{Text: strings.Repeat("a", 1<<20)}); err != nil {
				t.Errorf("a call beside the stalled ones: %v", err)
			}
			// The client itself holds up to three messages of each stream.
			if got, most := sent.Load(), int64(c.streams*(c.window+3*messageSize)); got > most {
				t.Errorf("the streams took %d bytes, want at most %d", got, most)
			}
		})
	}
}

func TestConnectionWindowBoundsAllStreams(t *testing.T) {
	const streams, messageSize, window = 40, 1 << 10, 256 << 10
	client := start(t, godwit.InitialConnWindowSize(window), godwit.StreamInterceptor(
		func(_ any, s grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
			<-s.Context().Done()
			return nil
		})).dial(t)
	sent := flood(t, client, streams, messageSize)
	eventually(t, "the window to fill", func() bool { return sent.Load() >= window/2 })
	time.Sleep(200 * time.Millisecond) // Nothing announces that no more will come.
	if got, most := sent.Load(), int64(window+streams*5*messageSize); got > most {
		t.Errorf("the connection took %d bytes, want at most %d", got, most)
	}
}

// flood sends on some streams until the test ends, and counts the bytes.
func flood(t *testing.T, client echopb.EchoClient, streams, messageSize int) *atomic.Int64 {
	sent, message := new(atomic.Int64), &echopb.Message{Text: strings.Repeat("a", messageSize)}
	for range streams {
		go func() {
			bidi, err := client.Bidi(t.Context())
			for err == nil && bidi.Send(message) == nil {
				sent.Add(int64(messageSize))
			}
		}()
	}
	return sent
}

func TestIdleConnectionIsClosedAndABusyOneIsNot(t *testing.T) {
	t.Parallel()
	const idle = 200 * time.Millisecond
	f := start(t, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: idle}))
	busy := f.connect(t)
	bidi := openBidi(t.Context(), t, echopb.NewEchoClient(busy))
	quiet, _ := f.dialPlain(t, f.address)
	await(t, quiet.Context().Done(), "the idle connection to close")
	time.Sleep(idle)
	roundTrip(t, bidi)
	if _, err := echopb.NewEchoClient(busy).Unary(t.Context(), &echopb.Message{}); err != nil || busy.Snapshot().TotalConnections != 1 {
		t.Errorf("got %v on connection %d, want success on the first", err, busy.Snapshot().TotalConnections)
	}
}

func TestConnectionTimeoutEndsAnUnfinishedHeader(t *testing.T) {
	t.Parallel()
	f := start(t, godwit.ConnectionTimeout(time.Second))
	session, _ := f.dialPlain(t, f.address)
	request, err := session.OpenStream()
	if err != nil {
		t.Fatal(err)
	}
	const headersFrame, length = 1, 10
	if _, err := request.Write([]byte{headersFrame, length}); err != nil {
		t.Fatal(err)
	}
	await(t, request.Context().Done(), "the request to be reset")
}

func TestConnectionTimeoutEndsAnUnfinishedHandshake(t *testing.T) {
	t.Parallel()
	f := start(t, godwit.ConnectionTimeout(200*time.Millisecond))
	// The client checks the certificate just before it would finish the handshake.
	config := f.plainTLS()
	config.VerifyConnection = func(tls.ConnectionState) error {
		time.Sleep(time.Second)
		return nil
	}
	session, err := quic.DialAddr(patient(t), f.address, config, nil)
	if err == nil {
		await(t, session.Context().Done(), "the connection to close")
		err = context.Cause(session.Context())
	}
	// Before the handshake has finished, QUIC hides an application's reasons.
	if closed, ok := errors.AsType[*quic.TransportError](err); !ok || !closed.Remote {
		t.Errorf("got %v, want the server to close the connection", err)
	}
}

func TestKeepaliveEndsTheCallsOfALostClient(t *testing.T) {
	t.Parallel()
	ended := make(chan struct{})
	f := start(t, godwit.KeepaliveParams(keepalive.ServerParameters{Time: time.Second, Timeout: time.Second}), godwit.StreamInterceptor(
		func(srv any, s grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			defer close(ended)
			return next(srv, s)
		}))
	path := newRelay(t, f.address)
	bidi := openBidi(t.Context(), t, echopb.NewEchoClient(f.connectTo(t, path.address)))
	time.Sleep(2500 * time.Millisecond) // A client that answers the pings may be quiet for any time.
	roundTrip(t, bidi)
	path.cut.Store(true)
	await(t, ended, "the handler to end")
}
