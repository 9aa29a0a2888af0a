package httpserver

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"google.golang.org/grpc/peer"

	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/tlsinfo"
)

// A Mounted is a request that someone else's server accepted. It holds all that
// describes its connection, so that one allocation is enough: the http.Handler
// rows of the protocols benchmark have no more to spare.
type Mounted struct {
	stream requestStream
	link   stream.Link
	peer   peer.Peer
	remote net.TCPAddr
	ip     [16]byte
}

// Init must come before the other methods. The link's context keeps the values
// that middleware added to the request's.
func (m *Mounted) Init(w http.ResponseWriter, r *http.Request, draining <-chan struct{}, ledger *quota.Ledger) {
	if own := stream.Draining(r.Context()); own != nil { // The request's connection can drain by itself.
		draining = own
	}
	local, _ := r.Context().Value(http.LocalAddrContextKey).(net.Addr)
	m.peer = peer.Peer{Addr: m.parseRemote(r.RemoteAddr, local), LocalAddr: local}
	if r.TLS != nil {
		m.peer.AuthInfo = tlsinfo.From(*r.TLS)
	}
	m.link = stream.Link{
		Context: peer.NewContext(r.Context(), &m.peer), Local: local, Remote: m.peer.Addr,
		TLS: r.TLS, HTTPMajor: r.ProtoMajor, Draining: draining, CostlyWatch: true, PerRequest: true,
		Peer: ledger.NewPeer(m.peer.Addr, false),
	}
	m.stream.init(w, r, &m.link)
	m.stream.foreign = true
}

// Serve has handler answer the request.
func (m *Mounted) Serve(handler stream.Handler) {
	if m.link.HTTPMajor > 1 {
		growStack(0)
	}
	m.stream.serve(handler)
}

// growStack gives the goroutine, which HTTP/2 and HTTP/3 make for each request,
// the stack that a call needs. Growing costs in proportion to the frames in use,
// and left until they are deep it takes a tenth of the call.
//
//go:noinline
func growStack(at int) byte {
	// The function always returns here, so its frame is reserved without being cleared.
	if at == 0 {
		return 0
	}
	var room [10 << 10]byte
	room[at/2] = 1
	return room[at]
}

// Abort cancels the request and resets its stream.
func (m *Mounted) Abort() { m.stream.abort() }

// Overdue returns, after Serve, a channel that is closed when a handler that is still
// running returns. It is nil if there is none.
func (m *Mounted) Overdue() <-chan struct{} { return m.stream.overdue }

func (m *Mounted) parseRemote(text string, local net.Addr) net.Addr {
	addr, err := netip.ParseAddrPort(text)
	if err != nil {
		return textAddr(text)
	}
	if _, quic := local.(*net.UDPAddr); quic {
		return net.UDPAddrFromAddrPort(addr)
	}
	m.ip = addr.Addr().As16()
	m.remote = net.TCPAddr{IP: m.ip[len(m.ip)-addr.Addr().BitLen()/8:], Port: int(addr.Port()), Zone: addr.Addr().Zone()}
	return &m.remote
}

// A textAddr is an address that is not an IP address and port.
type textAddr string

func (textAddr) Network() string  { return "unknown" }
func (a textAddr) String() string { return string(a) }

// HandOver gives up the request to a handler that uses net/http's own types, so
// that it can hijack its connection.
func (s *requestStream) HandOver(h http.Handler) {
	r := s.r
	s.mu.Lock()
	s.finished = true
	if s.foreign { // The request's context knows nothing of our server's stop.
		ctx, cancel := context.WithCancel(stream.WithDraining(r.Context(), s.link.Draining))
		defer cancel()
		r, s.cancelRoute = r.WithContext(ctx), cancel
		if s.aborted {
			cancel()
		}
		defer func() {
			if r.MultipartForm != s.r.MultipartForm {
				_ = r.MultipartForm.RemoveAll() // The other server does not know of these temporary files.
			}
		}()
	}
	s.mu.Unlock()
	h.ServeHTTP(s.w, r)
}
