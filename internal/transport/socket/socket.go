// Package socket moves bytes over a net.Conn in as few system calls as it can,
// holding no buffer while the connection is idle. It knows nothing of frames.
package socket

import (
	"errors"
	"net"
	"time"

	"github.com/godwit/godwit/internal/buffer"
)

const (
	// ReadSize is the most that one read takes, and so bounds a frame's size. Twice
	// as much saves reads, but costs the 1m row of the headline benchmark 5 to 9%.
	ReadSize = 128 << 10
	// idleReadSize is the buffer that waits on a connection which cannot be
	// polled, such as a tunnel.
	idleReadSize = 1 << 10
	// stageSize is how much is gathered for one Write where the connection has
	// no vectored write.
	stageSize = 64 << 10
)

// A Consumer is given the bytes read so far and not yet consumed.
type Consumer interface {
	// Consume returns how many bytes it used; it sees the rest again with more
	// behind them. It must neither keep p, block, nor close the connection.
	Consume(p []byte) (int, error)
}

// A Socket has one reader and one writer at a time.
type Socket struct {
	net.Conn
	direct   *direct  // nil unless there is a plain socket on Linux
	filter   *filter  // nil unless that socket carries TLS
	observer Observer // may be nil
}

// An Observer is told that a long write has made progress, which shows that the
// peer is reading.
type Observer interface {
	WriteProgressed()
}

// Observe sets the connection's observer. It comes before any write.
func (c *Socket) Observe(o Observer) {
	c.observer = o
	if c.direct != nil {
		c.direct.observe(o)
	}
}

func notify(o Observer) {
	if o != nil {
		o.WriteProgressed()
	}
}

// Delivery is how far the kernel has got with what was written.
type Delivery struct {
	Acknowledged int64 // by the peer's kernel, since the connection began
	Waiting      int64 // not yet acknowledged
}

// New wraps c, which nothing else may be reading or writing. See also Exclusive.
func New(c net.Conn) Socket {
	if secure, ok := c.(exclusive); ok {
		if f := insertFilter(secure.Conn); f != nil {
			return Socket{Conn: secure.Conn, direct: f.direct, filter: f}
		}
	}
	return Socket{Conn: c, direct: newDirect(c)}
}

// plain returns the socket under a wrapper that promises to leave its bytes
// alone. Server.Serve documents the method.
func plain(c net.Conn) net.Conn {
	if wrapper, ok := c.(interface{ PlainSocket() net.Conn }); ok {
		return wrapper.PlainSocket()
	}
	return c
}

// ErrIdle is ReadInto's error when a plain socket has been silent for one to two
// idle periods, between frames. Nothing is lost: Await, and read again.
var ErrIdle = errors.New("the connection is idle")

const idlePeriod = time.Second

// Await waits, with very little stack, until a read would not. It may be called
// only after ErrIdle.
func (c Socket) Await() { c.direct.await() }

// ReadInto feeds first, and then all that arrives, to the consumer, until
// reading or consuming fails. It owns the read deadline meanwhile.
func (c Socket) ReadInto(consumer Consumer, first []byte) error {
	if c.filter != nil {
		return c.filter.readInto(consumer, first)
	}
	r := reader{consumer: consumer}
	defer func() { r.held.Free() }()
	if len(first) > 0 {
		if err := r.feed(buffer.From(first)); err != nil {
			return err
		}
	}
	if c.direct != nil {
		return c.direct.readInto(&r)
	}
	for filled := false; ; {
		size := idleReadSize
		if filled || r.held != nil { // more is on its way
			size = stageSize
		}
		buf := r.take(size)
		room := buf.Spare()
		n, readErr := c.Read(room)
		buf.Extend(n)
		filled = n == len(room)
		if err := r.feed(buf); err != nil {
			return err
		}
		if readErr != nil {
			return readErr
		}
	}
}

// A reader carries an incomplete frame from one read to the next.
type reader struct {
	consumer Consumer
	held     *buffer.Buf
}

// take returns the held bytes, in a buffer with room for at least half of size.
func (r *reader) take(size int) *buffer.Buf {
	held := r.held
	r.held = nil
	if held != nil && len(held.Spare()) >= size/2 {
		return held
	}
	buf := buffer.Get(max(size, held.Len()+size/2))
	buf.Append(held.Bytes())
	held.Free()
	return buf
}

func (r *reader) feed(buf *buffer.Buf) error {
	n, err := r.consumer.Consume(buf.Bytes())
	buf.Discard(n)
	r.keep(buf)
	return err
}

// keep takes buf, and holds it for the next read unless it is empty.
func (r *reader) keep(buf *buffer.Buf) {
	if buf.Len() == 0 {
		buf.Free()
		return
	}
	r.held = buf
}

// shrink moves the held bytes out of a large buffer before a wait.
func (r *reader) shrink() {
	if large := r.held; large != nil {
		r.held = buffer.From(large.Bytes())
		large.Free()
	}
}

// CanTryWrite reports whether TryWrite is available.
func (c Socket) CanTryWrite() bool { return c.direct != nil }

// TryWrite writes what it can without waiting, and returns the rest of pieces,
// which it may change. It leaves errors for WriteAll to find.
func (c Socket) TryWrite(pieces [][]byte) [][]byte {
	if c.filter != nil {
		return c.filter.tryWrite(pieces)
	}
	return c.direct.tryWrite(pieces)
}

// WriteAll writes the pieces in order. It may change the slice.
func (c Socket) WriteAll(pieces [][]byte) error {
	switch {
	case c.filter != nil:
		return c.filter.writeAll(pieces)
	case c.direct != nil:
		return c.direct.writeAll(pieces)
	case len(pieces) == 1 && len(pieces[0]) <= stageSize:
		_, err := c.Write(pieces[0])
		return err
	}
	stage := buffer.Get(stageSize)
	defer stage.Free()
	for len(pieces) > 0 {
		stage.Truncate(0)
		pieces = gather(stage, pieces, stageSize)
		if _, err := c.Write(stage.Bytes()); err != nil {
			return err
		}
		if len(pieces) > 0 {
			notify(c.observer)
		}
	}
	return nil
}

// gather copies pieces to stage until that holds size bytes, and returns the rest.
func gather(stage *buffer.Buf, pieces [][]byte, size int) [][]byte {
	for i, p := range pieces {
		n := min(len(p), size-stage.Len())
		stage.Append(p[:n])
		if n < len(p) {
			pieces[i] = p[n:]
			return pieces[i:]
		}
	}
	return nil
}

// CloseWrite tells the peer that nothing more will be sent, where the
// connection can say so.
func (c Socket) CloseWrite() {
	// The connection is about to be closed anyway, so errors do not matter.
	if c.filter != nil {
		_ = c.filter.closeWrite()
	} else if half, ok := plain(c.Conn).(interface{ CloseWrite() error }); ok {
		_ = half.CloseWrite()
	}
}

// EndWithin bounds the reads and writes of a connection that is about to be
// closed. A tunnel's Close may not interrupt them, as a plain socket's does.
func (c Socket) EndWithin(d time.Duration) {
	if c.direct == nil {
		_ = c.SetDeadline(time.Now().Add(d)) // Close is all that is left if this fails.
	}
}

// ExpectEnd says that the peer is likely to hang up soon. A reset that comes right
// behind its last bytes is then noticed at once, for one more system call a read.
func (c Socket) ExpectEnd() {
	if c.direct != nil {
		c.direct.expectEnd()
	}
}
