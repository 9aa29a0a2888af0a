//go:build race || msan || asan || !(amd64 || arm64)

package socket

import (
	"errors"
	"syscall"
)

// These are package syscall's own calls. They tell the race detector that a
// write happens before the read that receives it, which users' tests rely on.

type receiver struct{}

func (*receiver) prepare(uintptr) {}

func (*receiver) receive(fd uintptr, p []byte) (n int, drained bool, errno syscall.Errno) {
	n, err := syscall.Read(int(fd), p)
	errors.As(err, &errno)
	return n, false, errno
}

func send(fd uintptr, pieces [][]byte) (total int) {
	for _, p := range pieces {
		n, _ := syscall.Write(int(fd), p) // writeAll meets the same error
		total += max(n, 0)
		if n < len(p) {
			break
		}
	}
	return total
}
