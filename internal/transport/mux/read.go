package mux

import (
	"errors"
	"io"
	"time"

	"github.com/godwit/godwit/internal/transport/socket"
)

var errPeerClosed = errors.New("the peer closed the connection")

// reader is the state that only the connection's reader uses, so it needs no lock.
type reader struct {
	recent   *Stream // the stream of the latest frame
	received int64   // all the bytes that flow control counts
	woken    int     // streams to which this read has given something
	greeted  bool    // The peer's first settings have come.
	// The peer's settings have moved so many streams' windows in this second.
	windowMoves int
	movesSecond time.Duration
}

// Read reads the connection, after the bytes in first, until it is closed, and
// then tells closed why. Handlers may still be running then; see Done.
//
// When the connection goes idle Read returns, and a new goroutine takes over. A
// stack never shrinks back to a new one's size, and would be most of an idle
// connection's memory (the "idle connections" row of the headline benchmark).
func (c *Conn) Read(first []byte, closed func(error)) {
	err := c.sock.ReadInto((*consumer)(c), first)
	if !errors.Is(err, socket.ErrIdle) {
		closed(c.readFailed(err))
		return
	}
	c.mu.Lock()
	if len(c.streams) == 0 {
		c.streams = nil // A map does not shrink either.
	}
	c.mu.Unlock()
	c.tasks.Shrink()
	go func() {
		c.sock.Await()
		c.Read(nil, closed)
	}()
}

// readFailed closes the connection, and returns the first cause of its end.
func (c *Conn) readFailed(err error) error {
	if violation, ok := errors.AsType[*Violation](err); ok {
		c.refuse(violation)
	}
	// The end is unexpected in the middle of a TLS record.
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errPeerClosed
	}
	c.Abort(err)

	c.mu.Lock()
	defer c.mu.Unlock()
	c.ending.phase = closed
	stopTimer(c.ending.lastWord)
	c.finishIfDoneLocked()
	return c.ending.cause
}

// refuse tells the peer of its fault, and gives it a moment to read that.
func (c *Conn) refuse(violation *Violation) {
	c.mu.Lock()
	c.goAwayLocked(c.role.lastServedLocked(), violation.Code, violation.Reason)
	c.closeLocked(violation, polite)
	c.flushAndUnlock()

	// Closing with bytes unread would answer with a TCP reset, which can destroy
	// the GOAWAY before the peer reads it.
	_, err := io.CopyN(io.Discard, &c.sock, maxDiscarded)
	if flooded := err == nil; flooded {
		time.Sleep(lastWordTimeout)
	}
}

type consumer Conn

func (r *consumer) Consume(p []byte) (int, error) {
	c := (*Conn)(r)
	t := now()
	c.lastRead.Store(int64(t))
	n, err := c.parser.Parse(p)
	if err != nil {
		return n, err
	}
	woken := c.reader.woken
	c.reader.recent, c.reader.woken = nil, 0

	c.mu.Lock()
	defer c.flushAndUnlock()
	if woken > 0 {
		c.writer.crowded = woken > 1
	}
	c.returnConnWindowLocked(t)
	c.role.framesReadLocked()
	return n, c.checkAnswersLocked()
}
