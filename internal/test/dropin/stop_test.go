package dropin

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// A gate holds unary calls until it is opened.
type gate struct {
	entered chan context.Context
	opened  chan struct{}
	open    func()
}

func newGate() *gate {
	g := &gate{entered: make(chan context.Context, 16), opened: make(chan struct{})}
	g.open = sync.OnceFunc(func() { close(g.opened) })
	return g
}

// option holds calls whatever happens to their contexts.
func (g *gate) option() grpc.ServerOption {
	return grpc.UnaryInterceptor(before(func(ctx context.Context) error {
		g.entered <- ctx
		<-g.opened
		return nil
	}))
}

// hold starts a call on a connection of its own, and returns once it is at the gate.
func (g *gate) hold(t *testing.T, address string) (*h2test.Peer, context.Context) {
	t.Helper()
	t.Cleanup(g.open)
	peer := h2test.Dial(t, address)
	peer.Call(1, unaryMethod, nil)
	return peer, fixture.Await(t, g.entered, "the call")
}

func TestGracefulStopWaitsForCallsOnEveryListener(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		g := newGate()
		s := newStock(g.option())
		var (
			peers  []*h2test.Peer
			served []<-chan struct{}
		)
		// The last listener stays on grpc-go's own engine.
		for _, serve := range []serveFunc{serve, serve, (*grpc.Server).Serve} {
			l := fixture.Listen(t)
			served = append(served, startOn(t, serve, s, l))
			peer, _ := g.hold(t, l.Addr().String())
			peers = append(peers, peer)
		}
		stopped := []<-chan struct{}{background(s.GracefulStop), background(s.GracefulStop)}
		for _, peer := range peers {
			peer.ExpectGoAway(http2.ErrCodeNo)
		}
		for _, done := range append(stopped, served...) {
			equal(t, "a stop or Serve has returned with calls under way", isClosed(done), false)
		}
		g.open()
		for _, peer := range peers {
			peer.ExpectReply(1, nil)
			fixture.OK(t, peer.Conn.Close())
		}
		for _, done := range append(stopped, served...) {
			fixture.Await(t, done, "a stop or Serve")
		}
	})
}

// A countingListener knows how many of its connections are open.
type countingListener struct {
	net.Listener
	accepted, open atomic.Int64
}

func (l *countingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	l.accepted.Add(1)
	l.open.Add(1)
	return &closeHook{conn, sync.OnceFunc(func() { l.open.Add(-1) })}, nil
}

type closeHook struct {
	net.Conn
	closed func()
}

func (c *closeHook) Close() error {
	c.closed()
	return c.Conn.Close()
}

func TestStopClosesConnectionsAndLeavesHandlers(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		g := newGate()
		s, l := newStock(g.option()), &countingListener{Listener: fixture.Listen(t)}
		served := startOn(t, serve, s, l)
		_, ctx := g.hold(t, l.Addr().String())
		fixture.Await(t, background(s.Stop), "Stop")
		equal(t, "open connections", l.open.Load(), 0)
		fixture.Await(t, ctx.Done(), "the handler's context to end")
		fixture.Await(t, served, "Serve")
	})
}

func TestStopsThatWaitForHandlers(t *testing.T) {
	for name, c := range map[string]struct {
		option grpc.ServerOption
		stop   func(*grpc.Server)
	}{
		"WaitForHandlers":         {grpc.WaitForHandlers(true), (*grpc.Server).Stop},
		"GracefulStop after Stop": {grpc.EmptyServerOption{}, func(s *grpc.Server) { s.Stop(); s.GracefulStop() }},
	} {
		t.Run(name, func(t *testing.T) {
			onBothServers(t, func(t *testing.T, serve serveFunc) {
				g := newGate()
				s := newStock(g.option(), c.option)
				peer, _ := g.hold(t, start(t, serve, s))
				early := true
				stopped := background(func() {
					c.stop(s)
					early = !isClosed(g.opened)
				})
				peer.ExpectClose()
				g.open()
				fixture.Await(t, stopped, "the stop")
				equal(t, "the stop returned before the handler", early, false)
			})
		})
	}
}

// Before version 1.85, grpc-go's own Stop can hang here.
func TestStopEndsAStuckGracefulStop(t *testing.T) {
	for name, clientLeft := range map[string]bool{"the client waits": false, "the client has left": true} {
		t.Run(name, func(t *testing.T) {
			g := newGate()
			s := newStock(g.option())
			peer, ctx := g.hold(t, start(t, onGodwit(), s))
			graceful := background(s.GracefulStop)
			peer.ExpectGoAway(http2.ErrCodeNo)
			if clientLeft {
				fixture.OK(t, peer.Conn.Close())
				fixture.Await(t, ctx.Done(), "the server to notice")
			}
			fixture.Await(t, background(s.Stop), "Stop")
			fixture.Await(t, background(s.Stop), "a second Stop")
			fixture.Await(t, ctx.Done(), "the handler's context to end")
			equal(t, "GracefulStop returned before the handler", isClosed(graceful), false)
			g.open()
			fixture.Await(t, graceful, "GracefulStop")
		})
	}
}

func TestStopsRaceWithServeAndEachOther(t *testing.T) {
	for range 100 {
		s := newStock()
		var all sync.WaitGroup
		for range 2 {
			l := fixture.Listen(t)
			conn := stockClient(t, l.Addr().String())
			all.Go(func() {
				if err := godwit.Serve(s, l); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
					t.Error(err)
				}
				if _, err := l.Accept(); !errors.Is(err, net.ErrClosed) {
					t.Errorf("the listener was left open: %v", err)
				}
			})
			all.Go(func() {
				_ = echo(fixture.Context(t), conn)
				_ = conn.Close()
			})
			all.Go(s.GracefulStop)
		}
		all.Go(s.Stop)
		fixture.Await(t, background(all.Wait), "everything to return")
	}
}

func TestAHandlerMayStopItsServer(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		var s *grpc.Server
		returned := make(chan struct{})
		s = newStock(grpc.UnaryInterceptor(before(func(context.Context) error {
			s.Stop()
			close(returned)
			return nil
		})))
		wantCode(t, echo(fixture.Context(t), stockClient(t, start(t, serve, s))), codes.Unavailable)
		fixture.Await(t, returned, "Stop")
	})
}

func TestServeAfterAStop(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		s, l := newStock(), fixture.Listen(t)
		s.Stop()
		equal(t, "Serve", serve(s, l), grpc.ErrServerStopped)
		equal(t, "the listener is closed", errors.Is(l.Close(), net.ErrClosed), true)
	})
}

func TestAFailedListenerLeavesTheServerRunning(t *testing.T) {
	onBothServers(t, func(t *testing.T, serve serveFunc) {
		s, l := newStock(), fixture.Listen(t)
		defer s.Stop()
		served := make(chan error, 1)
		go func() { served <- serve(s, l) }()
		conn := stockClient(t, l.Addr().String())
		fixture.OK(t, echo(fixture.Context(t), conn))
		fixture.OK(t, l.Close())
		equal(t, "Serve returned the listener's error", errors.Is(fixture.Await(t, served, "Serve"), net.ErrClosed), true)
		fixture.OK(t, echo(fixture.Context(t), conn))
		fixture.OK(t, echo(fixture.Context(t), stockClient(t, start(t, serve, s))))
	})
}

func TestStoppingTheAdoptedServerStopsTheStockOne(t *testing.T) {
	g := newGate()
	s := newStock(g.option())
	adopted, err := godwit.Adopt(s)
	fixture.OK(t, err)
	l := fixture.Listen(t)
	served := startOn(t, (*grpc.Server).Serve, s, l)
	peer, _ := g.hold(t, start(t, onGodwit(), s))

	ctx, cancel := context.WithCancel(t.Context())
	shutdown := make(chan error, 1)
	go func() { shutdown <- adopted.Shutdown(ctx) }()
	peer.ExpectGoAway(http2.ErrCodeNo)
	cancel()
	equal(t, "Shutdown", fixture.Await(t, shutdown, "Shutdown"), context.Canceled)
	peer.ExpectClose()
	fixture.Await(t, served, "grpc-go's own Serve")
	_, err = godwit.Adopt(s)
	equal(t, "Adopt after the stop", err, grpc.ErrServerStopped)
}
