//go:build !race && !msan && !asan && (amd64 || arm64)

package socket

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// This file uses unsafe for the pointers passed to system calls on a socket.
// FuzzReadInto drives them.
//
// The calls are raw because none can block. One that did would stop the whole
// process at the next collection, so each says MSG_DONTWAIT. The ordinary kind
// wakes the runtime's monitor thread after every idle moment, and lets it hand the
// processor to another thread during a write. And recvmsg with TCP_INQ says that
// the socket is drained, which saves the read that would only fail with EAGAIN;
// unlike a short read, it never says so once the peer has closed in good order.
// A reset that it misses is found at the end of the idle period, or at once after
// ExpectEnd. The "serial" and "complex" rows of the headline benchmark pay for both.

type receiver struct {
	inq     bool
	header  unix.Msghdr
	vector  unix.Iovec
	control struct {
		header unix.Cmsghdr
		unread int32
	}
}

func (r *receiver) prepare(fd uintptr) {
	r.inq = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_INQ, 1) == nil
}

// receive needs a p that is not empty.
func (r *receiver) receive(fd uintptr, p []byte) (n int, drained bool, errno syscall.Errno) {
	r.vector = unix.Iovec{Base: &p[0], Len: uint64(len(p))}
	r.header = unix.Msghdr{Iov: &r.vector, Iovlen: 1}
	if r.inq {
		r.header.Control, r.header.Controllen = (*byte)(unsafe.Pointer(&r.control)), uint64(unsafe.Sizeof(r.control))
	}
	got, _, errno := unix.RawSyscall(unix.SYS_RECVMSG, fd, uintptr(unsafe.Pointer(&r.header)), unix.MSG_DONTWAIT)
	r.vector.Base = nil // an idle connection holds no buffer
	if errno != 0 {
		return 0, false, errno
	}
	c := &r.control
	return int(got), r.header.Controllen > 0 && c.header.Level == unix.IPPROTO_TCP && c.header.Type == unix.TCP_CM_INQ && c.unread == 0, 0
}

const sendFlags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL

// send returns how many bytes the socket took of at most maxTriedPieces pieces.
func send(fd uintptr, pieces [][]byte) int {
	if len(pieces) > 1 {
		return sendVector(fd, pieces)
	}
	p := pieces[0]
	n, _, errno := unix.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(unsafe.SliceData(p))), uintptr(len(p)), sendFlags, 0, 0)
	return sent(n, errno)
}

// sendVector is apart because its frame would make the stack of a new goroutine,
// such as a client's flush, grow. The client benchmark's small calls pay for it.
//
//go:noinline
func sendVector(fd uintptr, pieces [][]byte) int {
	var vector [maxTriedPieces]unix.Iovec
	for i, p := range pieces {
		vector[i] = unix.Iovec{Base: unsafe.SliceData(p), Len: uint64(len(p))}
	}
	header := unix.Msghdr{Iov: &vector[0], Iovlen: uint64(len(pieces))}
	n, _, errno := unix.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&header)), sendFlags)
	return sent(n, errno)
}

func sent(n uintptr, errno syscall.Errno) int {
	if errno != 0 {
		return 0 // writeAll meets the same error
	}
	return int(n)
}
