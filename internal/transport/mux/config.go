package mux

import (
	"math"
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
	// What windows have above the least size comes out of these budgets. One loan
	// takes at most one of so many shares of what is left.
	connGrowthBudget, connShares       = 48 << 20, 2
	processGrowthBudget, processShares = 256 << 20, 8
	// A window has room for what its reader takes in this many round trips.
	windowTrips = 3
	// A stream's pace and the path's round trip are measured once this much has arrived.
	pacedAfter = 64 << 10
	// No round trip counts as shorter than this, since goroutines take time to be woken.
	minRoundTrip = 500 * time.Microsecond
	// A reader that waits for two round trips, and at least this long, has a sender that paused.
	minSenderPause = 10 * time.Millisecond
	// A window that has not been needed for this long shrinks.
	windowDecay = 10 * time.Second
	// The window of new streams changes by at least this much. It is raised only after
	// these pauses since it was last looked at and last lowered.
	minOpeningStep         = 64 << 10
	raisePause, lowerPause = 100 * time.Millisecond, time.Second
	// The pause between two probes of the round trip doubles between these lengths.
	minProbePause = 10 * time.Millisecond
	maxProbePause = 5 * time.Second
	// A stream's credit is sent once it reaches a quarter of the window, or this much.
	maxHeldCredit = 256 << 10
	// The connection's credit is sent this often while at least so much is due.
	heartbeatPeriod, heartbeatBytes = 500 * time.Millisecond, 4 << 10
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
	maxUnreadAnswers = 10_000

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
	// A drained connection's peer may leave the last replies untouched for this long.
	lastWriteTimeout = 30 * time.Second
	// A drained connection looks at its peer's progress this often.
	lingerStep = time.Second
	// A failed connection has this long to deliver its GOAWAY.
	closeTimeout = time.Second
	// A connection that is broken is still read for this long.
	lastWordTimeout = 100 * time.Millisecond

	// A keepalive ping is delayed by our own data if this much is ahead of it.
	leastPingDelay = 16 << 10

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

// leastWindow is the stream window that needs no loan.
func (c *Config) leastWindow() int {
	if c.adaptive() {
		return minAdaptiveWindow
	}
	return c.StreamWindow
}

func (c *Config) connWindow() int {
	if c.adaptive() {
		return adaptiveConnWindow
	}
	return c.ConnWindow
}
