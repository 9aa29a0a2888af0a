// Package http1 serves the plainest HTTP/1.1 requests as streams: those with a
// known length that ask for nothing special. Nearly every call is one, and
// net/http would spend more on it than all the rest of the call does (the
// HTTP/1.1 rows of the protocols benchmark).
//
// The package refuses nothing. At the first request of another kind, or a
// malformed one, it gives up the connection with that request unread, for
// net/http to serve from there on.
package http1

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/socket"
)

const (
	// A head that is longer, or comes in more pieces, is not plain.
	maxHead      = 16 << 10
	maxHeadReads = 8
	readSize     = 4 << 10
	// maxBlank is how many stray line-break bytes may follow a body (RFC 9112, section 2.2).
	maxBlank = 4
)

// A connection can be reused only after the whole request has been read. For a
// call that ends before that, this much is read and dropped, within this time.
const (
	MaxDrain  = 64 << 10
	DrainTime = 2 * time.Second
)

// LastSendTime is how long a client has to take a send that was under way when
// its call ended, and the status behind it.
const LastSendTime = 30 * time.Second

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

// Config is what a ServerConn serves, and its limits. A zero limit means none.
type Config struct {
	Handler stream.Handler
	// Takes reports whether Handler can answer a request without net/http's own types.
	Takes                  func(*stream.Head) bool
	HeaderTimeout, MaxIdle time.Duration
	MaxHeaderBytes         int
	// Overdue counts the handlers that run on after their responses have ended.
	Overdue *sync.WaitGroup
}

// A ServerConn is the server's end of a connection.
type ServerConn struct {
	config Config
	socket net.Conn
	link   *stream.Link

	// in holds bytes that were read and belong to no request yet. Only Serve uses it,
	// except while a request's lookout is reading.
	in []byte
	// room is the memory that in is part of.
	room []byte

	mu              sync.Mutex // guards the fields below
	state           state
	lastRequestTime time.Duration // of a draining connection
	idle            bool          // Serve is waiting for the next request.
	current         *request
	total           uint64
}

type state uint8

const (
	serving state = iota
	draining
	aborted
)

// NewServerConn prepares to serve conn.
func NewServerConn(conn net.Conn, link *stream.Link, config Config) *ServerConn {
	return &ServerConn{config: config, socket: conn, link: link}
}

// Serve answers requests, starting with the bytes in first. It returns the bytes
// read so far of one that is not plain, or nil if the connection is finished.
// The caller closes the socket.
func (c *ServerConn) Serve(first []byte) []byte {
	c.room = make([]byte, max(readSize, len(first)))
	c.in = append(c.room[:0], bytes.TrimPrefix(first, []byte("\r\n"))...) // RFC 9112, section 2.2
	for {
		r, v := c.readHead()
		if v == other {
			c.socket.SetReadDeadline(time.Time{})
			rest := c.in
			c.in, c.room = nil, nil
			return rest
		}
		if v != plain || !c.serve(r) || !c.awaitRequest() {
			return nil
		}
	}
}

// fill reads more into in.
func (c *ServerConn) fill() error {
	if len(c.in) == len(c.room) {
		c.room = make([]byte, 2*len(c.room))
	}
	held := copy(c.room, c.in)
	n, err := c.socket.Read(c.room[held:])
	c.in = c.room[:held+n]
	if n > 0 {
		return nil // the next read meets the error again
	}
	return err
}

func (c *ServerConn) setReadTimeout(d time.Duration) {
	var deadline time.Time
	if d > 0 {
		deadline = time.Now().Add(d)
	}
	c.socket.SetReadDeadline(deadline)
}

// awaitRequest reports whether another request has begun.
func (c *ServerConn) awaitRequest() bool {
	for blank := 0; ; blank++ {
		for len(c.in) == 0 {
			err := c.fillWhileIdle()
			if errors.Is(err, os.ErrDeadlineExceeded) && socket.HasInput(c.socket) {
				err = c.fillWhileIdle() // A request has come in time, and closing would lose it.
			}
			if err != nil {
				return false
			}
		}
		if blank == maxBlank || c.in[0] != '\r' && c.in[0] != '\n' {
			return true
		}
		c.in = c.in[1:]
	}
}

func (c *ServerConn) fillWhileIdle() error {
	c.beginIdle()
	defer c.endIdle()
	return c.fill()
}

func (c *ServerConn) beginIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = true
	if c.state == serving {
		c.setReadTimeout(c.config.MaxIdle)
	} else {
		c.setReadTimeout(c.lastRequestTime)
	}
}

func (c *ServerConn) endIdle() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = false
}

// readHead returns partial if the connection ends before the head does.
func (c *ServerConn) readHead() (*request, verdict) {
	limit := maxHead
	if c.config.MaxHeaderBytes > 0 {
		limit = min(limit, c.config.MaxHeaderBytes)
	}
	size, v := findHead(c.in)
	for reads := 0; v == partial; reads++ {
		if reads == maxHeadReads || len(c.in) >= limit {
			return nil, other
		}
		if reads == 0 {
			c.setReadTimeout(c.config.HeaderTimeout)
		}
		if c.fill() != nil {
			return nil, partial
		}
		size, v = findHead(c.in)
	}
	if v == other || size > limit {
		return nil, other
	}
	r := &request{conn: c}
	r.head = stream.Head{Scheme: "http", Fields: r.fields[:0], WireLen: size}
	if c.link.TLS != nil {
		r.head.Scheme = "https"
	}
	length, ok := parseHead(string(c.in[:size]), &r.head)
	if !ok || !c.config.Takes(&r.head) {
		return nil, other
	}
	arrived := int(min(length, int64(len(c.in)-size)))
	if arrived > 0 {
		r.arrived = buffer.From(c.in[size : size+arrived])
	}
	r.unread, c.in = length-int64(arrived), c.in[size+arrived:]
	return r, plain
}

// serve reports whether the connection can take another request.
func (c *ServerConn) serve(r *request) bool {
	r.account = c.link.Peer.Open(r)
	defer r.account.Close()
	if !c.setCurrent(r) {
		return false
	}
	defer c.setCurrent(nil)
	c.config.Handler.ServeStream(r)
	whole := r.finish()
	r.account.Close()
	switch {
	case !whole:
		return false
	case r.unread == 0:
		return !r.closing
	case r.closing:
		// Closing with input unread would reset the connection, and lose the reply.
		if half, ok := c.socket.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite() // the connection is about to be closed anyway
		}
	}
	c.setReadTimeout(DrainTime)
	_, err := io.CopyN(io.Discard, c.socket, r.unread)
	return err == nil && !r.closing
}

// setCurrent reports false once the connection is aborted.
func (c *ServerConn) setCurrent(r *request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = r
	if r != nil {
		c.total++
	}
	return c.state != aborted
}

func (c *ServerConn) isDraining() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state != serving
}

// Drain makes Serve return after the next response that says that the connection will close,
// or once it has been idle for lastRequestTime.
func (c *ServerConn) Drain(lastRequestTime time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.state = max(c.state, draining)
	c.lastRequestTime = lastRequestTime
	if c.idle {
		c.setReadTimeout(lastRequestTime)
	}
}

// Abort tells the current request that its socket has been closed.
func (c *ServerConn) Abort() {
	c.mu.Lock()
	r := c.current
	c.state = aborted
	c.mu.Unlock()
	if r != nil {
		_ = r.lose(net.ErrClosed) // its handler meets the error by itself
	}
}

// Counts returns how many requests are being served, and how many have been.
func (c *ServerConn) Counts() (active int, total uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.current != nil {
		active = 1
	}
	return active, c.total
}
