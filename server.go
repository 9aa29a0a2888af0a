package godwit

import (
	"context"
	"fmt"
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/call"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/route"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/transport/mux"
)

// A Server serves gRPC services. It is a [grpc.ServiceRegistrar], so generated
// Register functions accept it.
type Server struct {
	*roster
	options    serverOptions
	calls      *call.Server
	connConfig *mux.Config
	ledger     *quota.Ledger // nil without server-wide limits
	altSvc     route.AltSvc
	adopted    *adoption       // nil unless it came from Adopt or Serve
	rest       protocol.Routed // nil unless it serves REST
	// start comes before every connection and request, and does its work once.
	start func() error
}

// NewServer returns a server with no services, not yet serving. It panics if the
// options contradict each other, naming them.
func NewServer(options ...ServerOption) *Server {
	o := defaultServerOptions()
	o.apply(options)
	if err := o.finish(); err != nil {
		panic(err.Error())
	}
	return newServer(o, newRoster())
}

func newServer(o serverOptions, r *roster) *Server {
	s := &Server{roster: r, options: o}
	config := s.options.call
	config.Activity = &r.activity
	s.ledger = quota.NewLedger(s.options.limits)
	s.connConfig = s.options.conn.WithDefaults()
	if s.options.http1 {
		s.options.extra.addRoutes(s, &config)
	}
	s.calls = call.NewServer(config)
	s.start = sync.OnceValue(s.settleServices)
	r.enrol(s)
	return s
}

// settleServices ends registration, and checks what depends on the services.
func (s *Server) settleServices() error {
	if s.adopted != nil {
		s.copyServices(s.adopted.stock)
	}
	if s.rest == nil {
		return nil
	}
	s.mu.Lock()
	s.serving = true
	s.mu.Unlock()
	if err := s.calls.Start(s.rest); err != nil {
		// ServeHTTP has nobody to return it to.
		s.options.call.Logger.Error("godwit: the server cannot start", "error", err)
		return fmt.Errorf("godwit: REST: %w", err)
	}
	return nil
}

// RegisterService registers a service and its implementation. Generated code
// calls it. It panics after Serve, for a service that is already registered,
// and for an implementation of the wrong type.
func (s *Server) RegisterService(desc *grpc.ServiceDesc, impl any) {
	if s.adopted != nil {
		s.adopted.stock.Stock.RegisterService(desc, impl)
		return
	}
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
	if s.adopted != nil {
		return s.adopted.stock.Stock.GetServiceInfo()
	}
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
// before, and otherwise the listener's error. If the services' REST rules are
// faulty, it returns that at once.
//
// Reading and writing are cheapest on a *net.TCPConn or *net.UnixConn. A
// listener that wraps them without touching their bytes keeps that speed if
// its connections have a method PlainSocket() net.Conn, which returns the
// wrapped one. The server may then bypass all of the wrapper but its addresses
// and Close.
func (s *Server) Serve(l net.Listener) error {
	if err := s.start(); err != nil {
		_ = l.Close() // It was never used.
		return err
	}
	listener := &onceListener{Listener: l, closed: make(chan struct{})}
	accept := func() error { return s.accept(listener) }
	if s.adopted != nil {
		return s.adopted.stock.Serve(emptyingListener{listener}, accept)
	}
	if !s.addListener(listener) {
		_ = listener.Close() // It was never used.
		return grpc.ErrServerStopped
	}
	err := accept()
	_ = listener.Close() // The failure to accept is the error that matters.
	if stopping := s.removeListener(listener); !stopping {
		return err
	}
	<-s.stopped
	return nil
}

func (s *Server) accept(l *onceListener) error {
	s.countAccepting(1)
	defer s.countAccepting(-1)
	var pause time.Duration
	for {
		nc, err := l.Accept()
		if err == nil {
			pause = 0
			s.startConn(nc, true)
			continue
		}
		// A listener that wraps a temporary error has chosen not to pass it on as one.
		failure, ok := err.(interface{ Temporary() bool })
		if !ok || !failure.Temporary() {
			return err
		}
		pause = min(max(2*pause, minAcceptPause), maxAcceptPause)
		s.options.call.Logger.Warn("godwit: accept failed", "error", err, "pause", pause)
		select {
		case <-time.After(pause):
		case <-l.closed:
			return net.ErrClosed
		}
	}
}

// A onceListener is closed by whichever of Serve and a stop comes first.
type onceListener struct {
	net.Listener
	once   sync.Once
	closed chan struct{}

	backlog backlog
}

func (l *onceListener) Close() (err error) {
	l.once.Do(func() {
		close(l.closed)
		err = l.Listener.Close()
	})
	return err
}

// GracefulStop stops accepting connections and calls, and returns once the calls
// under way have ended. A long-lived handler can watch [Draining] to end early.
func (s *Server) GracefulStop() {
	_ = s.Shutdown(context.Background()) // Only its context can make it fail.
}

// Shutdown is GracefulStop until ctx is done, and then Stop. In that case it
// returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error {
	var stopped bool
	if s.adopted != nil {
		stopped = s.adopted.stopGracefully(ctx)
	} else {
		s.drain()
		stopped = s.awaitHandlers(ctx)
	}
	if !stopped {
		s.Stop()
		return ctx.Err()
	}
	return nil
}

// Stop closes every listener and connection, which cancels the calls under way.
// It waits for their handlers only with [WaitForHandlers].
func (s *Server) Stop() {
	if s.adopted != nil {
		s.adopted.stock.Stock.Stop()
		return
	}
	s.abort()
}
