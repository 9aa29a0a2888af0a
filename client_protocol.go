package godwit

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"google.golang.org/grpc/credentials"

	"github.com/godwit/godwit/internal/client"
	"github.com/godwit/godwit/internal/client/channel"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/connect"
	"github.com/godwit/godwit/internal/protocol/grpcweb"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/twirp"
	"github.com/godwit/godwit/internal/transport/socket"
)

// WithProtocol makes calls in GRPCWeb, Connect or Twirp in place of GRPC. They go
// over HTTP/2 unless WithHTTP1 is given. WithProtocol(Lean) does the same as
// [WithLean].
func WithProtocol(p Protocol) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Wire.Protocol = int(p) })
}

// WithHTTP1 carries GRPCWeb, Connect or Twirp over HTTP/1.1, with a socket for
// each call in progress. For TLS use WithTLSConfig.
func WithHTTP1() DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Wire.HTTP1 = true })
}

// WithHTTPGet makes a Connect client use GET, which caches understand, for
// methods whose idempotency_level is NO_SIDE_EFFECTS.
func WithHTTPGet() DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Wire.HTTPGet = true })
}

// WithTwirpPrefix sets the path before a Twirp client's method names. The default
// is "/twirp".
func WithTwirpPrefix(prefix string) DialOption {
	return client.OptionFunc(func(c *client.Config) { c.Wire.TwirpPrefix = &prefix })
}

// WithPathPrefix puts prefix, such as "/api", before the path of every call, for
// a server that is mounted below the root of its host. It applies to every
// protocol, and goes before Twirp's own prefix. Interceptors, stats handlers and
// service configs still see the method's name alone.
func WithPathPrefix(prefix string) DialOption {
	if strings.ContainsFunc(prefix, func(r rune) bool { return r <= ' ' || r > '~' || r == '?' || r == '#' }) {
		return badDialOption("WithPathPrefix: %q has a character that a path must percent-encode", prefix)
	}
	prefix = strings.TrimSuffix("/"+strings.Trim(prefix, "/"), "/")
	return client.OptionFunc(func(c *client.Config) { c.Wire.PathPrefix = prefix })
}

// WithTLSConfig secures connections with TLS, in place of
// WithTransportCredentials. Unlike credentials.NewTLS, which insists on HTTP/2,
// it also works with WithHTTP1.
func WithTLSConfig(config *tls.Config) DialOption {
	if config == nil {
		config = new(tls.Config)
	}
	return client.OptionFunc(func(c *client.Config) { c.Wire.TLS = config })
}

// WithInProcess connects the client to server with no socket and no handshake.
// Messages are still copied, and both sides' interceptors and stats handlers
// run. The server need not be serving a listener. The client needs no transport
// credentials, and its target is only a name, which calls carry as their authority.
func WithInProcess(server *Server) DialOption {
	if server == nil {
		return badDialOption("WithInProcess: the server is nil")
	}
	return client.OptionFunc(func(c *client.Config) { c.Wire.InProcess = server.engine.DialInProcess })
}

// chooseWire sets a client's protocol, transport and credentials from its options.
func chooseWire(c *client.Config) error {
	if Protocol(c.Wire.Protocol) == Lean {
		c.Wire.Protocol, c.Wire.Lean = int(GRPC), true
	}
	if err := checkWire(c); err != nil {
		return err
	}
	var err error
	c.Protocol, err = clientProtocol(&c.Wire)
	if err != nil {
		return err
	}
	switch w := &c.Wire; {
	case w.TLS != nil && w.HTTP1:
		c.Channel.Credentials = channel.HTTP1TLS(w.TLS)
	case w.TLS != nil:
		c.Channel.Credentials = credentials.NewTLS(w.TLS)
	case w.InProcess != nil:
		c.Channel.UsePipe(w.InProcess)
	}
	c.Channel.Speak = speaker{&c.Wire}.speak
	if alive := c.Channel.Keepalive; alive.Time > 0 { // gRFC A18
		c.Channel.Tune = func(raw net.Conn) error { return socket.SetUserTimeout(raw, alive.Timeout, alive.Time) }
	}
	return nil
}

// checkWire rejects options that contradict each other or would have no effect.
func checkWire(c *client.Config) error {
	w, ch := &c.Wire, &c.Channel
	p := Protocol(w.Protocol)
	secured := ch.Bundle != nil || ch.Credentials != nil && ch.Credentials.Info().SecurityProtocol != "insecure"
	tuned := w.StreamWindow != 0 || w.ConnWindow != 0 || w.MaxHeaderListSize != 0 || ch.Keepalive.Time != 0 || ch.MaxConnections > 1
	switch {
	case w.HTTP1 && w.Lean:
		return errors.New("WithHTTP1 cannot be combined with the Lean transport")
	case w.HTTP1 && p == GRPC:
		return errors.New("WithHTTP1: gRPC needs HTTP/2; choose GRPCWeb, Connect or Twirp with WithProtocol")
	case w.HTTPGet && p != Connect:
		return errors.New("WithHTTPGet needs WithProtocol(Connect)")
	case w.TwirpPrefix != nil && p != Twirp:
		return errors.New("WithTwirpPrefix needs WithProtocol(Twirp)")
	case w.Lean && p != GRPC:
		return fmt.Errorf("WithLean carries gRPC, not %v", p)
	case ch.Transport != nil && (w.HTTP1 || w.Lean || w.TLS != nil || w.InProcess != nil):
		return errors.New("HTTP/3 cannot be combined with WithHTTP1, WithLean, WithTLSConfig or WithInProcess")
	case tuned && (w.HTTP1 || ch.Transport != nil):
		return errors.New("the options for windows, header list size, keepalive and connections per address need HTTP/2")
	case w.TLS != nil && (ch.Credentials != nil || ch.Bundle != nil):
		return errors.New("WithTLSConfig takes the place of transport credentials; give one of them")
	case w.InProcess != nil && (secured || w.TLS != nil || ch.Dialer != nil || len(ch.Resolvers) > 0):
		return errors.New("WithInProcess has no socket, so it takes no dialer, resolver or transport security")
	}
	return nil
}

func clientProtocol(w *client.Wire) (protocol.Client, error) {
	switch p := Protocol(w.Protocol); p {
	case GRPC:
		return grpcwire.Client{}, nil
	case GRPCWeb:
		return grpcweb.Client{}, nil
	case Connect:
		return connect.Client{Get: w.HTTPGet}, nil
	case Twirp:
		if w.TwirpPrefix != nil {
			return twirp.Client{Prefix: *w.TwirpPrefix}, nil
		}
		return twirp.Client{Prefix: twirp.DefaultPrefix}, nil
	case REST:
		return nil, errors.New("WithProtocol: only servers speak REST; choose GRPC, GRPCWeb, Connect or Twirp")
	default:
		return nil, fmt.Errorf("WithProtocol: unknown %v", p)
	}
}
