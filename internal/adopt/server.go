package adopt

import (
	"cmp"
	"context"
	"net"
	"reflect"
	"sync"

	"google.golang.org/grpc"
)

// A Server is a stock server whose layout is known and whose options an engine
// can honour.
type Server struct {
	Stock   *grpc.Server
	Options ServerOptions
	// Tally is nil unless channelz is on.
	Tally *Tally

	// These point into the stock server. Its mu guards serve and the maps.
	mu        *sync.Mutex
	changed   *sync.Cond
	serve     *bool
	listeners *map[net.Listener]bool // The map is nil once a stop has begun.
	conns     reflect.Value
	services  reflect.Value
	handlers  *sync.WaitGroup

	// unaryAsStreams says that this grpc-go wraps unary methods as streams.
	unaryAsStreams bool
}

// ReadServer checks and reads a stock server, which it leaves as it was.
func ReadServer(stock *grpc.Server) (*Server, error) {
	s, found := surveyServer(stock)
	if err := cmp.Or(found.err, checkServerProcess()); err != nil {
		return nil, err
	}
	if err := checkStops(); err != nil {
		return nil, err
	}
	return s, nil
}

func surveyServer(stock *grpc.Server) (*Server, *survey) {
	f := open(reflect.ValueOf(stock))
	s := &Server{
		Stock:     stock,
		Options:   readServerOptions(f.inner("opts")),
		Tally:     serverTally(f.inner("channelz")),
		mu:        at[sync.Mutex](f, "mu"),
		changed:   *at[*sync.Cond](f, "cv"),
		serve:     at[bool](f, "serve"),
		listeners: at[map[net.Listener]bool](f, "lis"),
		conns:     f.field("conns"),
		services:  f.field("services"),
		handlers:  at[sync.WaitGroup](f, "handlersWG"),
	}
	if f.err != nil {
		return nil, f.survey
	}
	if !holdsTransports(s.conns.Type()) {
		f.mismatch("conns", "is a "+s.conns.Type().String())
	}
	s.unaryAsStreams = surveyServices(f, s.services.Type())
	return s, f.survey
}

// Serve has the stock server own l, so that its stops close l, channelz lists
// it, and the result and the moment of returning are grpc-go's. The connections
// are for accept, which returns once l has failed.
func (s *Server) Serve(l net.Listener, accept func() error) error {
	return s.Stock.Serve(&lentListener{l, accept})
}

// A lentListener never gives the stock server a connection.
type lentListener struct {
	net.Listener
	accept func() error
}

func (l *lentListener) Accept() (net.Conn, error) { return nil, l.accept() }

// Context returns a context in which grpc-go's own stats handlers find the server.
func (s *Server) Context(parent context.Context) context.Context {
	return &serverContext{parent, s.Stock}
}
