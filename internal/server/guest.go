package server

import (
	"context"
	"net/http"

	"github.com/godwit/godwit/internal/host"
	"github.com/godwit/godwit/internal/stream"
)

// Host returns what packages http3 and debugpage need of the server.
func (s *Server) Host() host.Host {
	// The windows are those of the options, since the defaults that HTTP/2 derives
	// from them do not suit QUIC.
	given, filled := &s.config.Conn, s.connConfig
	return host.Host{
		Limits: host.Limits{
			MaxStreams: filled.MaxStreams, MaxHeaderListSize: filled.MaxHeaderListSize,
			StreamWindow: given.StreamWindow, ConnWindow: given.ConnWindow,
			CountsBytes:       s.config.Limits.Bytes > 0,
			ConnectionTimeout: max(s.config.ConnectionTimeout, 0),
			MaxIdle:           max(given.MaxIdle, 0), MaxAge: max(given.MaxAge, 0), MaxAgeGrace: max(given.MaxAgeGrace, 0),
			KeepaliveTime: given.Time, KeepaliveTimeout: max(given.Timeout, 0),
		},
		Start:    s.start,
		Stopped:  s.stopped,
		Tag:      func(ctx context.Context) context.Context { return context.WithValue(ctx, guestKey{}, s) },
		Enrol:    s.enrolGuest,
		Activity: &s.activity,
	}
}

// A guest is a connection of an outside transport. It has no socket here, and its
// requests come through ServeHTTP, which counts them.
type guest struct {
	host.Guest
	entry  serverConn
	server *Server
}

// guestKey is the context key of the server whose guest a request came on.
type guestKey struct{}

func (s *Server) enrolGuest(conn host.Guest) (host.Enrolment, bool) {
	g := &guest{Guest: conn, server: s}
	g.entry.session = g
	return g, s.track(&g.entry)
}

func (*guest) Stats() stream.ConnStats { return stream.ConnStats{} }

func (g *guest) Leave(done <-chan struct{}) {
	s := g.server
	s.beginLingering()
	<-done
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endLingeringLocked(&g.entry)
}

// trackEnrolled tracks a request that came on a guest's connection after a stop
// had begun, and reports false for any other request. The client sent it before
// it heard of the stop, which is still waiting for that connection.
func (s *Server) trackEnrolled(c *serverConn, r *http.Request) bool {
	if r.Context().Value(guestKey{}) != s {
		return false
	}
	s.mu.Lock()
	s.conns[c] = struct{}{}
	s.mu.Unlock()
	// A hard stop may have made its list already. It closes the connection, which
	// ends this context.
	context.AfterFunc(r.Context(), c.abort)
	return true
}
