// Package server is the engine behind godwit.Server: it accepts connections, finds
// out what each speaks, joins its transport to the protocols, and stops them all.
// What happens within one call is the business of package call. Options, their
// defaults and their contradictions are the root package's.
package server

import (
	"context"
	"fmt"
	"sync"

	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/route"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/server/call"
	"github.com/godwit/godwit/internal/transport/mux"
)

// A Server serves one set of services with one Config.
type Server struct {
	*Roster
	// AltSvc is announced in the responses that go out over TLS and TCP.
	AltSvc route.AltSvc

	config     Config
	calls      *call.Server
	connConfig *mux.Config
	ledger     *quota.Ledger   // nil without server-wide limits
	stock      *adopt.Server   // nil unless it serves a *grpc.Server's services
	rest       protocol.Routed // nil unless it serves REST
	// start comes before every connection and request, and does its work once.
	start func() error
}

// New returns a server that is not yet serving, and that stops with the others of
// its roster. If stock is not nil, that server has the services and leads the stops.
func New(config Config, roster *Roster, stock *adopt.Server) *Server {
	if config.TLS != nil {
		config.TLS = serverTLS(config.TLS, config.Web.alpn())
	}
	s := &Server{
		Roster: roster, config: config, stock: stock,
		ledger: quota.NewLedger(config.Limits), connConfig: config.Conn.WithDefaults(),
	}
	calls := config.Call
	calls.Activity = &roster.activity
	if config.Web.takesHTTP1() {
		s.addRoutes(&calls)
	}
	s.calls = call.NewServer(calls)
	s.start = sync.OnceValue(s.settleServices)
	roster.enrol(s)
	return s
}

// settleServices ends registration, and checks what depends on the services.
func (s *Server) settleServices() error {
	if s.stock != nil {
		for _, service := range s.stock.Services() {
			_ = s.calls.Register(&service.Desc, service.Impl) // The stock server has made the same checks.
		}
	}
	if s.rest == nil {
		return nil
	}
	s.mu.Lock()
	s.serving = true
	s.mu.Unlock()
	if err := s.calls.Start(s.rest); err != nil {
		// ServeHTTP has nobody to return it to.
		s.config.Call.Logger.Error("godwit: the server cannot start", "error", err)
		return fmt.Errorf("godwit: REST: %w", err)
	}
	return nil
}

// Register adds a service. Like grpc-go's, it panics if it cannot.
func (s *Server) Register(desc *grpc.ServiceDesc, impl any) {
	if s.stock != nil {
		s.stock.Stock.RegisterService(desc, impl)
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

// Services returns the registered services by their full names.
func (s *Server) Services() map[string]grpc.ServiceInfo {
	if s.stock != nil {
		return s.stock.Stock.GetServiceInfo()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.calls.Services()
}

// Shutdown stops gracefully until ctx is done, and then at once. In that case it
// returns the context's error.
func (s *Server) Shutdown(ctx context.Context) error {
	if s.stopGracefully(ctx) {
		return nil
	}
	s.Stop()
	return ctx.Err()
}

// stopGracefully reports whether the server stopped before ctx was done.
func (s *Server) stopGracefully(ctx context.Context) bool {
	if s.stock == nil {
		s.Drain()
		return s.AwaitHandlers(ctx)
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		s.stock.Stock.GracefulStop()
	}()
	select {
	case <-stopped:
		return true
	case <-ctx.Done():
		return false
	}
}

// Stop closes every listener and connection.
func (s *Server) Stop() {
	if s.stock != nil {
		s.stock.Stock.Stop()
		return
	}
	s.Abort()
}
