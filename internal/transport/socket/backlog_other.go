//go:build !linux

package socket

import "syscall"

// HasBacklog reports false except on Linux.
func HasBacklog(syscall.Conn) bool { return false }
