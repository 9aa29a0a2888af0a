//go:build !linux

package socket

import (
	"errors"
	"net"
)

// direct exists only on Linux; elsewhere every connection takes the portable path.
type direct struct{}

func newDirect(net.Conn) *direct { return nil }

func (*direct) expectEnd()                   {}
func (*direct) observe(Observer)             {}
func (*direct) await()                       {}
func (*direct) readInto(*reader) error       { return errors.ErrUnsupported }
func (*direct) tryWrite(p [][]byte) [][]byte { return p }
func (*direct) writeAll([][]byte) error      { return errors.ErrUnsupported }
