//go:build !purego

package fastpb

import (
	"bytes"
	"encoding/binary"
	"unicode/utf8"
	"unsafe"
)

// Strings of up to maxRepeated bytes that recur in a message, as the keys of maps
// and attributes do, are allocated once. The ingest row of the benchmarks pays for it.
const maxRepeated = 64

// text returns b as a string, or false if it is not valid for the field.
func (d *decoder) text(f *field, b []byte) (string, bool) {
	if len(b) == 0 {
		return "", true
	}
	if d.space == nil || len(b) > maxRepeated || cap(b) < wordSize {
		if f.utf8 && !utf8.Valid(b) {
			return "", false
		}
		return d.copyText(b), true
	}

	// The first and the last word overlap in a short string.
	first := binary.LittleEndian.Uint64(b[:wordSize])
	last := first << (uint(-8*len(b)) & 63)
	if len(b) < wordSize {
		first = last
	} else {
		last = binary.LittleEndian.Uint64(b[len(b)-wordSize:])
	}
	seen := first | last
	for i := wordSize; i < len(b)-wordSize; i += wordSize {
		seen |= binary.LittleEndian.Uint64(b[i:])
	}
	if seen&highBits != 0 && f.utf8 && !utf8.Valid(b) {
		return "", false
	}
	if d.slabs {
		return unsafe.String(&d.window(b)[0], len(b)), true
	}

	earlier := d.space.slotFor(first, last)
	if *earlier != string(b) {
		*earlier = string(b)
	}
	return *earlier, true
}

func (d *decoder) copyText(b []byte) string {
	if d.slabs && len(b) <= maxWindowed {
		return unsafe.String(&d.window(b)[0], len(b))
	}
	return string(b)
}

// bytes sets a bytes field to b.
func (d *decoder) bytes(f *field, to *[]byte, b []byte) {
	switch {
	case len(b) == 0 && f.implicit:
		*to = nil
	case len(b) == 0:
		*to = []byte{}
	case d.Recycled && !d.shared && cap(*to) >= len(b):
		*to = append((*to)[:0], b...)
	case d.Share > 0 && len(b) >= d.Share:
		*to = b[:len(b):len(b)]
		d.shared = true
	case d.slabs && len(b) <= maxWindowed:
		*to = d.window(b)
	default:
		*to = bytes.Clone(b)
	}
}
