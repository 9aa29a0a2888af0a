package mux

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/godwit/godwit/internal/stream"
)

var errMaxAge = errors.New("the connection outlived its grace period")

// A drainStage is how far a server has got with ending a connection in good order
// (RFC 9113, section 6.8).
type drainStage uint8

const (
	serving drainStage = iota
	// warned has sent GOAWAY with the highest id, and a ping. Requests that are
	// already on their way are served.
	warned
	// finishing has sent the final GOAWAY, and closes once its streams have ended.
	finishing
)

// drain is guarded by Conn.mu.
type drain struct {
	stage  drainStage
	inUse  bool   // A stream has closed since the warning.
	last   uint32 // the stream that the final GOAWAY named
	reason string
	signal chan struct{} // the link's Draining, unless that is shared

	idleSince         time.Duration
	idle, age, answer *time.Timer
}

func (d *drain) stopTimers() {
	stopTimer(d.idle)
	stopTimer(d.age)
	stopTimer(d.answer)
}

// Drain ends the connection once its streams have ended.
func (c *Server) Drain() {
	c.mu.Lock()
	defer c.flushAndUnlock()
	c.warnLocked("graceful_stop")
}

func (c *Server) warnLocked(reason string) {
	d := &c.drain
	if d.stage != serving || !c.openLocked() {
		return
	}
	d.stage, d.reason = warned, reason
	c.sock.ExpectEnd()
	if d.signal != nil {
		close(d.signal)
	}
	c.goAwayLocked(maxStreamID, stream.NoError, reason)
	c.pingLocked(pingDrain)
	d.answer = c.after(drainTimeout, c.drainPingIgnoredLocked)
}

// drainPingAnsweredLocked knows that the client has read all that came before the ping.
func (c *Server) drainPingAnsweredLocked() { c.stopAcceptingLocked(!c.drain.inUse) }

// drainPingIgnoredLocked does not wait a second time for a client that has been silent
// throughout, and has received everything.
func (c *Server) drainPingIgnoredLocked() {
	silent := now()-time.Duration(c.lastRead.Load()) >= drainTimeout
	delivered := c.unwrittenLocked() == 0 && c.sock.Delivery().Waiting == 0
	c.stopAcceptingLocked(silent && delivered && !c.drain.inUse)
}

// stopAcceptingLocked sends the final GOAWAY. settled says that the client needs no
// more time for the replies of the streams that have closed.
func (c *Server) stopAcceptingLocked(settled bool) {
	d := &c.drain
	if d.stage != warned {
		return
	}
	d.answer.Stop()
	d.stage, d.last = finishing, c.lastID
	c.goAwayLocked(d.last, stream.NoError, d.reason)
	switch {
	case len(c.streams) > 0:
	case settled:
		c.closeLocked(stream.ErrDrained, polite)
	default:
		c.closeLocked(stream.ErrDrained, patient)
	}
}

func (c *Server) streamClosedLocked() {
	d := &c.drain
	d.inUse = d.stage != serving
	switch {
	case len(c.streams) > 0 || !c.openLocked():
	case d.stage == finishing:
		c.closeLocked(stream.ErrDrained, patient)
	case d.idle != nil:
		d.idleSince = now()
	}
}

func (c *Server) ignoresLocked(id uint32) bool {
	return c.drain.stage == finishing && id > c.drain.last
}

func (c *Server) lastServedLocked() uint32 {
	if c.drain.stage == finishing {
		return c.drain.last
	}
	return c.lastID
}

func (c *Server) startAgeingLocked() {
	if c.config.MaxIdle > 0 {
		c.drain.idleSince = now()
		c.drain.idle = c.after(c.config.MaxIdle, c.checkIdleLocked)
	}
	if c.config.MaxAge > 0 {
		c.drain.age = c.after(Varied(c.config.MaxAge), c.grewOldLocked)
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

func (c *Server) checkIdleLocked() {
	left := c.config.MaxIdle
	if len(c.streams) == 0 {
		left -= now() - c.drain.idleSince
	}
	if left > 0 {
		c.drain.idle.Reset(left)
		return
	}
	c.warnLocked("max_idle")
}

func (c *Server) grewOldLocked() {
	c.warnLocked("max_age")
	if c.config.MaxAgeGrace > 0 {
		c.drain.age = c.after(c.config.MaxAgeGrace, c.graceEndedLocked)
	}
}

// graceEndedLocked cuts off the calls that are left. If there are none, the last
// replies may still be on their way.
func (c *Server) graceEndedLocked() {
	if len(c.streams) > 0 {
		c.closeLocked(errMaxAge, prompt)
		return
	}
	c.stopAcceptingLocked(false)
}
