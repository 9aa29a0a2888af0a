package socket

import (
	"syscall"

	"golang.org/x/sys/unix"
)

// HasBacklog reports whether a connection is waiting for a listener to accept it.
func HasBacklog(listener syscall.Conn) bool {
	raw, err := listener.SyscallConn()
	if err != nil {
		return false
	}
	var waiting bool
	_ = raw.Control(func(fd uintptr) { // A closed listener has none.
		ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		waiting = ready > 0 || err == unix.EINTR
	})
	return waiting
}
