package http3_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/quic-go/quic-go"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/resolver"
	"google.golang.org/grpc/resolver/manual"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/testcert"
)

// A stopper is one way to start a server and to stop it.
type stopper struct {
	start      func(testing.TB, *testcert.Identity) *fixture
	gracefully func(*fixture) error
	atOnce     func(*fixture)
}

func startNative(t testing.TB, id *testcert.Identity) *fixture { return startAs(t, id) }

var stoppers = map[string]stopper{
	"http3.Server": {
		start:      startNative,
		gracefully: func(f *fixture) error { return f.server.Shutdown(context.Background()) },
		atOnce:     func(f *fixture) { _ = f.server.Close() },
	},
	"godwit.Server": {
		start:      startNative,
		gracefully: func(f *fixture) error { return f.services.Shutdown(context.Background()) },
		atOnce:     func(f *fixture) { f.services.Stop() },
	},
	"grpc.Server": {
		start: func(t testing.TB, id *testcert.Identity) *fixture { return startAdoptedAs(t, id) },
		gracefully: func(f *fixture) error {
			f.stock.GracefulStop()
			return nil
		},
		atOnce: func(f *fixture) { f.stock.Stop() },
	},
}

// A load makes calls until it is ended, and fails its test for any that is lost.
type load struct {
	calls   atomic.Int64
	ended   atomic.Bool
	callers sync.WaitGroup
}

// startLoad makes unary calls, and with uploads also streams that send more than a
// client keeps for a repeat.
func startLoad(t *testing.T, client echopb.EchoClient, uploads bool) *load {
	l := new(load)
	for i := range 16 {
		call := callUnary
		if uploads && i < 2 {
			call = callUpload
		}
		l.callers.Go(func() {
			for !l.ended.Load() {
				if err := call(t.Context(), client); err != nil {
					t.Errorf("a call was lost: %v", err)
				}
				l.calls.Add(1)
			}
		})
	}
	t.Cleanup(l.end)
	return l
}

func callUnary(ctx context.Context, client echopb.EchoClient) error {
	_, err := client.Unary(ctx, &echopb.Message{Text: "hi"})
	return err
}

func callUpload(ctx context.Context, client echopb.EchoClient) error {
	upload, err := client.ClientStream(ctx)
	if err != nil {
		return err
	}
	_ = upload.Send(&echopb.Message{Text: strings.Repeat("a", 300<<10)}) // The reply has any error.
	_ = upload.Send(&echopb.Message{})
	reply, err := upload.CloseAndRecv()
	if err == nil && reply.GetCount() != 2 {
		return fmt.Errorf("the server had %d messages of 2", reply.GetCount())
	}
	return err
}

func (l *load) awaitCalls(t *testing.T) {
	t.Helper()
	goal := l.calls.Load() + 100
	eventually(t, "calls to be made", func() bool { return l.calls.Load() >= goal })
}

func (l *load) end() {
	l.ended.Store(true)
	l.callers.Wait()
}

// balance returns a client that uses all the addresses in turn.
func (f *fixture) balance(t *testing.T, addresses ...string) echopb.EchoClient {
	var state resolver.State
	for _, address := range addresses {
		state.Addresses = append(state.Addresses, resolver.Address{Addr: address})
	}
	list := manual.NewBuilderWithScheme("list")
	list.InitialState(state)
	conn := f.connectTo(t, "list:///localhost", godwit.WithResolvers(list),
		godwit.WithDefaultServiceConfig(`{"loadBalancingConfig":[{"round_robin":{}}]}`))
	conn.Connect()
	eventually(t, "every connection", func() bool { return len(conn.Snapshot().Connections) == len(addresses) })
	return echopb.NewEchoClient(conn)
}

func TestGracefulStopLosesNoCall(t *testing.T) {
	for name, stop := range stoppers {
		t.Run(name, func(t *testing.T) {
			stays := start(t)
			for range 3 {
				leaves := stop.start(t, stays.id)
				calls := startLoad(t, stays.balance(t, leaves.address, stays.address), true)
				calls.awaitCalls(t)
				if err := stop.gracefully(leaves); err != nil {
					t.Error(err)
				}
				await(t, leaves.served, "Serve to return")
				calls.awaitCalls(t)
				calls.end()
			}
		})
	}
}

func TestAnotherServersGoAwayLosesNoCall(t *testing.T) {
	stays := start(t)
	for range 10 {
		leaves, address := startPlain(t, stays.id)
		calls := startLoad(t, stays.balance(t, address, stays.address), false)
		calls.awaitCalls(t)
		if err := leaves.Shutdown(patient(t)); err != nil {
			t.Error(err)
		}
		calls.awaitCalls(t)
		calls.end()
	}
}

func TestMaxConnectionAgeLosesNoCall(t *testing.T) {
	age := godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 100 * time.Millisecond})
	for name, limit := range map[string]godwit.ServerOption{"with room": nil, "with calls waiting": godwit.MaxConcurrentStreams(4)} {
		t.Run(name, func(t *testing.T) {
			conn := start(t, age, limit).connect(t)
			calls := startLoad(t, echopb.NewEchoClient(conn), true)
			eventually(t, "connections to age", func() bool { return conn.Snapshot().TotalConnections > 8 })
			calls.end()
		})
	}
}

func TestMaxConnectionAgeGraceEndsStreams(t *testing.T) {
	t.Parallel()
	f := start(t, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 200 * time.Millisecond, MaxConnectionAgeGrace: time.Second}))
	conn := f.connect(t)
	bidi := openBidi(patient(t), t, echopb.NewEchoClient(conn))
	conn.WaitForStateChange(patient(t), connectivity.Ready)
	roundTrip(t, bidi)
	if _, err := bidi.Recv(); status.Code(err) != codes.Unavailable {
		t.Errorf("got %v, want Unavailable", err)
	}
}

func TestGracefulStopWaitsForStreamsAndRefusesNewClients(t *testing.T) {
	for name, stop := range stoppers {
		t.Run(name, func(t *testing.T) {
			f := stop.start(t, testcert.New(t))
			conn := f.connect(t)
			bidi := openBidi(t.Context(), t, echopb.NewEchoClient(conn))
			stopped := background(func() { _ = stop.gracefully(f) })
			conn.WaitForStateChange(patient(t), connectivity.Ready)
			if err := callUnary(patient(t), f.dial(t)); status.Code(err) != codes.Unavailable {
				t.Errorf("a new client got %v", err)
			}
			roundTrip(t, bidi)
			select {
			case <-stopped:
				t.Error("the stop did not wait for the stream")
			default:
			}
			finish(t, bidi)
			await(t, stopped, "the stop")
		})
	}
}

func TestHardStopEndsStreamsAndADrain(t *testing.T) {
	for name, stop := range stoppers {
		t.Run(name, func(t *testing.T) {
			f := stop.start(t, testcert.New(t))
			conn := f.connect(t)
			bidi := openBidi(patient(t), t, echopb.NewEchoClient(conn))
			stopped := background(func() { _ = stop.gracefully(f) })
			conn.WaitForStateChange(patient(t), connectivity.Ready)
			stop.atOnce(f)
			if _, err := bidi.Recv(); status.Code(err) != codes.Unavailable {
				t.Errorf("got %v, want Unavailable", err)
			}
			await(t, stopped, "the graceful stop")
			await(t, f.served, "Serve to return")
		})
	}
}

func TestShutdownEndsWithItsContextWhateverHandlersDo(t *testing.T) {
	entered, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	f := start(t, godwit.StreamInterceptor(func(any, grpc.ServerStream, *grpc.StreamServerInfo, grpc.StreamHandler) error {
		close(entered)
		<-release
		return nil
	}))
	if _, err := f.dial(t).Bidi(t.Context()); err != nil {
		t.Fatal(err)
	}
	await(t, entered, "the handler to start")
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := f.server.Shutdown(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want the context's error", err)
	}
	await(t, background(f.services.Stop), "Stop")
}

func TestAnotherClientIsToldToGoAway(t *testing.T) {
	f := start(t)
	session, client := f.dialPlain(t, f.address)
	response, err := (&http.Client{Transport: client}).Get("https://" + f.address)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	stopped := background(f.services.GracefulStop)
	if body, err := io.ReadAll(response.Body); err != nil || string(body) != "HTTP/3.0" {
		t.Errorf("got %q, %v", body, err)
	}
	await(t, stopped, "the stop")
	await(t, session.Context().Done(), "the connection to close")
	if closed, ok := errors.AsType[*quic.ApplicationError](context.Cause(session.Context())); !ok || closed.Remote {
		t.Errorf("the connection ended with %v, want the client to close it", context.Cause(session.Context()))
	}
}

func TestHandlersHearOfEveryDrain(t *testing.T) {
	heed := godwit.StreamInterceptor(func(_ any, s grpc.ServerStream, _ *grpc.StreamServerInfo, _ grpc.StreamHandler) error {
		if err := s.SendHeader(nil); err != nil {
			return err
		}
		select {
		case <-godwit.Draining(s.Context()):
		case <-s.Context().Done():
		}
		return nil
	})
	for name, c := range map[string]struct {
		age   time.Duration
		drain func(*fixture)
	}{
		"Shutdown":     {drain: func(f *fixture) { _ = f.server.Shutdown(t.Context()) }},
		"GracefulStop": {drain: func(f *fixture) { f.services.GracefulStop() }},
		"age":          {age: 200 * time.Millisecond, drain: func(*fixture) {}},
	} {
		t.Run(name, func(t *testing.T) {
			f := start(t, heed, godwit.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: c.age}))
			bidi, err := f.dial(t).Bidi(patient(t))
			if err != nil {
				t.Fatal(err)
			}
			if _, err := bidi.Header(); err != nil {
				t.Fatal(err)
			}
			drained := background(func() { c.drain(f) })
			if _, err := bidi.Recv(); !errors.Is(err, io.EOF) {
				t.Errorf("the stream ended with %v", err)
			}
			await(t, drained, "the drain")
		})
	}
}
