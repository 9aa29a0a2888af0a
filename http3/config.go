package http3

import (
	"cmp"
	"math"
	"time"

	"github.com/quic-go/quic-go"

	"github.com/godwit/godwit/internal/host"
)

// Every budget of a connection. docs/limits.md explains them to users.
const (
	// A stream's window grows between these sizes while its reader keeps up.
	minStreamWindow = 256 << 10
	maxStreamWindow = 6 << 20
	// MaxBufferedBytes cannot count what QUIC holds, so with it they grow only to this.
	maxUncountedWindow = 1 << 20
	// QUIC returns a connection's window as bytes are read, not as they arrive, so
	// it bounds what the connection holds, and stalled streams use it up. It takes
	// no memory until then, so it starts at its full size.
	defaultConnWindow = 128 << 20
	// leastWindow is the least that an option can fix a window at.
	leastWindow = 64<<10 - 1

	// unlimitedStreams stands for no limit. One packet opens every stream below the
	// one that it names (RFC 9000, section 3.2), so there has to be a number.
	unlimitedStreams = 16384
	// maxResponseHeader bounds the head of a response, in bytes.
	maxResponseHeader = 1 << 20
	// maxOpening is how many calls may wait for a stream inside quic-go, whose
	// queue is searched for each one that gives up.
	maxOpening = 64

	// defaultMaxIdle drains a connection that has had no request for this long.
	defaultMaxIdle = 5 * time.Minute
	// A draining server gives a handshake this long to finish.
	handshakeGrace = time.Second
	// A client has this long, and three round trips, to heed the notice of a drain. It is
	// HTTP/2's wait between two GOAWAYs, and outlasts several losses of the same packet.
	noticeTime = 5 * time.Second
	// A drained connection's client has this long to take the last reply,
	lastReplyTime = 30 * time.Second
	// and at least this long after the GOAWAY to close its own end.
	closeTime = time.Second

	// A client pings a server that has been silent for this long.
	clientPingInterval = 2 * time.Second
	// It gives up this long after the ping.
	clientPingTimeout = 30 * time.Second

	// never stands for no limit where quic-go would take zero for its default.
	never = 365 * 24 * time.Hour
)

// serverConfig returns QUIC's settings for a server's limits. 0-RTT stays off,
// because an attacker can replay such a request.
func serverConfig(limits host.Limits) *quic.Config {
	config := windowConfig(limits.StreamWindow, limits.ConnWindow)
	if limits.CountsBytes {
		config.MaxStreamReceiveWindow = max(config.InitialStreamReceiveWindow, min(config.MaxStreamReceiveWindow, maxUncountedWindow))
	}
	config.MaxIncomingStreams = int64(streamLimit(limits))
	// quic-go drops a handshake without a word, so serverConn's own timer goes first.
	config.HandshakeIdleTimeout = min(cmp.Or(limits.ConnectionTimeout, never), never) + time.Second

	// QUIC's idle timer restarts at the ping, and quic-go pings no later than half
	// way through it. The ping may thus leave early, but the connection closes after
	// just the silence that the options allow.
	quiet := min(cmp.Or(limits.KeepaliveTime, never), never)
	silence := quiet + min(limits.KeepaliveTimeout, never)
	config.KeepAlivePeriod = min(quiet, silence/3)
	config.MaxIdleTimeout = silence - config.KeepAlivePeriod
	return config
}

func streamLimit(limits host.Limits) int {
	if limits.MaxStreams >= math.MaxInt32 {
		return unlimitedStreams
	}
	return limits.MaxStreams
}

func clientConfig() *quic.Config {
	config := windowConfig(0, 0)
	config.MaxIncomingStreams = -1
	config.KeepAlivePeriod, config.MaxIdleTimeout = clientPingInterval, clientPingTimeout
	return config
}

// windowConfig returns settings with the windows that options chose. Zero is a
// window that none did.
func windowConfig(stream, conn int) *quic.Config {
	initial, most := minStreamWindow, maxStreamWindow
	if fixed := stream != 0 || conn != 0; fixed {
		initial = max(stream, leastWindow)
		most = initial
	}
	// One stalled stream must not be enough to stop the others.
	whole := max(uint64(cmp.Or(conn, defaultConnWindow)), 2*uint64(most))
	return &quic.Config{
		InitialStreamReceiveWindow: uint64(initial), MaxStreamReceiveWindow: uint64(most),
		InitialConnectionReceiveWindow: whole, MaxConnectionReceiveWindow: whole,
	}
}
