// Package http3 serves a godwit.Server over QUIC, and lets a godwit.ClientConn
// call one there. It is a package of its own so that programs without HTTP/3 do
// not link quic-go.
package http3

import (
	"context"
	cryptorand "crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net"
	"slices"
	"sync"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/quic-go/quic-go/quicvarint"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/host"
)

// altSvcAge is how many seconds a client may remember the announcement.
const altSvcAge = 24 * 60 * 60

var errStopping = errors.New("the server is stopping")

// A Server serves a godwit.Server's protocols and HTTP routes over HTTP/3, under
// that server's limits. Stopping the godwit.Server stops this one too.
type Server struct {
	services *godwit.Server
	host     *host.Host
	tls      *tls.Config

	stopping context.Context // done once Shutdown or Close has begun
	serving  sync.WaitGroup  // the connections, until their handlers have returned

	mu   sync.Mutex // guards open
	open *opened
}

// opened is what a stop has to end. It lies behind a pointer so that a Server
// stays comparable, as it was released.
type opened struct {
	stop       context.CancelFunc // ends Server.stopping
	transports map[*quic.Transport]struct{}
	conns      map[*serverConn]struct{}
}

// NewServer returns a Server for services. config needs a certificate; its
// NextProtos are not used.
func NewServer(services *godwit.Server, config *tls.Config) *Server {
	s := &Server{
		services: services, host: new(host.Of(services)), tls: config,
		open: &opened{transports: map[*quic.Transport]struct{}{}, conns: map[*serverConn]struct{}{}},
	}
	s.stopping, s.open.stop = context.WithCancel(context.Background())
	return s
}

// Serve accepts connections on conn until Shutdown or Close, or until the
// godwit.Server has stopped, and then returns nil. Meanwhile the godwit.Server's
// responses over TLS announce conn's port with Alt-Svc, unless it already has an
// announcement. The caller closes conn, once the method that stopped it has returned.
func (s *Server) Serve(conn net.PacketConn) error {
	if err := s.host.Start(); err != nil {
		return err
	}
	// The key lets this call of Serve tell a client that it has dropped its connection.
	transport := &quic.Transport{Conn: conn, StatelessResetKey: new(quic.StatelessResetKey)}
	cryptorand.Read(transport.StatelessResetKey[:])
	listener, err := s.listen(transport)
	if errors.Is(err, errStopping) {
		return nil
	}
	if err != nil {
		return err
	}
	if address, ok := conn.LocalAddr().(*net.UDPAddr); ok && s.services.AltSvc() == "" {
		s.services.SetAltSvc(fmt.Sprintf(`h3=":%d"; ma=%d`, address.Port, altSvcAge))
		defer s.services.SetAltSvc("")
	}
	failed := make(chan error, 1)
	go func() { failed <- s.accept(listener) }()
	select {
	case <-s.stopping.Done():
		return nil
	case <-s.host.Stopped:
		return s.Close()
	case err = <-failed:
	}
	// The caller may have closed conn straight after a stop.
	select {
	case <-s.stopping.Done():
		return nil
	case <-s.host.Stopped:
		return s.Close()
	default:
		return errors.Join(err, s.release(transport))
	}
}

func (s *Server) listen(transport *quic.Transport) (*quic.EarlyListener, error) {
	if s.tls == nil {
		return nil, errors.New("http3: NewServer was given no TLS config")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return nil, errStopping
	}
	// An early listener lets the settings, which clients wait for, leave with the handshake.
	listener, err := transport.ListenEarly(http3.ConfigureTLSConfig(s.tls), serverConfig(s.host.Limits))
	if err != nil {
		return nil, err
	}
	s.open.transports[transport] = struct{}{}
	return listener, nil
}

// accept goes on through a drain. UDP has no other way to refuse a client, which
// would wait seconds for an answer before it tried another address.
func (s *Server) accept(listener *quic.EarlyListener) error {
	instance := rand.Uint64N(quicvarint.Max) + 1
	for {
		session, err := listener.Accept(context.Background())
		if err != nil {
			return err
		}
		go s.serveConn(newServerConn(session, s.services, s.host, instance))
	}
}

func (s *Server) serveConn(c *serverConn) {
	if !s.add(c) {
		c.refuse()
		return
	}
	defer s.remove(c)
	enrolment, ok := s.host.Enrol(c)
	if !ok {
		c.refuse()
		return
	}
	handled := make(chan struct{})
	go func() {
		defer close(handled)
		c.serve()
	}()
	c.supervise()
	enrolment.Leave(handled)
}

// add reports false if the server is stopping.
func (s *Server) add(c *serverConn) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopping.Err() != nil {
		return false
	}
	s.open.conns[c] = struct{}{}
	s.serving.Add(1)
	return true
}

func (s *Server) remove(c *serverConn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open.conns, c)
	s.serving.Done()
}

// release ends the use of a socket.
func (s *Server) release(transport *quic.Transport) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.open.transports, transport)
	return transport.Close()
}

func (s *Server) beginStop() []*serverConn {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.stop()
	return slices.Collect(maps.Keys(s.open.conns))
}

// Shutdown stops accepting connections and requests, and waits for clients to
// finish theirs. When ctx is done it calls Close and returns ctx's error. It
// does not stop the godwit.Server.
func (s *Server) Shutdown(ctx context.Context) error {
	conns := s.beginStop()
	if len(conns) == 0 {
		return s.Close()
	}
	for _, c := range conns {
		c.Drain()
	}
	drained := make(chan struct{})
	go func() {
		defer close(drained)
		s.serving.Wait()
	}()
	select {
	case <-drained:
		return s.Close()
	case <-ctx.Done():
		_ = s.Close() // The context's error is the one that matters.
		return ctx.Err()
	}
}

// Close ends every connection at once, which cancels the calls under way. It does
// not stop the godwit.Server.
func (s *Server) Close() error {
	for _, c := range s.beginStop() {
		c.Abort(errStopping)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	var failures []error
	for transport := range s.open.transports {
		failures = append(failures, transport.Close())
	}
	clear(s.open.transports)
	return errors.Join(failures...)
}
