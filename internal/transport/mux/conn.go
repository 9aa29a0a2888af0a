package mux

import (
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/socket"
	"github.com/godwit/godwit/internal/worker"
)

// epoch is the start of 1970 on the monotonic clock. Times since then are positive
// even in a testing/synctest bubble, so zero can stand for long ago.
var epoch = time.Now().Add(-time.Since(time.Unix(0, 0)))

// now reads the monotonic clock alone.
func now() time.Duration { return time.Since(epoch) }

// A Conn is what both ends of a connection have in common.
type Conn struct {
	name    string
	role    role
	sock    socket.Socket
	config  *Config
	framer  Framer
	parser  Parser
	tasks   worker.Queue
	waiters waiterStock
	loans   lender
	path    roundTrip

	reader   reader
	lastRead atomic.Int64 // by now

	mu        sync.Mutex         // guards the fields below
	streams   map[uint32]*Stream // nil on an idle connection
	lastID    uint32             // the highest stream opened
	lastReset uint32             // the highest stream that this side reset
	peer      peerLimits
	credit    credit
	opening   openingWindow
	writer    writer
	keepalive pinger
	ending    ending
	stats     counters
}

// peerLimits are what the peer will take.
type peerLimits struct {
	connWindow   int64 // what is left of it
	streamWindow int64 // of a new stream
	frameSize    int
	headList     int64
}

// A role is all that differs between a server's connection and a client's.
type role interface {
	// startLocked completes the first settings, and starts any timers.
	startLocked(Settings) Settings

	// These are called by the reader.
	onBlock(id uint32, block *h2wire.Block, end bool) error
	onSettingsLocked(s Settings, first bool)
	onGoAwayLocked(last uint32, notice *stream.GoAwayError)
	onPingLocked(data uint64, ack bool) error
	// framesReadLocked follows the frames of one read.
	framesReadLocked()

	// lastServedLocked returns the stream that a GOAWAY names.
	lastServedLocked() uint32
	// ignoresLocked reports whether a GOAWAY has excluded the stream.
	ignoresLocked(id uint32) bool
	// pingsLocked reports whether keepalive applies just now.
	pingsLocked() bool

	// planEndLocked chooses how to write the frames that end a stream.
	planEndLocked() flushPlan
	// roomLocked says that frames have left for the socket after reaching highWater.
	roomLocked()

	streamClosedLocked()
	// closingLocked says that framing has stopped, and returns the cause as streams
	// should report it.
	closingLocked(cause error) error
	// busyLocked reports whether anything outlives the socket.
	busyLocked() bool
}

func (c *Conn) init(name string, nc net.Conn, config *Config, r role) {
	c.name, c.role = name, r
	c.config = config.WithDefaults()
	c.sock = socket.New(nc)
	c.sock.Observe((*writeObserver)(c))
	c.peer = peerLimits{connWindow: InitialWindow, streamWindow: InitialWindow, frameSize: 16 << 10, headList: math.MaxInt64}
	c.credit.granted = int64(c.config.connWindow())
	c.opening.size = c.config.leastWindow()
}

// Config returns the connection's settings, with the defaults filled in.
func (c *Conn) Config() *Config { return c.config }

// IsServer reports which end this is.
func (c *Conn) IsServer() bool {
	_, is := c.role.(*Server)
	return is
}

// Start gives the connection its wire format and queues its greeting. It comes
// before any other use.
func (c *Conn) Start(framer Framer, parser Parser) {
	c.framer, c.parser = framer, parser
	settings := NoSettings
	settings.MaxHeaderList = int64(c.config.MaxHeaderListSize)
	if size := int64(c.config.HeaderTableSize); size != 0 {
		settings.TableSize = max(size, 0)
	}
	c.mu.Lock()
	defer c.flushAndUnlock()
	settings.StreamWindow = int64(c.opening.size)
	settings = c.role.startLocked(settings)
	c.framer.Hello(c.tailLocked())
	c.framer.Settings(c.tailLocked(), settings)
	if extra := c.config.connWindow() - InitialWindow; extra > 0 {
		c.framer.WindowUpdate(c.tailLocked(), 0, extra)
	}
	c.startKeepaliveLocked()
}

// after runs f under the lock, unless the connection has begun to close by then.
func (c *Conn) after(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		c.mu.Lock()
		defer c.flushAndUnlock()
		if c.openLocked() {
			f()
		}
	})
}

func stopTimer(t *time.Timer) {
	if t != nil {
		t.Stop()
	}
}
