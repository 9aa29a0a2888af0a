package mux

import (
	"math/rand/v2"
	"time"

	"github.com/godwit/godwit/internal/stream"
)

// Drain ends the connection once its streams have ended.
//
// A server first sends GOAWAY with the highest id and a ping, so that requests
// already on their way are served, and then the final GOAWAY
// (RFC 9113, section 6.8).
func (c *Conn) Drain() {
	c.mu.Lock()
	defer c.flushAndUnlock()
	if c.server != nil {
		c.startDrain("graceful_stop")
		return
	}
	c.retire(stream.ErrDrained)
	c.closeIfDrained()
}

func (c *Conn) startDrain(reason string) {
	s := c.server
	if s.drainStarted || c.err != nil {
		return
	}
	s.drainStarted, s.drainReason = true, reason
	c.sock.ExpectEnd()
	if s.draining != nil {
		close(s.draining)
	}
	c.goAway(maxStreamID, stream.NoError, reason)
	c.ping(pingDrain)
	s.wait = c.after(drainTimeout, func() {
		s.silent = len(c.streams) == 0 && now()-time.Duration(c.lastRead.Load()) >= drainTimeout
		c.stopAccepting()
	})
}

// lingerTime is how long a drained connection waits for its peer to close. One that
// has ignored the drain so far is not waited for a second time.
func (c *Conn) lingerTime() time.Duration {
	if c.server != nil && c.server.silent {
		return closeTimeout
	}
	return drainTimeout
}

func (c *Conn) stopAccepting() {
	s := c.server
	if !s.drainStarted || s.lastAccepted != accepting {
		return
	}
	s.wait.Stop()
	s.lastAccepted = c.lastID
	c.goAway(s.lastAccepted, stream.NoError, s.drainReason)
	c.serverStreamClosed()
}

func (c *Conn) serverStreamClosed() {
	s := c.server
	switch {
	case len(c.streams) > 0 || c.err != nil:
	case s.lastAccepted != accepting:
		c.stopFraming(stream.ErrDrained)
		c.closeWithin(lastWriteTimeout)
	case s.idle != nil:
		s.idleSince = now()
	}
}

// ExpectSettings ends a server's connection unless the peer's first settings
// come by the deadline. It goes between Start and Read.
func (c *Conn) ExpectSettings(deadline time.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err == nil {
		c.server.handshake = c.after(time.Until(deadline), func() { c.cut(errHandshake) })
	}
}

func (c *Conn) startServerTimers() {
	s := c.server
	if c.config.MaxIdle > 0 {
		s.idleSince = now()
		s.idle = c.after(c.config.MaxIdle, c.checkIdle)
	}
	if c.config.MaxAge > 0 {
		s.age = c.after(Varied(c.config.MaxAge), c.grewOld)
	}
}

// Varied returns an age within a tenth of the given one, so that connections made
// together do not end together.
func Varied(age time.Duration) time.Duration {
	if spread := age / 10; spread > 0 {
		age += rand.N(2*spread) - spread
	}
	return age
}

func (c *Conn) checkIdle() {
	left := c.config.MaxIdle
	if len(c.streams) == 0 {
		left -= now() - c.server.idleSince
	}
	if left > 0 {
		c.server.idle.Reset(left)
		return
	}
	c.startDrain("max_idle")
}

func (c *Conn) grewOld() {
	c.startDrain("max_age")
	if c.config.MaxAgeGrace > 0 {
		c.server.age = c.after(c.config.MaxAgeGrace, func() { c.cut(errMaxAge) })
	}
}

// cut ends the connection without waiting for the peer.
func (c *Conn) cut(cause error) {
	c.hangUp = true
	c.end(cause, closeTimeout)
}

// after runs f under the lock, unless the connection has ended by then.
func (c *Conn) after(d time.Duration, f func()) *time.Timer {
	return time.AfterFunc(d, func() {
		c.mu.Lock()
		defer c.flushAndUnlock()
		if c.err == nil {
			f()
		}
	})
}

func (s *serverState) stopTimers() {
	for _, t := range []*time.Timer{s.handshake, s.idle, s.age, s.wait} {
		stopTimer(t)
	}
}
