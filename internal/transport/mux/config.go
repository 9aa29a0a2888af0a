package mux

import (
	"math"
	"sync/atomic"
	"time"
)

// Every budget of a connection. docs/limits.md explains them to users.
const (
	// DefaultMaxStreams bounds the streams, and the handlers, of a connection.
	DefaultMaxStreams = 4096
	// DefaultMaxHeaderList bounds a received head or trailers, in bytes.
	DefaultMaxHeaderList = 1 << 20

	// InitialWindow is every window before any setting (RFC 9113, section 6.9.2).
	InitialWindow = 65535
	// MaxWindow is the largest legal window.
	MaxWindow = math.MaxInt32
	// An adaptive stream window grows between these sizes.
	minAdaptiveWindow = 256 << 10
	maxAdaptiveWindow = 16 << 20
	// The connection's window is returned as bytes arrive, not as they are
	// consumed, so it holds no memory and need not start small.
	adaptiveConnWindow = 32 << 20

	// Send waits while its stream has more than this waiting to be framed.
	streamBacklog = 64 << 10
	// Framing stops while this much is waiting for the socket.
	highWater = 1 << 20
	// A stream sends this much before the next one with a backlog has a turn.
	quantum = 64 << 10
	// A sender that writes from its message's own memory frames this much at a time.
	burst = 512 << 10
	// Data up to this size is copied into the write; more is written in place.
	copyLimit = 4 << 10
	// A peer that provokes this many control frames without reading is cut off.
	maxQueuedControl = 10_000

	// A peer that changes the initial window moves every stream's. It may move
	// this many in a second.
	maxWindowMoves = 1 << 20

	// A peer at fault may send this much more while its GOAWAY is on the way.
	maxDiscarded = 256 << 10

	// A finished reply waits this long at most for others to share its write.
	maxFlushDelay = 500 * time.Microsecond
	// A draining server waits this long for its ping to be answered, and then
	// for the peer to close.
	drainTimeout = 5 * time.Second
	// A drained connection's peer has this long to take the last replies.
	lastWriteTimeout = 30 * time.Second
	// A failed connection has this long to deliver its GOAWAY.
	closeTimeout = time.Second

	// A client's pings are excessive after this many came too soon.
	maxPingStrikes = 2
	// Without streams or permission, a client may ping this often.
	idlePingInterval = 2 * time.Hour
)

// Config is a connection's settings. Zero values mean the defaults, and a zero
// duration turns its timer off. Connections share it, so it must not change.
type Config struct {
	// StreamWindow and ConnWindow are fixed receive windows. If either is set,
	// neither adapts, and neither is less than InitialWindow.
	StreamWindow, ConnWindow int
	MaxHeaderListSize        int
	HeaderTableSize          int // of the decoder; negative means none

	// After Time of silence the peer is pinged, and has Timeout to answer.
	Time, Timeout time.Duration
	// PermitWithoutStream allows a client's pings while it has no streams: on a
	// client it sends them, on a server it accepts them.
	PermitWithoutStream bool

	// The rest is for servers.

	MaxStreams          int
	MinPingInterval     time.Duration
	MaxIdle             time.Duration
	MaxAge, MaxAgeGrace time.Duration
	Budget              *Budget
	// Tolerant serves gRPC requests with fields that HTTP/2 forbids and grpc-go ignores.
	Tolerant bool
}

// WithDefaults returns the settings with the defaults filled in, which is c
// itself if it has them already.
func (c *Config) WithDefaults() *Config {
	out := *c
	if out.MaxHeaderListSize == 0 {
		out.MaxHeaderListSize = DefaultMaxHeaderList
	}
	if out.MaxStreams == 0 {
		out.MaxStreams = DefaultMaxStreams
	}
	if !out.adaptive() {
		out.StreamWindow = max(out.StreamWindow, InitialWindow)
		out.ConnWindow = max(out.ConnWindow, InitialWindow)
	}
	if out == *c {
		return c
	}
	return new(out)
}

func (c *Config) adaptive() bool { return c.StreamWindow == 0 && c.ConnWindow == 0 }

// A Budget counts the bytes that many connections hold between their sockets
// and their handlers. A nil *Budget counts nothing.
type Budget struct {
	Limit int64
	used  atomic.Int64
}

// Exhausted reports whether the count is above the limit.
func (b *Budget) Exhausted() bool { return b != nil && b.used.Load() > b.Limit }

// Used returns the count.
func (b *Budget) Used() int64 {
	if b == nil {
		return 0
	}
	return b.used.Load()
}

func (b *Budget) add(n int) {
	if b != nil && n != 0 {
		b.used.Add(int64(n))
	}
}
