package httpserver

import (
	"time"

	"github.com/godwit/godwit/internal/transport/socket"
)

// HTTP/1.1 can warn a client only in a response. Closing an idle connection loses any
// request that is on its way, so a draining one first waits for a last request, whose
// answer says "Connection: close".
const (
	// stopRequestTime is that wait in a graceful stop, which it holds up.
	stopRequestTime = time.Second
	// An old connection does no harm while it is idle, so it waits this many times its
	// age. With the ages that servers use, clients give it up first.
	agesOfWaiting = 10
)

// Drain closes the connection after a response that says so, or when it stays idle.
func (c *ServerConn) Drain() { c.drain(stopRequestTime) }

func (c *ServerConn) growOld() {
	wait := max(agesOfWaiting*c.config.MaxAge, stopRequestTime)
	// A last request still gets half of the grace period.
	if grace := c.config.MaxAgeGrace; grace > 0 {
		wait = min(wait, max(grace/2, time.Millisecond))
	}
	c.drain(wait)
}

// drain may be repeated, to shorten the wait.
func (c *ServerConn) drain(wait time.Duration) {
	if limit := c.config.MaxIdle; limit > 0 {
		wait = min(wait, limit)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	first := c.lastRequestTime == 0
	if !first && wait >= c.lastRequestTime {
		return
	}
	c.lastRequestTime = wait
	// This comes first, so that a handler which ends on Draining says "close".
	c.plain.Drain(wait)
	if first {
		close(c.draining)
	}
	c.timeIdlenessLocked()
}

// timeIdlenessLocked does the waiting while net/http has the connection. Its own way
// would be to close it at once.
func (c *ServerConn) timeIdlenessLocked() {
	if c.lastRequest != nil {
		c.lastRequest.Stop()
	}
	if c.idle && c.lastRequestTime > 0 {
		c.lastRequest = time.AfterFunc(c.lastRequestTime, c.endIdleness)
	}
}

// endIdleness closes the connection, unless a request has come that net/http has yet to read.
func (c *ServerConn) endIdleness() {
	if !socket.HasInput(c.socket.Conn) {
		_ = c.socket.Close() // There is nobody to tell.
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.timeIdlenessLocked()
}
