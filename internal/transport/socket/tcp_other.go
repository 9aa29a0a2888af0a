//go:build !linux

package socket

import (
	"net"
	"time"
)

// SetUserTimeout sets TCP_USER_TIMEOUT, which only Linux has.
func SetUserTimeout(_ net.Conn, _, _ time.Duration) error { return nil }

// LimitUnsent does nothing except on Linux.
func LimitUnsent(net.Conn) error { return nil }

// Delivery is known only on Linux.
func (Socket) Delivery() Delivery { return Delivery{} }

// HasInput is known only on Linux.
func HasInput(net.Conn) bool { return false }

// PeerHasClosed is known only on Linux.
func PeerHasClosed(net.Conn) bool { return false }
