package broker

import (
	"context"
	"crypto/sha1" // A label that Arke's operators know, not a secret.
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

var errNotConnected = status.Error(codes.FailedPrecondition, "could not find client identifier: call Connect on this connection first")

// A client is one transport connection. It poses as that connection's remote
// address, so a call finds it without a lookup, and a newcomer that reuses a
// closed connection's port cannot inherit its broker credentials.
type client struct {
	net.Addr
	// ctx ends when the transport closes.
	ctx    context.Context
	cancel context.CancelFunc

	// turn is held by whoever is opening or closing the session.
	turn    turn
	session atomic.Pointer[session]
	bucket  bucket
}

func clientOf(ctx context.Context) (*client, error) {
	if p, ok := peer.FromContext(ctx); ok {
		if c, ok := p.Addr.(*client); ok {
			return c, nil
		}
	}
	return nil, status.Error(codes.Internal, "could not find client identifier: the call did not come through the proxy's listener")
}

func sessionOf(ctx context.Context) (*session, error) {
	c, err := clientOf(ctx)
	if err != nil {
		return nil, err
	}
	if s := c.session.Load(); s != nil {
		return s, nil
	}
	return nil, errNotConnected
}

// connectionName is how the broker's tools show this client.
func (c *client) connectionName(name string) string {
	address := c.String()
	if name == "" {
		name = address
	}
	sum := sha1.Sum([]byte(address))
	return fmt.Sprintf("%s-%x", name, sum[:4])
}

// Listener wraps a TCP listener so that the proxy knows each call's transport
// connection and when it closes. A stats handler could tell as much, but would
// tax every call for it.
func (p *Proxy) Listener(l *net.TCPListener) net.Listener {
	return &listener{TCPListener: l, proxy: p}
}

type listener struct {
	*net.TCPListener
	proxy *Proxy
}

func (l *listener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	c := &client{Addr: conn.RemoteAddr(), turn: newTurn()}
	c.ctx, c.cancel = context.WithCancel(l.proxy.ctx)
	l.proxy.metrics.transports.Inc()
	return &clientConn{TCPConn: conn, client: c, closed: sync.OnceFunc(l.proxy.metrics.transports.Dec)}, nil
}

// clientConn embeds the concrete type to keep vectored writes and SyscallConn
// on any stack.
type clientConn struct {
	*net.TCPConn
	client *client
	closed func()
}

func (c *clientConn) RemoteAddr() net.Addr { return c.client }

// PlainSocket lets Godwit read and write the socket directly.
func (c *clientConn) PlainSocket() net.Conn { return c.TCPConn }

func (c *clientConn) Close() error {
	c.client.cancel()
	c.closed()
	return c.TCPConn.Close()
}
