package channel

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit/internal/tlsinfo"
)

// private describes a connection that nobody else can read or alter.
var private = credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}

// HTTP1TLS returns TLS credentials that negotiate HTTP/1.1.
func HTTP1TLS(config *tls.Config) credentials.TransportCredentials {
	config = config.Clone()
	config.NextProtos = []string{"http/1.1"}
	return http1TLS{credentials.NewTLS(config), config}
}

type http1TLS struct {
	credentials.TransportCredentials
	config *tls.Config
}

func (c http1TLS) Clone() credentials.TransportCredentials { return HTTP1TLS(c.config) }

func (c http1TLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config := c.config.Clone()
	config.ServerName = authority
	if host, _, err := net.SplitHostPort(authority); err == nil {
		config.ServerName = host
	}
	conn := tls.Client(raw, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, nil, err
	}
	return conn, tlsinfo.From(conn.ConnectionState()), nil
}

// ForHTTP1 is Dial for a transport that cannot use a socket on which TLS has
// agreed to HTTP/2.
func (s Site) ForHTTP1() func(context.Context) (net.Conn, error) {
	return func(ctx context.Context) (net.Conn, error) {
		socket, info, err := s.Dial(ctx)
		if secure, ok := info.(credentials.TLSInfo); ok && secure.State.NegotiatedProtocol == "h2" {
			_ = socket.Close()
			return nil, errors.New("the credentials negotiated HTTP/2; use WithTLSConfig with WithHTTP1")
		}
		return socket, err
	}
}

// UsePipe makes the channel connect through dial, which reaches a server in
// this process.
func (c *Config) UsePipe(dial func() (net.Conn, error)) {
	c.Verbatim = true
	c.Dialer = func(context.Context, string) (net.Conn, error) { return dial() }
	c.Credentials = pipeCredentials{insecure.NewCredentials()}
}

// pipeCredentials shake no hands, and count as secure, since the bytes never
// leave the process.
type pipeCredentials struct {
	credentials.TransportCredentials
}

type pipeInfo struct{ credentials.CommonAuthInfo }

func (pipeInfo) AuthType() string               { return "in-process" }
func (pipeInfo) ValidateAuthority(string) error { return nil }

func (c pipeCredentials) Clone() credentials.TransportCredentials { return c }

func (pipeCredentials) Info() credentials.ProtocolInfo {
	return credentials.ProtocolInfo{SecurityProtocol: pipeInfo{}.AuthType()}
}

func (pipeCredentials) ClientHandshake(_ context.Context, _ string, pipe net.Conn) (net.Conn, credentials.AuthInfo, error) {
	return pipe, pipeInfo{private}, nil
}
