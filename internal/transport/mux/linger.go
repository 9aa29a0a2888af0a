package mux

import "time"

// A linger closes a drained connection without losing its last replies, which can
// be lost in two ways. If our FIN comes in the same read as a reply, nginx fails
// the call. And if the peer sends anything to a socket that we have closed, the TCP
// reset destroys what it has yet to receive.
//
// So the peer, which has had our GOAWAY, gets the chance to close first.
type linger struct {
	conn *Conn

	// These are as the last check found them.
	progress int64
	lastRead int64
	sending  bool

	stalled time.Duration // since the peer last took any of our bytes
	quiet   time.Duration // since it took the last of them, or sent anything
	sentFIN bool
}

// check runs once in each lingerStep.
func (l *linger) check() {
	c := l.conn
	delivery := c.sock.Delivery()
	c.mu.Lock()
	sending := c.writer.state != shut || delivery.Waiting > 0
	c.mu.Unlock()
	l.count(sending, delivery.Acknowledged+c.writer.progress.Load())

	if l.stalled >= lastWriteTimeout || l.quiet >= drainTimeout {
		c.closeSocket()
		return
	}
	c.mu.Lock()
	if c.ending.haste == patient {
		c.ending.timer.Reset(lingerStep)
	}
	endOurHalf := l.quiet > 0 && !l.sentFIN
	l.sentFIN = l.sentFIN || endOurHalf
	c.mu.Unlock()
	if endOurHalf {
		c.sock.CloseWrite()
	}
}

func (l *linger) count(sending bool, progress int64) {
	lastRead := l.conn.lastRead.Load()
	heard := l.lastRead != 0 && lastRead != l.lastRead
	l.stalled += lingerStep
	l.quiet += lingerStep
	// A peer that only talks, and has us acknowledge nothing new, still runs out of time.
	if l.sending && progress != l.progress {
		l.stalled = 0
	}
	if sending || l.sending || heard {
		l.quiet = 0
	}
	l.progress, l.lastRead, l.sending = progress, lastRead, sending
}
