package socket

import (
	"errors"
	"io"
	"math"
	"net"
	"os"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// maxTriedPieces bounds a tried write, which keeps the scheduler from its thread.
const maxTriedPieces = 32

// direct reads and writes a socket's descriptor through the runtime's poller,
// so that a buffer is taken only once there is something to read, and a write
// can be tried without waiting.
type direct struct {
	conn net.Conn
	raw  syscall.RawConn
	// ending makes the reader go on until the socket has nothing, not even an error.
	ending atomic.Bool

	// The arguments and result of onWritable, which is bound once so that a
	// write allocates nothing.
	write   func(fd uintptr) bool
	pieces  net.Buffers
	written int
}

func newDirect(c net.Conn) *direct {
	c = plain(c)
	// Wrappers such as TLS expose the descriptor too, but own its bytes.
	var (
		raw syscall.RawConn
		err error
	)
	switch c := c.(type) {
	case *net.TCPConn:
		raw, err = c.SyscallConn()
	case *net.UnixConn:
		raw, err = c.SyscallConn()
	}
	if raw == nil || err != nil {
		return nil
	}
	// Credentials that call File().Fd(), as for SO_PEERCRED, leave it blocking.
	if raw.Control(func(fd uintptr) { err = unix.SetNonblock(int(fd), true) }) != nil || err != nil {
		return nil
	}
	d := &direct{conn: c, raw: raw}
	d.write = d.onWritable
	return d
}

func (d *direct) readInto(r *reader) error {
	var (
		failure error
		active  bool // in this idle period
		in      receiver
	)
	if err := d.raw.Control(in.prepare); err != nil {
		return err
	}
	// Returning false waits for the poller; true comes straight back.
	onReadable := func(fd uintptr) bool {
		buf := r.take(ReadSize)
		n, drained, errno := in.receive(fd, buf.Spare())
		switch {
		case errno == unix.EAGAIN || errno == unix.EINTR:
			if r.held = buf; buf.Len() == 0 {
				r.held = nil
				buf.Free()
			}
			drained = errno == unix.EAGAIN
		case errno != 0:
			r.held, failure = buf, os.NewSyscallError("read", errno)
		case n == 0:
			r.held, failure = buf, io.EOF
		default:
			buf.Extend(n)
			active, failure = true, r.feed(buf)
			drained = drained && !d.ending.Load()
		}
		if failure != nil || !drained {
			return true
		}
		r.shrink()
		return false
	}
	defer d.setReadDeadline(time.Time{})
	d.setReadDeadline(time.Now().Add(idlePeriod))
	for failure == nil {
		switch err := d.raw.Read(onReadable); {
		case err == nil:
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return err
		case !active && r.held == nil:
			return ErrIdle
		default:
			active = false
			d.setReadDeadline(time.Now().Add(idlePeriod))
		}
	}
	return failure
}

func (d *direct) setReadDeadline(t time.Time) {
	_ = d.conn.SetReadDeadline(t) // it fails only once closed, which the read reports
}

func (d *direct) expectEnd() { d.ending.Store(true) }

func (d *direct) await() {
	_ = d.raw.Read(readable) // the next read meets the same error
}

// readable also holds at the end of the stream, and after an error.
func readable(fd uintptr) bool {
	n, _ := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
	return n != 0
}

func (d *direct) tryWrite(pieces [][]byte) [][]byte {
	if len(pieces) == 0 {
		return nil
	}
	d.pieces, d.written = pieces[:min(len(pieces), maxTriedPieces)], 0
	_ = d.raw.Write(d.write) // writeAll meets the same error
	d.pieces = nil
	for i, p := range pieces {
		if d.written < len(p) {
			pieces[i] = p[d.written:]
			return pieces[i:]
		}
		d.written -= len(p)
	}
	return nil
}

func (d *direct) onWritable(fd uintptr) bool {
	d.written = send(fd, d.pieces)
	return true
}

func (d *direct) writeAll(pieces [][]byte) error {
	for full := false; !full; {
		untried := len(pieces) - maxTriedPieces
		if pieces = d.tryWrite(pieces); pieces == nil {
			return nil
		}
		full = len(pieces) > untried
	}
	d.pieces = pieces
	_, err := d.pieces.WriteTo(d.conn)
	d.pieces = nil
	return err
}

// SetUserTimeout makes the kernel drop a TCP connection whose sent bytes stay
// unacknowledged for d. Other connections are left alone.
func SetUserTimeout(c net.Conn, d time.Duration) error {
	tcp, ok := plain(c).(*net.TCPConn)
	if !ok {
		return nil
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return err
	}
	var setErr error
	if err := raw.Control(func(fd uintptr) {
		setErr = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(min(d.Milliseconds(), math.MaxInt32)))
	}); err != nil {
		return err
	}
	return os.NewSyscallError("setsockopt", setErr)
}
