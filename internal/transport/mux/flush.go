package mux

import (
	"errors"
	"runtime"
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
)

// No goroutine belongs to writing. Whoever frames something sees that it will
// be written, in one of three ways:
//
//   - A sender that ends its stream, with nobody about to follow it, tries the
//     write itself, without waiting.
//   - So does one whose message has a gap; see borrow.go.
//   - Otherwise a flush joins the connection's tasks. It runs after the handlers
//     that were ready before it, so their replies share its write, and on a
//     spare worker if one of them blocks. It alone may wait for the socket.

// writer is the state of the write path, guarded by Conn.mu.
type writer struct {
	out      *outbox // nil when nothing is framed
	unsent   *outbox // what a tried write left, which goes first
	part     Part    // the argument to the framer, kept here so that it is not allocated
	ready    list    // streams with a backlog that may have window
	control  int     // control frames in out that the peer provoked
	inFlight int     // the size of the write under way

	scheduled   bool // a flush is among the tasks
	scheduledAt time.Duration
	writing     bool
	gather      bool // the flush should let other senders run first
	crowded     bool // the last frames read woke several streams
	sentData    bool // since the peer's last ping
	hangUp      bool // close the socket after the last write, without waiting for the peer
	shut        bool // the last write is done
}

// tail returns the buffer that frames are appended to.
func (c *Conn) tail() *buffer.Buf {
	if c.out == nil {
		c.out = newOutbox()
	}
	return c.out.frames
}

// controlFrame is tail for an answer that the peer can provoke at will.
func (c *Conn) controlFrame() *buffer.Buf {
	c.control++
	return c.tail()
}

func (c *Conn) checkControlQueue() error {
	if c.control > maxQueuedControl {
		return Violationf(stream.EnhanceYourCalm, "more than %d control frames are waiting to be read", maxQueuedControl)
	}
	return nil
}

func (c *Conn) needsFlush() bool {
	return c.out != nil || c.unsent != nil || c.ready.len > 0 && (c.sendWindow > 0 || c.ready.last.backlog.head != nil || c.ready.last.backlog.size == 0) || c.err != nil && !c.shut
}

// flushAndUnlock schedules a flush if one is needed and none is coming.
func (c *Conn) flushAndUnlock() {
	schedule := !c.scheduled && !c.writing && c.needsFlush()
	if schedule {
		c.scheduled, c.scheduledAt = true, 0
	}
	c.mu.Unlock()
	if schedule {
		c.tasks.Push((*flushTask)(c))
	}
}

// flushAfter is flushAndUnlock for a sender.
func (c *Conn) flushAfter(batch *stream.Batch) {
	switch {
	case c.writing:
	case c.scheduled:
		if batch.End && c.server != nil && c.overdue() {
			c.mu.Unlock()
			c.tasks.PushFront((*flushTask)(c))
			return
		}
	case !batch.End || c.client != nil && (c.crowded || len(c.streams) > 1):
		c.gather = c.crowded || len(c.streams) > 1
	case c.sock.CanTryWrite() && c.out != nil && c.unsent == nil && (c.client != nil || c.tasks.Empty()):
		c.tryWrite(false)
	}
	c.flushAndUnlock()
}

// overdue reports whether replies have been waiting for the scheduled flush
// behind handlers that are not quick.
func (c *Conn) overdue() bool {
	t := now()
	if c.scheduledAt == 0 {
		c.scheduledAt = t
	}
	if t-c.scheduledAt < maxFlushDelay {
		return false
	}
	c.scheduledAt = t
	return true
}

// tryWrite releases c.mu while it writes what the socket takes at once. With
// borrowed, the rest is copied, since its memory is about to be given back.
func (c *Conn) tryWrite(borrowed bool) {
	out := c.takeOutput()
	c.mu.Unlock()
	out.rest = c.sock.TryWrite(out.vector())
	if len(out.rest) == 0 {
		out.free()
		out = nil
	} else if borrowed {
		out.copyRest()
	}
	c.mu.Lock()
	c.unsent = out
	c.wrote()
}

func (c *Conn) takeOutput() *outbox {
	out := c.unsent
	if c.unsent = nil; out == nil {
		out, c.out, c.control = c.out, nil, 0
	}
	c.writing, c.inFlight = true, out.len()
	c.config.Budget.add(c.inFlight)
	if c.client != nil && c.inFlight >= highWater {
		c.client.openers.wakeFirst()
	}
	return out
}

func (c *Conn) wrote() {
	c.config.Budget.add(-c.inFlight)
	c.writing, c.inFlight = false, 0
	c.finishIfDone()
}

func (c *Conn) dropOutput() {
	for _, out := range []*outbox{c.out, c.unsent} {
		if out != nil {
			out.free()
		}
	}
	c.out, c.unsent = nil, nil
}

type flushTask Conn

// Run writes until nothing is left.
func (t *flushTask) Run() {
	c := (*Conn)(t)
	c.mu.Lock()
	if c.gather {
		c.gather = false
		c.mu.Unlock()
		runtime.Gosched()
		c.mu.Lock()
	}
	c.scheduled = false
	for !c.writing && !c.shut {
		if c.pump(); c.out == nil && c.unsent == nil {
			break
		}
		out := c.takeOutput()
		c.mu.Unlock()
		err := c.sock.WriteAll(out.vector())
		out.free()
		c.mu.Lock()
		if err != nil {
			c.writeFailed(err)
		}
		c.wrote()
	}
	if c.writing || c.err == nil {
		c.mu.Unlock()
		return
	}
	c.dropOutput()
	already := c.shut && !c.hangUp
	hangUp := c.hangUp || c.client != nil
	c.shut = true
	if !already && !c.readDone && errors.Is(c.err, stream.ErrDrained) {
		c.closer.Reset(c.lingerTime())
	}
	c.mu.Unlock()
	switch {
	case hangUp:
		_ = c.sock.Close() // the reader reports why
	case !already:
		// The reader goes on until the peer closes, so that no TCP reset
		// destroys the last replies.
		c.sock.CloseWrite()
	}
}

// writeFailed leaves the reader a moment to deliver what the peer sent before
// it went away, which may say why.
func (c *Conn) writeFailed(err error) {
	c.shut = true
	if !c.readDone {
		c.aborter = time.AfterFunc(closeTimeout/10, func() { c.Abort(err) })
	}
}
