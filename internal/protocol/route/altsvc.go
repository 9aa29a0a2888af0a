package route

import (
	"net/http"
	"slices"
	"sync/atomic"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// An AltSvc announces another way to reach a server (RFC 7838). Clients heed it
// only over TLS. The zero value announces nothing.
type AltSvc struct {
	value atomic.Pointer[string]
}

// Set changes the announcement; "" ends it.
func (a *AltSvc) Set(value string) { a.value.Store(&value) }

// Get returns the announcement, or "".
func (a *AltSvc) Get() string {
	if value := a.value.Load(); value != nil {
		return *value
	}
	return ""
}

func (a *AltSvc) valueFor(secure bool, httpMajor int) string {
	if secure && httpMajor < 3 {
		return a.Get()
	}
	return ""
}

// AnnounceHandler returns h with the announcement on its responses.
func AnnounceHandler(a *AltSvc, h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if value := a.valueFor(r.TLS != nil, r.ProtoMajor); value != "" {
			w.Header().Set("Alt-Svc", value)
		}
		h.ServeHTTP(w, r)
	})
}

// Announce returns p with the announcement on its responses.
func Announce(a *AltSvc, p protocol.Server) protocol.Server { return &announcer{p, a} }

type announcer struct {
	protocol.Server
	altSvc *AltSvc
}

func (p *announcer) Accept(s stream.Server, methods protocol.Methods) (protocol.Request, protocol.Exchange) {
	if value := p.altSvc.valueFor(s.Link().TLS != nil, s.Link().HTTPMajor); value != "" {
		s = &announcedStream{s, value}
	}
	return p.Server.Accept(s, methods)
}

type announcedStream struct {
	stream.Server
	value string
}

func (s *announcedStream) Send(b stream.Batch) error {
	if b.Head != nil {
		fields := append(slices.Clip(b.Head.Fields), stream.Field{Name: "alt-svc", Value: s.value})
		b.Head = &stream.Head{Status: b.Head.Status, Fields: fields}
	}
	return s.Server.Send(b)
}
