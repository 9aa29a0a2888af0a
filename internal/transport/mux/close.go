package mux

import (
	"time"

	"github.com/godwit/godwit/internal/stream"
)

// A phase is how far a connection is in its life.
//
//	open --closeLocked--> closing --the reader returns--> closed --nothing runs--> finished
//
// Nothing is framed once it is closing. The frames made before are still written,
// and its haste says when the socket is then closed, which ends the reader.
type phase uint8

const (
	open phase = iota
	closing
	closed
	finished
)

// A haste is how long a closing connection waits for its peer. It only ever rises.
type haste uint8

const (
	// patient waits until the peer has taken the last replies; see linger.
	patient haste = iota
	// polite ends our half behind the last write, and gives the peer closeTimeout to end its own.
	polite
	// prompt closes the socket behind the last write, or after closeTimeout.
	prompt
	// immediate leaves closing the socket to Abort.
	immediate
)

// ending is the state of a connection's end, guarded by Conn.mu.
type ending struct {
	phase phase
	haste haste
	cause error
	timer *time.Timer // closes the socket if nothing else has
	// lastWord ends the wait for the reader after a write has failed.
	lastWord *time.Timer
	done     chan struct{} // made when first asked for
}

func (c *Conn) openLocked() bool { return c.ending.phase == open }

// closeLocked is the one way in which a connection ends. The first call fails
// every stream and sets the cause; a later one can only add haste.
func (c *Conn) closeLocked(cause error, how haste) {
	e := &c.ending
	switch {
	case e.phase == open:
		e.phase, e.cause = closing, cause
		c.stopLocked()
	case how <= e.haste:
		return
	}
	e.haste = how
	stopTimer(e.timer)
	switch how {
	case patient:
		l := &linger{conn: c}
		e.timer = time.AfterFunc(lingerStep, l.check)
	case polite, prompt:
		e.timer = time.AfterFunc(closeTimeout, c.closeSocket)
	}
}

// stopLocked ends the timers and the streams of a connection that has begun to close.
func (c *Conn) stopLocked() {
	stopTimer(c.keepalive.timer)
	stopTimer(c.opening.decay)
	failure := &stream.ConnError{Cause: c.role.closingLocked(c.ending.cause)}
	for _, s := range c.streams {
		c.closeStreamLocked(s, failure)
	}
}

// Abort closes the socket now.
func (c *Conn) Abort(cause error) {
	c.mu.Lock()
	c.closeLocked(cause, immediate)
	c.mu.Unlock()
	c.closeSocket()
}

// closeSocket waits for the reader to finish the frames in hand, which takes Conn.mu.
// That lock must therefore not be held.
func (c *Conn) closeSocket() {
	_ = c.sock.Close() // The reader reports why the connection ended.
}

// afterLastWrite does what the connection's haste asks for at that point.
func (c *Conn) afterLastWrite(how haste) {
	switch how {
	case polite:
		c.sock.CloseWrite()
	case prompt:
		c.closeSocket()
	}
}

func (c *Conn) goAwayLocked(last uint32, code stream.Code, debug string) {
	if c.openLocked() {
		c.framer.GoAway(c.tailLocked(), last, code, debug)
		c.stats.goAwaySent = describeGoAway(code, debug)
	}
}

func describeGoAway(code stream.Code, debug string) string {
	if debug == "" {
		return code.String()
	}
	return code.String() + ": " + debug
}

func (c *Conn) finishIfDoneLocked() {
	if c.ending.phase != closed || c.writer.state == writing || c.role.busyLocked() {
		return
	}
	c.ending.phase = finished
	c.shutWriterLocked()
	c.loans.close()
	close(c.doneLocked())
}

// Done is closed once the socket is closed and every handler has returned.
func (c *Conn) Done() <-chan struct{} {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.doneLocked()
}

func (c *Conn) doneLocked() chan struct{} {
	if c.ending.done == nil {
		c.ending.done = make(chan struct{})
	}
	return c.ending.done
}
