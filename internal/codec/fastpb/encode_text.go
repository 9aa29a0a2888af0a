//go:build !purego

package fastpb

import (
	"math"
	"unicode/utf8"
	"unsafe"
)

// text writes a string or bytes field whole. A short one is copied and checked in
// one go, in a few words that may overlap. The list row of the benchmarks pays for it.
func (e *encoder) text(f *field, s string, n int) int {
	size := len(s)
	if uint(size) >= 0x80 || n+size > e.limit {
		n = e.run(s, n)
		e.checkText(f, s)
		return e.head(f, uint64(size), n)
	}
	n += size
	from := unsafe.Pointer(unsafe.StringData(s))
	var seen uint64
	switch {
	case size >= 8:
		to := unsafe.Add(e.last, wordSize-n)
		end := size - 8
		seen = move64(to, from, 0) | move64(to, from, min(8, end)) | move64(to, from, max(end-8, 0)) | move64(to, from, end)
		for i := 16; i < end-8; i += 16 {
			seen |= move64(to, from, i) | move64(to, from, i+8)
		}
	case size >= 4:
		seen = uint64(load32(from))<<(uint(-8*size)&63) | uint64(load32(unsafe.Add(from, size-4)))<<32
		e.store(n-size, seen)
	case size > 0:
		seen = uint64(s[0])<<(uint(-8*size)&63) | uint64(s[size/2])<<(uint(-8*(size-size/2))&63) | uint64(s[size-1])<<56
		e.store(n-size, seen)
	}
	e.store(n, f.tag>>8|uint64(size)<<56)
	if seen&highBits != 0 {
		e.checkText(f, s)
	}
	return n + int(f.tagSize) + 1
}

// run is raw for bytes of the message. Their length may be any number, even a negative
// one, if they were reached through a oneof while another goroutine switched it.
func (e *encoder) run(s string, n int) int {
	if uint(len(s)) > math.MaxInt32 {
		e.fail()
		return n
	}
	return e.raw(s, n)
}

func (e *encoder) checkText(f *field, s string) {
	if f.utf8 && !e.failed && !utf8.ValidString(s) {
		e.fail()
	}
}
