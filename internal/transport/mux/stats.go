package mux

import "github.com/godwit/godwit/internal/stream"

// counters are what Stats cannot read from the rest of a Conn.
type counters struct {
	streams                    uint64
	resetsSent, resetsReceived uint64
	goAwaySent, goAwayReceived string
}

// Stats implements stream.ClientConn.
func (c *Conn) Stats() stream.ConnStats {
	c.mu.Lock()
	defer c.mu.Unlock()
	queued := c.unwrittenLocked()
	for _, s := range c.streams {
		queued += s.backlog.len()
	}
	return stream.ConnStats{
		Transport: c.name, Local: c.sock.LocalAddr(), Remote: c.sock.RemoteAddr(),
		Streams: len(c.streams), TotalStreams: c.stats.streams,
		SendWindow: int(c.peer.connWindow), RecvWindow: c.connWindowLocked(), StreamWindow: c.opening.size, QueuedBytes: queued,
		ResetsSent: c.stats.resetsSent, ResetsReceived: c.stats.resetsReceived,
		GoAwaySent: c.stats.goAwaySent, GoAwayReceived: c.stats.goAwayReceived,
	}
}
