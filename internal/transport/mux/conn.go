// Package mux carries many streams over one connection: their life cycle, flow
// control, the write path, keepalive and draining, for servers and clients
// alike. The rules are HTTP/2's; the bytes are a Framer's and a Parser's.
package mux

import (
	"errors"
	"io"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/socket"
	"github.com/godwit/godwit/internal/worker"
)

var (
	errPeerClosed = errors.New("the peer closed the connection")
	errKeepalive  = errors.New("keepalive ping failed to receive ACK within timeout")
	errMaxAge     = errors.New("the connection outlived its grace period")
	errHandshake  = errors.New("timed out waiting for the peer's settings")
)

var epoch = time.Now()

// now reads the monotonic clock alone.
func now() time.Duration { return time.Since(epoch) }

// A Conn is one end of a connection.
//
// One goroutine reads it, and never waits for a handler or a write. No
// goroutine belongs to writing: see flush.go. Conn.mu guards the streams' table
// and sending halves; each stream's own lock guards its receiving half, and is
// taken after Conn.mu if both are held.
type Conn struct {
	name    string
	sock    socket.Conn
	config  *Config
	framer  Framer
	parser  Parser
	server  *serverState // nil on a client
	client  *clientState // nil on a server
	tasks   worker.Queue
	waiters waiterStock

	window   atomic.Int32 // each stream's receive window; changed under mu
	lastRead atomic.Int64 // by now; a client keeps it only for keepalive

	// The reader's own.
	recent   *Stream // the stream of the latest frame
	unacked  int     // bytes received since the last connection WINDOW_UPDATE
	woken    int     // streams that this batch of frames gave something to read
	sawData  bool    // since the peer's last ping
	greeted  bool    // the peer's first settings have come
	estimate estimator
	// How many streams' windows the peer's settings have moved in one second.
	windowMoves int
	movesSecond time.Duration

	mu           sync.Mutex         // guards the fields below
	streams      map[uint32]*Stream // nil on an idle connection
	lastID       uint32             // the highest stream opened
	lastReset    uint32             // the highest stream that this side reset
	sendWindow   int64
	peerWindow   int64 // a new stream's send window
	peerFrame    int
	peerHeadList int64
	writer
	keepalive pinger
	err       error       // why the connection is ending
	closer    *time.Timer // closes the socket if ending takes too long
	aborter   *time.Timer // ends the connection after a write has failed
	readDone  bool
	finished  bool
	done      chan struct{} // made when first asked for
	stats     counters
}

func newConn(name string, nc net.Conn, config *Config) *Conn {
	c := &Conn{
		name:         name,
		sock:         socket.New(nc),
		config:       config.WithDefaults(),
		sendWindow:   InitialWindow,
		peerWindow:   InitialWindow,
		peerFrame:    16 << 10,
		peerHeadList: math.MaxInt64,
	}
	window := c.config.StreamWindow
	if c.config.adaptive() {
		window = minAdaptiveWindow
	}
	c.window.Store(int32(window))
	return c
}

func (c *Conn) addStream(s *Stream) {
	if c.streams == nil {
		c.streams = map[uint32]*Stream{}
	}
	c.streams[s.id] = s
}

// Config returns the connection's settings, with the defaults filled in.
func (c *Conn) Config() *Config { return c.config }

// IsServer reports which end this is.
func (c *Conn) IsServer() bool { return c.server != nil }

// Start gives the connection its wire format and queues its greeting. It comes
// before any other use.
func (c *Conn) Start(framer Framer, parser Parser) {
	c.framer, c.parser = framer, parser
	settings := NoSettings
	settings.StreamWindow = int64(c.window.Load())
	settings.MaxHeaderList = int64(c.config.MaxHeaderListSize)
	if size := int64(c.config.HeaderTableSize); size != 0 {
		settings.TableSize = max(size, 0)
	}
	c.mu.Lock()
	defer c.flushAndUnlock()
	if c.server != nil {
		settings.MaxStreams = int64(c.config.MaxStreams)
		c.startServerTimers()
	}
	c.framer.Hello(c.tail())
	c.framer.Settings(c.tail(), settings)
	if extra := c.connWindow() - InitialWindow; extra > 0 {
		c.framer.WindowUpdate(c.tail(), 0, extra)
	}
	c.startKeepalive()
}

// Read reads the connection, after the bytes in first, until it is closed, and
// then tells closed why. Handlers may still be running then; see Done.
//
// When the connection goes idle Read returns, and a new goroutine takes over. A
// stack never shrinks back to a new one's size, and would be most of an idle
// connection's memory (the "idle connections" row of the headline benchmark).
func (c *Conn) Read(first []byte, closed func(error)) {
	err := c.sock.ReadInto((*consumer)(c), first)
	if !errors.Is(err, socket.ErrIdle) {
		closed(c.readFailed(err))
		return
	}
	c.mu.Lock()
	if len(c.streams) == 0 {
		c.streams = nil // nor does a map
	}
	c.mu.Unlock()
	c.tasks.Shrink()
	go func() {
		c.sock.Await()
		c.Read(nil, closed)
	}()
}

func (c *Conn) readFailed(err error) error {
	var violation *Violation
	switch {
	case errors.As(err, &violation):
		c.mu.Lock()
		c.goAway(c.lastAccepted(), violation.Code, violation.Reason)
		c.end(err, closeTimeout)
		c.flushAndUnlock()
		// Closing with bytes unread would answer with a TCP reset, which can
		// destroy the GOAWAY before the peer reads it.
		if _, err := io.CopyN(io.Discard, c.sock, maxDiscarded); err == nil {
			time.Sleep(closeTimeout / 10) // it is a flood; the GOAWAY gets a moment
		}
	case errors.Is(err, io.EOF):
		err = errPeerClosed
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = errPeerClosed // in the middle of a TLS record
	}
	c.Abort(err)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.readDone = true
	c.closer.Stop()
	stopTimer(c.aborter)
	c.finishIfDone()
	return c.err
}

type consumer Conn

func (r *consumer) Consume(p []byte) (int, error) {
	c := (*Conn)(r)
	if c.server != nil || c.config.Time > 0 {
		c.lastRead.Store(int64(now()))
	}
	n, err := c.parser.Parse(p)
	if err != nil {
		return n, err
	}
	c.recent = nil
	c.mu.Lock()
	defer c.flushAndUnlock()
	c.returnConnWindow()
	if c.woken > 0 {
		c.crowded, c.woken = c.woken > 1, 0
	}
	if c.server != nil {
		c.dispatch()
	}
	return n, c.checkControlQueue()
}

// Close implements stream.Conn. What is already framed is still written, if
// the peer takes it promptly.
func (c *Conn) Close(cause error) {
	c.sock.EndWithin(closeTimeout)
	c.mu.Lock()
	defer c.flushAndUnlock()
	if c.client != nil {
		c.goAway(0, stream.NoError, "")
	}
	c.hangUp = true
	c.end(cause, closeTimeout)
}

// Abort closes the socket now.
func (c *Conn) Abort(cause error) {
	c.mu.Lock()
	c.end(cause, closeTimeout)
	c.mu.Unlock()
	_ = c.sock.Close() // its error adds nothing to cause
}

// end fails every stream and stops all framing. The writer then sends what is
// left, and the socket is closed within timeout.
func (c *Conn) end(cause error, timeout time.Duration) {
	c.closeWithin(timeout)
	if c.err != nil {
		return
	}
	c.stopFraming(cause)
	failure := &stream.ConnError{Cause: c.client.explain(cause)}
	for _, s := range c.streams {
		c.closeStream(s, failure)
	}
}

func (c *Conn) stopFraming(cause error) {
	c.err = cause
	c.keepalive.stop()
	if c.server != nil {
		c.server.stopTimers()
	} else {
		c.retire(&stream.ConnError{Cause: cause})
	}
}

func (c *Conn) closeWithin(timeout time.Duration) {
	if c.closer == nil {
		c.closer = time.AfterFunc(timeout, func() { _ = c.sock.Close() })
	} else if c.hangUp && !c.readDone {
		c.closer.Reset(timeout)
	}
}

func (c *Conn) goAway(last uint32, code stream.Code, debug string) {
	if c.err == nil {
		c.framer.GoAway(c.tail(), last, code, debug)
		c.stats.goAwaySent = describeGoAway(code, debug)
	}
}

func describeGoAway(code stream.Code, debug string) string {
	if debug == "" {
		return code.String()
	}
	return code.String() + ": " + debug
}

func (c *Conn) finishIfDone() {
	if c.readDone && !c.finished && !c.writing && (c.server == nil || c.server.running == 0) {
		c.finished = true
		c.dropOutput()
		close(c.doneChannel())
	}
}

// Done is closed once the socket is closed and every handler has returned.
func (c *Conn) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.doneChannel()
}

func (c *Conn) doneChannel() chan struct{} {
	if c.done == nil {
		c.done = make(chan struct{})
	}
	return c.done
}
