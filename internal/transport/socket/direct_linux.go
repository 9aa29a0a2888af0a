package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// One system call sends no more than this, since the collector cannot interrupt it
// and has stopped every other thread while it waits. The pieces are enough for those
// bytes in frames of 16 KiB.
const (
	maxTriedBytes  = 257 << 10
	maxTriedPieces = 36
)

// A reader that has taken longTurn bytes goes behind the goroutines that are waiting to
// run. Each collection puts ready readers ahead of those, and on a saturated processor
// with a small heap that starves some connections. The ingest row's p99 shows it.
const longTurn = 32 << 10

// direct reads and writes a socket's descriptor through the runtime's poller,
// so that a buffer is taken only once there is something to read, and a write
// can be tried without waiting.
type direct struct {
	conn     net.Conn
	raw      syscall.RawConn
	observer Observer // may be nil
	// ending makes the reader go on until the socket has nothing, not even an error.
	ending atomic.Bool

	// The arguments and result of onWritable, which is bound once so that a
	// write allocates nothing.
	write   func(fd uintptr) bool
	pieces  [][]byte
	written int
	part    [1][]byte // room for the beginning of a long piece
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
		turn    int  // the bytes read since the last wait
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
			r.keep(buf)
			drained = errno == unix.EAGAIN
		case errno != 0:
			r.held, failure = buf, os.NewSyscallError("read", errno)
		case n == 0:
			r.held, failure = buf, io.EOF
		default:
			buf.Extend(n)
			turn += n
			active, failure = true, r.feed(buf)
			drained = drained && !d.ending.Load()
		}
		if failure != nil || !drained {
			return true
		}
		r.shrink()
		if turn >= longTurn {
			runtime.Gosched()
		}
		turn = 0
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
	for len(pieces) > 0 {
		offered := d.offer(pieces)
		d.written = 0
		_ = d.raw.Write(d.write) // writeAll meets the same error
		d.pieces = nil
		d.part[0] = nil
		pieces = skip(pieces, d.written)
		if d.written < offered {
			return pieces
		}
	}
	return nil
}

// offer chooses the beginning of pieces for one system call, and returns its size.
func (d *direct) offer(pieces [][]byte) (size int) {
	if len(pieces[0]) > maxTriedBytes {
		d.part[0] = pieces[0][:maxTriedBytes]
		d.pieces = d.part[:]
		return maxTriedBytes
	}
	count := 0
	for count < min(len(pieces), maxTriedPieces) && size+len(pieces[count]) <= maxTriedBytes {
		size += len(pieces[count])
		count++
	}
	d.pieces = pieces[:count]
	return size
}

// skip returns what follows the first n bytes of pieces, which it may change.
func skip(pieces [][]byte, n int) [][]byte {
	for i, p := range pieces {
		if n < len(p) {
			pieces[i] = p[n:]
			return pieces[i:]
		}
		n -= len(p)
	}
	return nil
}

func (d *direct) onWritable(fd uintptr) bool {
	d.written = send(fd, d.pieces)
	return true
}

// writeAll waits for the socket one piece at a time, so that its observer hears of progress.
func (d *direct) writeAll(pieces [][]byte) error {
	for pieces = d.tryWrite(pieces); len(pieces) > 0; pieces = d.tryWrite(pieces) {
		step := pieces[0][:min(len(pieces[0]), stageSize)]
		if _, err := d.conn.Write(step); err != nil {
			return err
		}
		pieces = skip(pieces, len(step))
		notify(d.observer)
	}
	return nil
}

func (d *direct) observe(o Observer) { d.observer = o }
