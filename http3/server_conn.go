package http3

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
	"github.com/quic-go/quic-go/quicvarint"

	"github.com/godwit/godwit/internal/host"
	"github.com/godwit/godwit/internal/server/call"
	"github.com/godwit/godwit/internal/stream"
)

// A serverConn is one QUIC connection of a Server. It has an http3.Server of its
// own, because that is the least that quic-go can drain.
//
//	handshake ─▶ open ─Drain, idleness or age─▶ notice ─▶ GOAWAY ─▶ closed
type serverConn struct {
	session  *quic.Conn
	services http.Handler
	limits   host.Limits
	server   http3.Server

	// handlers holds a token for each running handler. A reset stream keeps its
	// token, or a client could start unbounded work by cancelling calls in a loop.
	handlers chan struct{}
	started  chan struct{} // closed once server has the connection
	draining chan struct{}
	drain    sync.Once
	// quieted is signalled when the last request under way ends.
	quieted chan struct{}

	mu         sync.Mutex // guards the fields below
	requests   int
	quietSince time.Time // when the last request ended; zero before the first
	repliedAt  time.Time // the same for the last one that was not reset
}

func newServerConn(session *quic.Conn, services http.Handler, engine *host.Host, instance uint64) *serverConn {
	limits := engine.Limits
	c := &serverConn{
		session: session, services: services, limits: limits,
		handlers: make(chan struct{}, streamLimit(limits)),
		started:  make(chan struct{}), draining: make(chan struct{}), quieted: make(chan struct{}, 1),
	}
	c.server = http3.Server{
		Handler: c, MaxHeaderBytes: limits.MaxHeaderListSize, ReadHeaderTimeout: limits.ConnectionTimeout,
		AdditionalSettings: map[uint64]uint64{instanceSetting: instance},
		ConnContext: func(ctx context.Context, _ *quic.Conn) context.Context {
			close(c.started)
			return stream.WithDraining(engine.Tag(ctx), c.draining)
		},
	}
	return c
}

// serve returns when the connection has closed and its handlers have returned.
func (c *serverConn) serve() {
	_ = c.server.ServeQUICConn(c.session) // A client's fault ends only its own connection.
	c.close("")
}

// ServeHTTP implements http.Handler.
func (c *serverConn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	c.beginRequest()
	defer c.endRequest()
	select {
	case c.handlers <- struct{}{}:
	case <-r.Context().Done():
		panic(http.ErrAbortHandler) // This is how a handler resets its stream.
	}
	defer func() { <-c.handlers }()
	c.services.ServeHTTP(w, r)
	// A handler that resets its stream panics, and leaves no reply to wait for. Nor
	// need a stop wait for a health watcher to read that its watch has ended.
	if r.URL.Path == call.HealthWatch {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.repliedAt = time.Now()
}

// lastReply reports whether a request is under way, and if not when the last reply was made.
func (c *serverConn) lastReply() (busy bool, at time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.requests > 0, c.repliedAt
}

func (c *serverConn) beginRequest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests++
}

func (c *serverConn) endRequest() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.requests--
	if c.requests > 0 {
		return
	}
	c.quietSince = time.Now()
	select {
	case c.quieted <- struct{}{}:
	default:
	}
}

// activity reports whether a request is under way, and if not when the last ended.
func (c *serverConn) activity() (busy bool, quietSince time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.requests > 0, c.quietSince
}

// Drain implements host.Conn.
func (c *serverConn) Drain() { c.drain.Do(func() { close(c.draining) }) }

// Abort implements host.Conn.
func (c *serverConn) Abort(cause error) { c.close(cause.Error()) }

func (c *serverConn) close(reason string) { closeSession(c.session, reason) }

// refuse closes a connection that has not been served.
func (c *serverConn) refuse() { c.Abort(errStopping) }

// supervise takes the connection through its life, and returns once it has closed.
func (c *serverConn) supervise() {
	defer c.close("")
	if !c.awaitHandshake() {
		return
	}
	if age := c.limits.MaxAge; age > 0 {
		// Ages vary by a tenth either way, so that clients do not all return at once.
		age += rand.N(age/5+1) - age/10
		defer time.AfterFunc(age, c.Drain).Stop()
		if grace := c.limits.MaxAgeGrace; grace > 0 {
			defer time.AfterFunc(min(age, never)+grace, func() { c.close("max_age") }).Stop()
		}
	}
	if c.awaitDrain() {
		c.giveNotice()
		// Shutdown sends the GOAWAY, and returns when serve does.
		go func() { _ = c.server.Shutdown(context.Background()) }()
		c.awaitLastReply()
	}
}

// awaitHandshake reports whether the handshake finished in time.
func (c *serverConn) awaitHandshake() bool {
	closed := c.session.Context().Done()
	select {
	case <-c.started:
	case <-closed:
		return false
	}
	limit := time.NewTimer(cmp.Or(c.limits.ConnectionTimeout, never))
	defer limit.Stop()
	for draining := c.draining; ; draining = nil {
		select {
		case <-c.session.HandshakeComplete():
			return true
		case <-draining:
			limit.Reset(handshakeGrace)
		case <-limit.C:
			return false
		case <-closed:
			return false
		}
	}
}

// awaitDrain begins a drain if the connection is idle for too long. It reports
// false if the connection closed before any drain began.
func (c *serverConn) awaitDrain() bool {
	maxIdle := cmp.Or(c.limits.MaxIdle, defaultMaxIdle)
	check := time.NewTimer(maxIdle)
	defer check.Stop()
	for {
		select {
		case <-c.draining:
			return true
		case <-c.session.Context().Done():
			return false
		case <-check.C:
		}
		busy, quietSince := c.activity()
		left := time.Until(quietSince.Add(maxIdle))
		switch {
		case busy:
			check.Reset(maxIdle)
		case left > 0:
			check.Reset(left)
		default:
			c.Drain()
		}
	}
}

// giveNotice asks the client for no further requests, and waits for those on their
// way. Godwit's client closes the connection after its last call. Other clients
// mostly refuse the stream at once, which ends the wait as well.
func (c *serverConn) giveNotice() {
	notice, err := c.session.OpenUniStream()
	if err != nil {
		return // The GOAWAY will have to do.
	}
	patience := time.Now().Add(noticeTime + 3*c.session.ConnectionStats().SmoothedRTT)
	_ = notice.SetWriteDeadline(patience)
	_, _ = notice.Write(quicvarint.Append(nil, noticeStream)) // The wait below ends either way.
	select {
	case <-notice.Context().Done():
	case <-time.After(time.Until(patience)):
	}
}

// awaitLastReply returns when the client has closed the connection, or has had the
// time to. Closing it sooner would discard the replies that are still unread.
func (c *serverConn) awaitLastReply() {
	check := time.After(closeTime)
	var quieted <-chan struct{} // nil until closeTime has passed
	for {
		select {
		case <-c.session.Context().Done():
			return
		case <-check:
		case <-quieted:
		}
		quieted = c.quieted
		busy, repliedAt := c.lastReply()
		if busy {
			continue
		}
		left := time.Until(repliedAt.Add(lastReplyTime))
		if left <= 0 {
			return
		}
		check = time.After(left)
	}
}

// closeSession closes a connection and returns once it has closed.
func closeSession(session *quic.Conn, reason string) {
	_ = session.CloseWithError(quic.ApplicationErrorCode(http3.ErrCodeNoError), reason) // It never fails.
}
