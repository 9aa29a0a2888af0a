package godwit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/call"
	"github.com/godwit/godwit/internal/protocol/route"
	"github.com/godwit/godwit/internal/transport/mux"
	"github.com/godwit/godwit/internal/worker"
)

// A Server serves gRPC services. It is a [grpc.ServiceRegistrar], so generated
// Register functions accept it.
type Server struct {
	options    serverOptions
	calls      *call.Server
	workers    *worker.Pool
	connConfig *mux.Config
	altSvc     route.AltSvc

	draining chan struct{} // closed by a graceful stop
	drained  sync.Once

	mu        sync.Mutex // guards the fields below
	serving   bool       // services can no longer be registered
	stopping  bool
	listeners map[net.Listener]struct{}
	conns     map[*serverConn]struct{}
	closed    closedConns
	changed   chan struct{} // if not nil, closed when a listener or connection goes
	stopped   chan struct{} // closed once the server has stopped
}

// NewServer returns a server with no services, not yet serving. It panics if the
// options contradict each other, naming them.
func NewServer(options ...ServerOption) *Server {
	s := &Server{
		options:   newServerOptions(options),
		workers:   worker.NewPool(),
		listeners: map[net.Listener]struct{}{},
		conns:     map[*serverConn]struct{}{},
		stopped:   make(chan struct{}),
		draining:  make(chan struct{}),
	}
	config := s.options.call
	if limit := s.options.maxBuffered; limit > 0 {
		s.options.conn.Budget = &mux.Budget{Limit: limit}
		config.Overloaded = s.options.conn.Budget.Exhausted
	}
	s.connConfig = s.options.conn.WithDefaults()
	if s.options.http1 {
		s.options.extra.addRoutes(s, &config)
	}
	s.calls = call.NewServer(config)
	return s
}

// RegisterService registers a service and its implementation. Generated code
// calls it. It panics after Serve, for a service that is already registered,
// and for an implementation of the wrong type.
func (s *Server) RegisterService(desc *grpc.ServiceDesc, impl any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.serving {
		panic(fmt.Sprintf("godwit: RegisterService after Serve for %q", desc.ServiceName))
	}
	if err := s.calls.Register(desc, impl); err != nil {
		panic("godwit: RegisterService: " + err.Error())
	}
}

// GetServiceInfo returns the registered services by their full names.
func (s *Server) GetServiceInfo() map[string]grpc.ServiceInfo {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls.Services()
}

// After a temporary failure to accept, such as a full descriptor table, Serve
// pauses for a time that doubles between these lengths.
const (
	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = time.Second
)

// Serve accepts connections on l, and closes l when it returns. It returns nil
// once the server has been stopped, [grpc.ErrServerStopped] if it was stopped
// before, and otherwise the listener's error.
//
// Reading and writing are cheapest on a *net.TCPConn or *net.UnixConn. A
// listener that wraps them without touching their bytes keeps that speed if
// its connections have a method PlainSocket() net.Conn, which returns the
// wrapped one. The server may then bypass all of the wrapper but its addresses
// and Close.
func (s *Server) Serve(l net.Listener) error {
	l = &onceListener{Listener: l}
	s.mu.Lock()
	s.serving = true
	late := s.stopping
	if !late {
		s.listeners[l] = struct{}{}
	}
	s.mu.Unlock()
	if late {
		_ = l.Close() // it was never used
		return grpc.ErrServerStopped
	}

	err := s.accept(l)
	_ = l.Close() // err is the one that matters
	s.mu.Lock()
	delete(s.listeners, l)
	s.notify()
	stopping := s.stopping
	s.mu.Unlock()
	if !stopping {
		return err
	}
	<-s.stopped
	return nil
}

func (s *Server) accept(l net.Listener) error {
	var pause time.Duration
	for {
		nc, err := l.Accept()
		if err == nil {
			pause = 0
			s.startConn(nc, true)
			continue
		}
		var failure interface{ Temporary() bool }
		if !errors.As(err, &failure) || !failure.Temporary() || s.isStopping() {
			return err
		}
		pause = min(max(2*pause, minAcceptPause), maxAcceptPause)
		s.options.call.Logger.Warn("godwit: accept failed", "error", err, "pause", pause)
		time.Sleep(pause)
	}
}

func (s *Server) isStopping() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stopping
}

// A onceListener is closed by whichever of Serve and a stop comes first.
type onceListener struct {
	net.Listener
	once sync.Once
}

func (l *onceListener) Close() (err error) {
	l.once.Do(func() { err = l.Listener.Close() })
	return err
}

// GracefulStop stops accepting connections and calls, and returns once the calls
// under way have ended. A long-lived handler can watch [Draining] to end early.
func (s *Server) GracefulStop() {
	_ = s.Shutdown(context.Background()) // only its context can make it fail
}

// Shutdown is GracefulStop until ctx is done, and then Stop. In that case it
// returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error {
	for _, c := range s.beginStop() {
		c.drain()
	}
	// After the GOAWAYs, so that a client whose stream ends for it does not start another here.
	s.drained.Do(func() { close(s.draining) })
	if !s.await(ctx, true) {
		s.Stop()
		return ctx.Err()
	}
	s.finishStop()
	return nil
}

// Stop closes every listener and connection, which cancels the calls under way.
// It waits for their handlers only with [WaitForHandlers].
func (s *Server) Stop() {
	for _, c := range s.beginStop() {
		c.abort()
	}
	s.await(context.Background(), s.options.waitForHandlers)
	s.finishStop()
}

func (s *Server) beginStop() []*serverConn {
	s.mu.Lock()
	s.stopping = true
	listeners := slices.Collect(maps.Keys(s.listeners))
	conns := slices.Collect(maps.Keys(s.conns))
	s.mu.Unlock()
	for _, l := range listeners {
		_ = l.Close() // a stop has no way to fail
	}
	return conns
}

// await waits until no listener or connection is open, and with handlers until
// their handlers have returned too. It reports false if ctx is done first.
func (s *Server) await(ctx context.Context, handlers bool) bool {
	for {
		s.mu.Lock()
		busy := len(s.listeners) > 0 || len(s.conns) > s.closed.lingering || handlers && len(s.conns) > 0
		if s.changed == nil {
			s.changed = make(chan struct{})
		}
		changed := s.changed
		s.mu.Unlock()
		if !busy {
			return true
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return false
		}
	}
}

// notify is called with mu held.
func (s *Server) notify() {
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
}

func (s *Server) finishStop() {
	s.workers.Close()
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.stopped:
	default:
		close(s.stopped)
	}
}
