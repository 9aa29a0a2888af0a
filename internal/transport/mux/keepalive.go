package mux

import (
	"errors"
	"time"
)

var errKeepalive = errors.New("keepalive ping failed to receive ACK within timeout")

// The payloads of our pings.
const (
	pingKeepalive uint64 = iota + 0x676f64776974_0000
	pingProbe
	pingDrain
)

// A pinger finds a dead peer. Conn.mu guards it.
type pinger struct {
	timer   *time.Timer
	ping    *sentPing // the unanswered one, or nil
	dormant bool      // A client is waiting for a stream before it pings.
}

// A sentPing cannot be answered while it waits behind our own data. The peer's time
// to answer therefore starts again whenever it is seen to take some of that.
type sentPing struct {
	at      time.Duration
	timeout time.Duration // when the peer is given up

	// These are as the last check found them.
	progress     int64
	acknowledged int64
	// ahead is the count of acknowledged bytes at which the ping comes next.
	ahead int64
}

func (c *Conn) pingLocked(data uint64) {
	if c.openLocked() {
		c.framer.Ping(c.tailLocked(), data, false)
	}
}

func (c *Conn) startKeepaliveLocked() {
	if c.config.Time > 0 {
		c.lastRead.Store(int64(now()))
		c.keepalive.timer = time.AfterFunc(c.config.Time, c.checkAlive)
	}
}

func (c *Conn) rouseKeepaliveLocked() {
	if c.keepalive.dormant {
		c.keepalive.dormant = false
		c.keepalive.timer.Reset(0)
	}
}

func (c *Conn) checkAlive() {
	c.mu.Lock()
	dead := c.openLocked() && !c.keepAliveLocked()
	c.flushAndUnlock()
	if dead {
		c.Abort(errKeepalive)
	}
}

// keepAliveLocked takes the next step, and reports false if the peer is dead.
func (c *Conn) keepAliveLocked() bool {
	p, t := &c.keepalive, now()
	lastRead := time.Duration(c.lastRead.Load())
	if p.ping != nil && lastRead >= p.ping.at {
		p.ping = nil
	}
	switch {
	case p.ping != nil:
		c.followPing(p.ping, t)
	case t-lastRead < c.config.Time:
		p.timer.Reset(c.config.Time - (t - lastRead))
		return true
	case !c.role.pingsLocked():
		p.dormant = true
		return true
	default:
		p.ping = c.sendKeepaliveLocked(t)
	}
	if t >= p.ping.timeout {
		return false
	}
	p.timer.Reset(min(c.config.Time, p.ping.timeout-t))
	return true
}

func (c *Conn) sendKeepaliveLocked(t time.Duration) *sentPing {
	delivery := c.sock.Delivery()
	ping := &sentPing{at: t, timeout: c.answerBy(t), progress: c.writer.progress.Load(), acknowledged: delivery.Acknowledged}
	// A kernel acknowledges a few small frames even if its process has hung.
	if waiting := delivery.Waiting + int64(c.unwrittenLocked()); waiting >= leastPingDelay {
		ping.ahead = delivery.Acknowledged + waiting
	}
	c.pingLocked(pingKeepalive)
	return ping
}

func (c *Conn) followPing(ping *sentPing, t time.Duration) {
	progress, acknowledged := c.writer.progress.Load(), c.sock.Delivery().Acknowledged
	writeMoved := progress > ping.progress
	queueMoved := ping.acknowledged < ping.ahead && acknowledged > ping.acknowledged
	if writeMoved || queueMoved {
		ping.timeout = c.answerBy(t)
	}
	ping.progress, ping.acknowledged = progress, acknowledged
}

// answerBy allows for a timeout so long that it would overflow the clock.
func (c *Conn) answerBy(t time.Duration) time.Duration {
	const never = time.Duration(1<<63 - 1)
	return t + min(max(c.config.Timeout, 1), never-t)
}
