// Package proxy reaches an address through the HTTP CONNECT proxy that the
// environment names (gRFC A1). It knows nothing of what the tunnel carries.
package proxy

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"

	"golang.org/x/net/http/httpproxy"
)

// maxResponseHead bounds a proxy's answer to CONNECT.
const maxResponseHead = 64 << 10

// Direct opens sockets, to a proxy or without one. It leaves the timing of TCP
// keepalive to the operating system, as grpc-go does.
var Direct = &net.Dialer{KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: -1, Interval: -1, Count: -1}}

// A Chooser returns the proxy for a "host:port", or nil to dial it directly.
type Chooser func(address string) *url.URL

// FromEnvironment reads HTTPS_PROXY and NO_PROXY. Loopback is never proxied.
func FromEnvironment() Chooser {
	choose := httpproxy.FromEnvironment().ProxyFunc()
	return func(address string) *url.URL {
		via, _ := choose(&url.URL{Scheme: "https", Host: address}) // fails only for the http scheme
		return via
	}
}

// Dial opens a tunnel to address.
func Dial(ctx context.Context, via *url.URL, address, userAgent string) (net.Conn, error) {
	conn, err := reach(ctx, via)
	if err != nil {
		return nil, fmt.Errorf("proxy %s: %w", via.Redacted(), err)
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.Close() })
	tunnel, err := connect(conn, via.User, address, userAgent)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = conn.Close()
		return nil, fmt.Errorf("proxy %s: %w", via.Redacted(), err)
	}
	return tunnel, nil
}

func reach(ctx context.Context, via *url.URL) (net.Conn, error) {
	address := via.Host
	if via.Port() == "" {
		address = net.JoinHostPort(via.Hostname(), "443") // as grpc-go has it, for either scheme
	}
	switch via.Scheme {
	case "http":
		return Direct.DialContext(ctx, "tcp", address)
	case "https":
		return (&tls.Dialer{NetDialer: Direct}).DialContext(ctx, "tcp", address)
	}
	return nil, fmt.Errorf("scheme %q is not supported; use http or https", via.Scheme)
}

func connect(conn net.Conn, user *url.Userinfo, address, userAgent string) (net.Conn, error) {
	req := &http.Request{
		Method: http.MethodConnect,
		URL:    &url.URL{Host: address},
		Header: http.Header{"User-Agent": {userAgent}},
	}
	if user != nil {
		password, _ := user.Password()
		req.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(user.Username()+":"+password)))
	}
	if err := req.Write(conn); err != nil {
		return nil, fmt.Errorf("sending CONNECT: %w", err)
	}
	r := bufio.NewReader(io.LimitReader(conn, maxResponseHead))
	resp, err := http.ReadResponse(r, req) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, fmt.Errorf("reading the answer to CONNECT: %w", err)
	}
	if resp.StatusCode/100 != 2 {
		return nil, fmt.Errorf("CONNECT %s was answered with %q", address, resp.Status)
	}
	if early, _ := r.Peek(r.Buffered()); len(early) > 0 {
		return &primedConn{Conn: conn, early: early}, nil
	}
	return conn, nil
}

// A primedConn is a tunnel whose first bytes came with the proxy's answer.
type primedConn struct {
	net.Conn
	early []byte
}

func (c *primedConn) Read(p []byte) (int, error) {
	if len(c.early) == 0 {
		return c.Conn.Read(p)
	}
	n := copy(p, c.early)
	c.early = c.early[n:]
	return n, nil
}
