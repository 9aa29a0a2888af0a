package godwit

import (
	"context"
	"net"
	"net/http"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/server"
)

// A Server serves gRPC services. It is a [grpc.ServiceRegistrar], so generated
// Register functions accept it.
type Server struct {
	engine *server.Server
}

// NewServer returns a server with no services, not yet serving. It panics if the
// options contradict each other, naming them.
func NewServer(options ...ServerOption) *Server {
	o := defaultServerOptions()
	o.apply(options)
	if err := o.finish(); err != nil {
		panic(err.Error())
	}
	return &Server{server.New(o.Config, server.NewRoster(), nil)}
}

// RegisterService registers a service and its implementation. Generated code
// calls it. It panics after Serve, for a service that is already registered,
// and for an implementation of the wrong type.
func (s *Server) RegisterService(desc *grpc.ServiceDesc, impl any) { s.engine.Register(desc, impl) }

// GetServiceInfo returns the registered services by their full names.
func (s *Server) GetServiceInfo() map[string]grpc.ServiceInfo { return s.engine.Services() }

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
func (s *Server) Serve(l net.Listener) error { return s.engine.Serve(l) }

// ServeHTTP answers a request that another HTTP server accepted, as Serve would
// have. It is for programs that must keep their own http.Server and middleware. A
// handler's context has the values and the deadline of the request's. gRPC needs
// that server to speak HTTP/2.
//
// The options for credentials, keepalive, windows and connections apply only to
// Serve. A stop covers these requests too, and later ones get status 503.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) { s.engine.ServeHTTP(w, r) }

// GracefulStop stops accepting connections and calls, and returns once the calls
// under way have ended. A long-lived handler can watch [Draining] to end early.
func (s *Server) GracefulStop() {
	_ = s.Shutdown(context.Background()) // Only its context can make it fail.
}

// Shutdown is GracefulStop until ctx is done, and then Stop. In that case it
// returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error { return s.engine.Shutdown(ctx) }

// Stop closes every listener and connection, which cancels the calls under way.
// It waits for their handlers only with [WaitForHandlers].
func (s *Server) Stop() { s.engine.Stop() }

// SetAltSvc sets the Alt-Svc header of the responses that go out over TLS and TCP,
// other than gRPC's; "" removes it. Package http3 sets the header while it serves,
// unless it is set already. To announce an address that the server cannot know, such
// as a load balancer's, call SetAltSvc before serving HTTP/3.
func (s *Server) SetAltSvc(value string) { s.engine.AltSvc.Set(value) }

// AltSvc returns the value that was last given to [Server.SetAltSvc].
func (s *Server) AltSvc() string { return s.engine.AltSvc.Get() }
