//go:build !purego

package fastpb

import (
	"bytes"
	"encoding/binary"
	"slices"
	"unicode/utf8"
	"unsafe"
)

// A string of up to maxShort bytes is checked, and copied to a slab, as whole words.
const maxShort = 4 * wordSize

// text returns b as a string, or false if it is not valid for the field.
func (d *decoder) text(f *field, b []byte) (string, bool) {
	size := len(b)
	if size == 0 {
		return "", true
	}
	if size > maxShort || cap(b) < maxShort {
		if f.utf8 && !utf8.Valid(b) {
			return "", false
		}
		return d.copyText(b), true
	}

	// Masking a fixed number of words spares the processor a guess at the length.
	padded := (*[maxShort]byte)(b[:maxShort])
	mask := (*[maxShort]byte)(prefixMasks[maxShort-size:])
	w0 := binary.LittleEndian.Uint64(padded[0:]) & binary.LittleEndian.Uint64(mask[0:])
	w1 := binary.LittleEndian.Uint64(padded[8:]) & binary.LittleEndian.Uint64(mask[8:])
	w2 := binary.LittleEndian.Uint64(padded[16:]) & binary.LittleEndian.Uint64(mask[16:])
	w3 := binary.LittleEndian.Uint64(padded[24:]) & binary.LittleEndian.Uint64(mask[24:])
	if (w0|w1|w2|w3)&highBits != 0 && f.utf8 && !utf8.Valid(b) {
		return "", false
	}
	if d.Batch {
		to := (*[maxShort]byte)(d.carveText(size)[:maxShort])
		binary.LittleEndian.PutUint64(to[0:], w0)
		binary.LittleEndian.PutUint64(to[8:], w1)
		binary.LittleEndian.PutUint64(to[16:], w2)
		binary.LittleEndian.PutUint64(to[24:], w3)
		return unsafe.String(&to[0], size), true
	}
	return string(b), true
}

// prefixMasks is maxShort bytes of ones, and then as many of zeros.
var prefixMasks = func() (masks [2 * maxShort]byte) {
	for i := range maxShort {
		masks[i] = 0xff
	}
	return masks
}()

func (d *decoder) copyText(b []byte) string {
	if d.Batch && len(b) <= maxSlabText {
		return unsafe.String(&d.copyToSlab(b)[0], len(b))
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
	case d.Batch && len(b) <= maxSlabText:
		*to = d.copyToSlab(b)
	default:
		*to = bytes.Clone(b)
	}
}

func (d *decoder) copyToSlab(b []byte) []byte {
	to := d.carveText(len(b))
	copy(to, b)
	return slices.Clip(to)
}
