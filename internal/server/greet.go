package server

import (
	"crypto/tls"
	"errors"
	"io"
	"net"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/credentials"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/tlsinfo"
	"github.com/godwit/godwit/internal/transport/lean"
)

// A dialect is what a connection's first bytes say that it speaks.
type dialect int

const (
	speaksHTTP2 dialect = iota
	speaksLean
	speaksHTTP1
)

// A greeting is a connection after its handshake.
type greeting struct {
	conn   net.Conn
	auth   credentials.AuthInfo
	speaks dialect
	first  []byte // read from conn to tell its dialect
}

// greet returns the connection to close even when it fails.
func (s *Server) greet(raw net.Conn, secure bool, deadline time.Time) (greeting, error) {
	// The deadline is cleared in every case, since credentials may keep a connection that they refuse.
	defer raw.SetDeadline(time.Time{})
	if err := raw.SetDeadline(deadline); err != nil && !deadline.IsZero() {
		// A tunnel, such as one over SSH, may have no deadlines.
		timer := time.AfterFunc(time.Until(deadline), func() { _ = raw.Close() })
		defer timer.Stop()
	}
	g := greeting{conn: raw}
	var err error
	if secure && (s.config.TLS != nil || s.config.Creds != nil) {
		err = s.handshake(&g)
	}
	if err == nil && (s.config.Lean || s.config.Web.takesHTTP1()) {
		err = s.sniff(&g)
	}
	return g, err
}

func (s *Server) handshake(g *greeting) error {
	if s.config.Creds != nil {
		conn, auth, err := s.config.Creds.ServerHandshake(g.conn)
		if err == nil {
			g.conn, g.auth = conn, auth
		}
		return err
	}
	conn := tls.Server(g.conn, s.config.TLS)
	if err := conn.Handshake(); err != nil {
		if s.config.Web.takesHTTP1() {
			explainTLS(err)
		}
		return err
	}
	g.conn, g.auth = conn, tlsinfo.From(conn.ConnectionState())
	return nil
}

// explainTLS answers a handshake that failed because the client spoke plain HTTP/1.1.
func explainTLS(err error) {
	const answer = "HTTP/1.1 400 Bad Request\r\nContent-Type: text/plain\r\nConnection: close\r\n\r\nthis port takes TLS: use https://\n"
	record, ok := errors.AsType[tls.RecordHeaderError](err)
	if !ok || record.Conn == nil {
		return
	}
	switch method, _, _ := strings.Cut(string(record.RecordHeader[:]), " "); method {
	case "GET", "HEAD", "POST", "PUT", "PATCH", "DELET", "OPTIO": // a record's header has five bytes
		_, _ = io.WriteString(record.Conn, answer) // the connection is closed either way
	}
}

// alpn returns the protocols that TLS offers, the better first.
func (w *Web) alpn() []string {
	if w.takesHTTP1() {
		return []string{"h2", "http/1.1"}
	}
	return []string{"h2"}
}

// serverTLS returns a copy of config that negotiates the given protocols, and
// does the same for the configs that it chooses per client.
func serverTLS(config *tls.Config, protocols []string) *tls.Config {
	config = config.Clone()
	// Ours come first, since the server's order decides.
	config.NextProtos = slices.Concat(protocols, slices.DeleteFunc(slices.Clone(config.NextProtos), func(p string) bool {
		return p == "h2" || p == "http/1.1"
	}))
	if config.MinVersion == 0 {
		config.MinVersion = tls.VersionTLS12 // RFC 9113, section 9.2
	}
	if choose := config.GetConfigForClient; choose != nil {
		config.GetConfigForClient = func(hello *tls.ClientHelloInfo) (*tls.Config, error) {
			chosen, err := choose(hello)
			if chosen == nil || err != nil {
				return chosen, err
			}
			return serverTLS(chosen, protocols), nil
		}
	}
	return config
}

// choseHTTP2 reports whether ALPN has ruled out HTTP/1.1 (RFC 9113, section 3.2).
func (g *greeting) choseHTTP2() bool {
	info, ok := g.auth.(credentials.TLSInfo)
	return ok && info.State.NegotiatedProtocol == "h2"
}

// sniffLen is enough to tell the prefaces from each other and from every
// HTTP/1.1 request, the shortest of which is longer.
const sniffLen = 14

// sniff reads the first bytes. Every client speaks first, so none is kept
// waiting for the server's settings.
func (s *Server) sniff(g *greeting) error {
	g.first = make([]byte, 0, sniffLen)
	for {
		n, err := g.conn.Read(g.first[len(g.first):sniffLen])
		g.first = g.first[:len(g.first)+n]
		maybeHTTP2 := strings.HasPrefix(h2wire.Preface, string(g.first))
		maybeLean := strings.HasPrefix(lean.Preface, string(g.first))
		switch {
		case (maybeHTTP2 || maybeLean) && len(g.first) < sniffLen:
			if err != nil {
				return err
			}
			continue
		case maybeLean && s.config.Lean:
			g.speaks = speaksLean
		case !maybeHTTP2 && !maybeLean && s.config.Web.takesHTTP1() && !g.choseHTTP2():
			g.speaks = speaksHTTP1
		}
		return nil // HTTP/2 explains itself to whatever is left
	}
}

// awaitPreface reads until the client has sent its preface and begun its first
// frame, and reports whether it did. What it reads joins the first bytes.
func (g *greeting) awaitPreface() bool {
	if g.speaks == speaksLean {
		return true
	}
	const size = len(h2wire.Preface) + h2wire.FrameHeaderLen
	g.first = slices.Grow(g.first, size)
	for len(g.first) < size {
		n, err := g.conn.Read(g.first[len(g.first):size])
		g.first = g.first[:len(g.first)+n]
		preface := string(g.first[:min(len(g.first), len(h2wire.Preface))])
		if err != nil || !strings.HasPrefix(h2wire.Preface, preface) {
			return false // The connection's reader meets the same fault.
		}
	}
	return h2wire.ParseFrameHeader(g.first[len(h2wire.Preface):]).Type == h2wire.FrameSettings
}
