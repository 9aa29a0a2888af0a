package httpclient

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/godwit/godwit/internal/stream"
)

// HTTP/1.1 carries one call at a time, so a connection is a pool of sockets.
const (
	maxSockets      = 1024 // further calls wait for one
	idleTimeout     = 90 * time.Second
	dialTimeout     = 20 * time.Second
	maxResponseHead = 1 << 20

	// A server soon closes a socket that has brought no request, and a draining one does so
	// after a second. A request could cross that close, so such a socket is dropped first.
	unusedSocketLife = 500 * time.Millisecond
	// A socket that has been idle this long is checked for a close before it is written to.
	doubtedIdleTime = 100 * time.Millisecond

	// After a failed dial, the pool has this long to show that it still works,
	dialPatience = time.Second
	// or this long if the address refused, as that of a stopping server does.
	refusalPatience = 250 * time.Millisecond
	// Meanwhile the dial is repeated, after pauses that double between these lengths.
	minRedialPause = 10 * time.Millisecond
	maxRedialPause = 250 * time.Millisecond
)

// Dial returns a connection that speaks HTTP/1.1 on the sockets that dial
// opens, which have been through any proxy and TLS. It opens the first at once,
// so that a dead address fails here. It is retired when later dials fail and
// its sockets give no sign that the server is well.
func Dial(ctx context.Context, dial func(context.Context) (net.Conn, error)) (stream.ClientConn, error) {
	first, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	p := &pool{dial: dial, first: first, firstAt: time.Now()}
	p.transport = &http.Transport{
		DialContext: p.open, DialTLSContext: p.open,
		MaxConnsPerHost: maxSockets, MaxIdleConnsPerHost: maxSockets, IdleConnTimeout: idleTimeout,
		MaxResponseHeaderBytes: maxResponseHead,
		DisableCompression:     true, // the protocols do their own
	}
	p.conn = NewRoundTripConn(Carrier{
		RoundTripper: p, Name: "http/1.1", Local: first.LocalAddr(), Remote: first.RemoteAddr(),
		Close: func() {
			p.transport.CloseIdleConnections() // and those that become idle later
			if socket := p.takeFirst(); socket != nil {
				_ = socket.Close() // never used
			}
		},
		Translate: func(err error) error {
			if errors.Is(err, stream.ErrUnsent) {
				return err
			}
			return nil
		},
	})
	return p.conn, nil
}

// A pool is the sockets of one RoundTripConn. net/http keeps them, and gives a waiting
// request whichever comes first: the socket dialed for it, or one that falls idle.
type pool struct {
	dial      func(context.Context) (net.Conn, error)
	transport *http.Transport
	conn      *RoundTripConn
	firstAt   time.Time

	sockets atomic.Int64 // those that are open
	// goodSigns counts the dials that succeeded and the responses that left their
	// socket open. Neither comes from a server that is dead or draining.
	goodSigns atomic.Uint64
	// dismissed says that the latest response closed its socket.
	dismissed atomic.Bool

	mu    sync.Mutex // guards first
	first net.Conn   // until a request takes it
}

// A claim follows one request's use of the pool.
type claim struct {
	waiting atomic.Bool // it has asked for a socket and has none yet
	trace   httptrace.ClientTrace

	// These belong to the goroutine of RoundTrip.
	socket  *pooledSocket
	written uint64 // to the socket, before this request
}

type claimKey struct{}

func (c *claim) ask(string) { c.waiting.Store(true) }

func (c *claim) take(info httptrace.GotConnInfo) {
	c.waiting.Store(false)
	c.socket = info.Conn.(*pooledSocket)
	c.written = c.socket.written.Load()
	c.socket.doubted.Store(info.IdleTime >= doubtedIdleTime)
}

// RoundTrip implements http.RoundTripper.
func (p *pool) RoundTrip(r *http.Request) (*http.Response, error) {
	c := new(claim)
	c.trace = httptrace.ClientTrace{GetConn: c.ask, GotConn: c.take}
	ctx := httptrace.WithClientTrace(context.WithValue(r.Context(), claimKey{}, c), &c.trace)
	response, err := p.transport.RoundTrip(r.WithContext(ctx))
	c.waiting.Store(false)
	if err == nil {
		p.dismissed.Store(response.Close)
		if !response.Close {
			p.goodSigns.Add(1)
		}
		return response, nil
	}
	// The server may close an idle socket just as a request takes it.
	if untouched := c.socket != nil && c.socket.written.Load() == c.written; untouched {
		return nil, unsent(connError(err))
	}
	return nil, err
}

func unsent(cause error) error { return fmt.Errorf("%w: %w", stream.ErrUnsent, cause) }

func (p *pool) takeFirst() net.Conn {
	p.mu.Lock()
	defer p.mu.Unlock()
	first := p.first
	p.first = nil
	return first
}

// open returns a new socket. ctx has the values of the request that asked for it.
func (p *pool) open(ctx context.Context, _, _ string) (net.Conn, error) {
	dialed := p.takeFirst()
	if dialed != nil && time.Since(p.firstAt) > unusedSocketLife {
		_ = dialed.Close() // never used
		dialed = nil
	}
	if dialed == nil {
		var err error
		dialed, err = p.dialPatiently(ctx, ctx.Value(claimKey{}).(*claim))
		if err != nil {
			return nil, unsent(err)
		}
		p.goodSigns.Add(1)
	}
	return p.adopt(dialed), nil
}

// dialPatiently dials until it succeeds or the pool has run out of patience. It
// goes on after the request has given up, or calls with short deadlines would never
// find a dead server, and stops once the request has no need and the pool works.
func (p *pool) dialPatiently(ctx context.Context, request *claim) (net.Conn, error) {
	initial := p.goodSigns.Load()
	signs, signsAt := initial, time.Now()
	for pause := minRedialPause; ; pause = min(2*pause, maxRedialPause) {
		if reason := p.conn.Err(); reason != nil {
			return nil, reason
		}
		socket, err := p.dialOnce(ctx)
		if err == nil {
			return socket, nil
		}
		cause := connError(err)
		if latest := p.goodSigns.Load(); latest != signs {
			signs, signsAt = latest, time.Now()
		}
		left := time.Until(signsAt.Add(p.patienceFor(err)))
		switch {
		case p.sockets.Load() == 0, left <= 0 && !isShortage(err):
			p.conn.Retire(cause)
			return nil, cause
		case left <= 0:
			return nil, cause // A new pool would be just as short, and have no sockets.
		}
		select {
		case <-time.After(min(pause, left)):
		case <-p.conn.Retired():
		}
		works := p.goodSigns.Load() != initial
		if works && !request.waiting.Load() {
			return nil, cause
		}
	}
}

func (p *pool) dialOnce(ctx context.Context) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	return p.dial(ctx)
}

func (p *pool) patienceFor(dialErr error) time.Duration {
	switch {
	case !errors.Is(dialErr, syscall.ECONNREFUSED):
		return dialPatience
	case p.dismissed.Load():
		return 0 // The server has stopped listening and is closing sockets, so it drains.
	default:
		return refusalPatience
	}
}

// isShortage reports whether a dial failed for want of descriptors, ports or
// memory on this machine, which says nothing about the server.
func isShortage(dialErr error) bool {
	errno, _ := errors.AsType[syscall.Errno](dialErr)
	switch errno {
	case syscall.EMFILE, syscall.ENFILE, syscall.EADDRNOTAVAIL, syscall.ENOBUFS, syscall.ENOMEM:
		return true
	default:
		return false
	}
}
