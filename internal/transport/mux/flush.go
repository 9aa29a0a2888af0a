package mux

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/quota"
)

// No goroutine belongs to writing. Whoever frames something releases the lock with
// flushAndUnlock or sentAndUnlock, which see that it is written in one of two ways:
//
//   - The sender tries the write itself, without waiting. It does so when it ends its
//     stream with nobody about to follow it, or when its message has a gap (borrow.go).
//   - A flush joins the connection's tasks. It runs after the handlers that were ready
//     before it, so their replies share its write, and on a spare worker if one of
//     them blocks. It alone may wait for the socket.

// A writerState says who is to write what has been framed.
//
//	idle --> scheduled --> writing --> idle, or shut after the last write
//
// Whoever sets the state to idle has either found nothing to write, or goes on to
// flushAndUnlock. A flush that finds another writer at work can therefore just return.
type writerState uint8

const (
	idle      writerState = iota
	scheduled             // A flush is among the tasks.
	writing               // Someone is writing, with the lock released.
	shut                  // Nothing more will be written.
)

// writer is the state of the write path. Conn.mu guards all but progress and client.
type writer struct {
	state    writerState
	gather   bool    // The scheduled flush should let other senders run first.
	crowded  bool    // The last frames read woke several streams.
	out      *outbox // nil when nothing is framed
	unsent   *outbox // what a tried write left, which goes first
	inFlight int     // the size of the write under way
	part     Part    // the argument to the framer, kept here so that it is not allocated
	parts    uint64  // how many have been framed
	// awaitedSince is when a reply first found the flush scheduled already, or 0.
	awaitedSince time.Duration

	// Streams with backlogs take turns. One that is out of its own window is in
	// neither list, and comes back with its next WINDOW_UPDATE.
	ready   list
	starved list // for the connection's window

	progress atomic.Int64   // counts the steps of writes that had to wait
	client   *quota.Peer    // nil except on a server with limits
	account  *quota.Account // counts what has been framed
}

// A flushPlan is how a sender has its frames written.
type flushPlan uint8

const (
	behindTasks  flushPlan = iota // A flush joins the tasks.
	afterOthers                   // It also yields once to other senders.
	aheadOfTasks                  // The flush that is scheduled has waited too long.
	atOnce                        // The sender tries the write.
)

// tailLocked returns the buffer that frames are appended to.
func (c *Conn) tailLocked() *buffer.Buf {
	if c.writer.out == nil {
		c.writer.out = newOutbox()
	}
	return c.writer.out.frames
}

// behindLocked reports whether the socket is so far behind that framing should stop.
func (c *Conn) behindLocked() bool { return c.writer.out.len() >= highWater }

// sharedLocked reports whether other streams are likely to send soon.
func (c *Conn) sharedLocked() bool { return c.writer.crowded || len(c.streams) > 1 }

func (c *Conn) unwrittenLocked() int {
	return c.writer.out.len() + c.writer.unsent.len() + c.writer.inFlight
}

// countOutputLocked reports the frames that wait behind a write, or are in it.
func (c *Conn) countOutputLocked() {
	if account := c.writer.account; account != nil {
		account.Queued(c.unwrittenLocked(), quota.SharedTurn)
	}
}

func (c *Conn) needsFlushLocked() bool {
	w := &c.writer
	framed := w.out != nil || w.unsent != nil
	return framed || c.nextTurnLocked() != nil || !c.openLocked()
}

// flushAndUnlock schedules a flush if one is needed and none is coming.
func (c *Conn) flushAndUnlock() {
	w := &c.writer
	if w.state == writing {
		c.countOutputLocked()
	}
	if w.state != idle || !c.needsFlushLocked() {
		c.mu.Unlock()
		return
	}
	w.state, w.awaitedSince = scheduled, 0
	c.mu.Unlock()
	c.tasks.Push((*flushTask)(c))
}

// sentAndUnlock is flushAndUnlock for a sender, who may have ended its stream.
func (c *Conn) sentAndUnlock(ended bool) {
	w := &c.writer
	plan := behindTasks
	switch {
	case ended:
		plan = c.role.planEndLocked()
	case c.sharedLocked():
		plan = afterOthers
	}
	switch {
	case plan == aheadOfTasks:
		c.mu.Unlock()
		c.tasks.PushFront((*flushTask)(c))
		return
	case w.state != idle:
	case plan == afterOthers:
		w.gather = true
	case plan == atOnce && w.out != nil && c.canTryWriteLocked():
		c.tryWriteLocked(false)
	}
	c.flushAndUnlock()
}

func (c *Conn) canTryWriteLocked() bool {
	w := &c.writer
	free := w.state == idle || w.state == scheduled
	return free && w.unsent == nil && c.sock.CanTryWrite()
}

// tryWriteLocked releases the lock while it writes what the socket takes at once. With
// borrowed, the rest is copied, since its memory is about to be given back.
func (c *Conn) tryWriteLocked(borrowed bool) {
	out := c.beginWriteLocked()
	c.mu.Unlock()
	out.rest = c.sock.TryWrite(out.vector())
	if len(out.rest) == 0 {
		out.free()
		out = nil
	} else if borrowed {
		out.copyRest()
	}
	c.mu.Lock()
	c.writer.unsent = out
	c.endWriteLocked()
}

// beginWriteLocked takes the next write, of which there must be one.
func (c *Conn) beginWriteLocked() *outbox {
	w := &c.writer
	out := w.unsent
	w.unsent = nil
	if out == nil {
		out = w.out
		w.out = nil
		if c.credit.due || c.credit.owed != nil {
			c.payCreditLocked(out.frames)
		}
	}
	w.state = writing
	w.inFlight = out.len()
	if w.inFlight >= highWater {
		c.role.roomLocked()
	}
	return out
}

func (c *Conn) endWriteLocked() {
	w := &c.writer
	w.state = idle
	w.inFlight = 0
	if w.account != nil {
		w.account.Sent(c.unwrittenLocked(), quota.SharedTurn)
	}
	c.finishIfDoneLocked()
}

// shutWriterLocked drops what is left to write. Nobody may be writing.
func (c *Conn) shutWriterLocked() {
	w := &c.writer
	w.state = shut
	w.out.free()
	w.unsent.free()
	w.out, w.unsent = nil, nil
	w.account.Close()
}

type flushTask Conn

// Run writes until nothing is left.
func (t *flushTask) Run() {
	c := (*Conn)(t)
	w := &c.writer
	c.mu.Lock()
	if w.gather {
		w.gather = false
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
	}
	if w.state == scheduled {
		w.state = idle
	}
	for w.state == idle {
		c.pumpLocked()
		if w.out == nil && w.unsent == nil {
			break
		}
		c.writeLocked()
	}
	if lastWritten := w.state == idle && !c.openLocked(); !lastWritten {
		c.mu.Unlock()
		return
	}
	c.shutWriterLocked()
	how := c.ending.haste
	c.mu.Unlock()
	c.afterLastWrite(how)
}

// writeLocked releases the lock while it waits for the socket to take the next write.
func (c *Conn) writeLocked() {
	out := c.beginWriteLocked()
	c.countOutputLocked()
	c.mu.Unlock()
	err := c.sock.WriteAll(out.vector())
	out.free()
	c.mu.Lock()
	c.endWriteLocked()
	if err == nil {
		return
	}
	c.shutWriterLocked()
	// The reader gets a moment to deliver what the peer sent before it went away,
	// which may say why.
	if c.ending.phase < closed {
		c.ending.lastWord = time.AfterFunc(lastWordTimeout, func() { c.Abort(err) })
	}
}

type writeObserver Conn

// WriteProgressed implements socket.Observer.
func (o *writeObserver) WriteProgressed() {
	o.writer.progress.Add(1)
	o.writer.client.Moved()
}
