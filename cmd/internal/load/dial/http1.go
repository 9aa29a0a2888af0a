package dial

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"

	"github.com/godwit/godwit/cmd/internal/load/config"
)

// mostPingBytes bounds the head of the answer to a ping.
const mostPingBytes = 1 << 20

// checkHTTP1 stands in for the handshake that HTTP/1.1 lacks. It pings the
// server, and fails if the port turns out to want TLS, a client certificate or
// HTTP/2. A server that only dislikes the ping passes, since it may take calls.
func checkHTTP1(ctx context.Context, c *config.Config, tlsConfig *tls.Config) error {
	var code int
	var pingErr error
	err := withSocket(ctx, c, func(authority string, socket net.Conn) {
		if tlsConfig != nil {
			socket = tlsClient(socket, authority, tlsConfig)
		}
		code, pingErr = ping(socket, authority)
	})
	if err != nil {
		return err
	}
	// A TLS port answers plaintext with status 400, with an alert, or by hanging up.
	understood := pingErr == nil && code != http.StatusBadRequest
	timedOut := errors.Is(pingErr, net.ErrClosed)
	switch {
	case understood || timedOut:
		return nil
	case tlsConfig == nil && speaksTLS(ctx, c):
		return cannotConnect(c, "the server expects TLS; "+useTLS(c))
	case isTLSAlert(pingErr):
		return cannotConnect(c, explain(c, pingErr.Error()))
	case pingErr != nil && speaksHTTP2(ctx, c, tlsConfig):
		return cannotConnect(c, onlyHTTP2)
	}
	return nil
}

// ping returns the status of "OPTIONS *", the request that asks nothing of any
// resource (RFC 9110, section 9.3.7), so that no server counts it as a call.
func ping(socket net.Conn, authority string) (code int, err error) {
	request := &http.Request{Method: http.MethodOptions, URL: &url.URL{Opaque: "*"}, Host: authority, Close: true}
	// If the write fails, the read fails too, or finds what the server said as it hung up.
	_ = request.Write(socket)
	response, err := http.ReadResponse(bufio.NewReader(io.LimitReader(socket, mostPingBytes)), request)
	if err != nil {
		return 0, err
	}
	_ = response.Body.Close() // only the status matters
	return response.StatusCode, nil
}

// speaksTLS reports whether the server takes part in a TLS handshake, even one
// in which either side rejects the other.
func speaksTLS(ctx context.Context, c *config.Config) bool {
	var handshakeErr error
	err := withSocket(ctx, c, func(authority string, socket net.Conn) {
		handshakeErr = tlsClient(socket, authority, new(tls.Config)).HandshakeContext(ctx)
	})
	untrusted := errors.As(handshakeErr, new(*tls.CertificateVerificationError))
	return err == nil && (handshakeErr == nil || untrusted || isTLSAlert(handshakeErr))
}

func speaksHTTP2(ctx context.Context, c *config.Config, tlsConfig *tls.Config) bool {
	overHTTP2 := *c
	overHTTP2.HTTP = "2"
	conn, err := newClient(&overHTTP2, tlsConfig, nil)
	if err != nil {
		return false
	}
	defer conn.Close()
	return awaitReady(ctx, &overHTTP2, conn) == nil
}

// tlsClient secures socket as an HTTP/1.1 client does.
func tlsClient(socket net.Conn, authority string, tlsConfig *tls.Config) *tls.Conn {
	tlsConfig = tlsConfig.Clone()
	tlsConfig.NextProtos = []string{"http/1.1"}
	tlsConfig.ServerName = cmp.Or(tlsConfig.ServerName, (&url.URL{Host: authority}).Hostname())
	return tls.Client(socket, tlsConfig)
}

// isTLSAlert reports whether err is an alert from the peer, which package tls
// marks only with this name.
func isTLSAlert(err error) bool {
	failure, ok := errors.AsType[*net.OpError](err)
	return ok && failure.Op == "remote error"
}
