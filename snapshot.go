package godwit

import (
	"net"

	"github.com/godwit/godwit/internal/stream"
)

// A ConnSnapshot is the state of one connection at one moment. A field that does not
// apply to the transport, such as a window in HTTP/1.1, is zero.
type ConnSnapshot struct {
	Transport     string   // such as "h2", "lean" or "http/1.1"
	Local, Remote net.Addr // of this end, and of the peer

	Streams      int    // open now
	TotalStreams uint64 // ever opened

	SendWindow   int // bytes that the peer will take on the connection
	RecvWindow   int // bytes that the peer may send on the connection
	StreamWindow int // the receive window of a new stream
	QueuedBytes  int // sent by calls and not yet written

	// ResetsSent and ResetsReceived count RST_STREAM frames.
	ResetsSent, ResetsReceived uint64
	// The code and debug data of the latest GOAWAY each way, or "".
	GoAwaySent, GoAwayReceived string
}

func snapshotConn(stats stream.ConnStats) ConnSnapshot { return ConnSnapshot(stats) }
