//go:build !purego

package buffer

import (
	"strings"
	"unsafe"
)

// uncleared returns size bytes, at least two, with whatever the heap held there.
// Clearing a buffer that is about to be filled costs as much as the copy that a
// fitted buffer saves.
//
// Only a strings.Builder gives out such memory. That its string is that memory,
// and not a copy, shows in the address staying the same as the string grows.
func uncleared(size int) []byte {
	var builder strings.Builder
	builder.Grow(size)
	builder.WriteByte(0)
	start := unsafe.StringData(builder.String())
	builder.WriteByte(0)
	if unsafe.StringData(builder.String()) != start {
		return make([]byte, size)
	}
	return unsafe.Slice(start, size)
}
