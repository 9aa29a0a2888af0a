//go:build !purego

package fastpb

import (
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// A half is the key or the value of a map's entry, as it was read.
type half struct {
	seen       bool
	number     uint64
	start, end int // of its bytes, in the input
}

// entry adds the entry in input[i:end] to the map at at, and returns end.
func (d *decoder) entry(f *field, at unsafe.Pointer, i, end int) int {
	m := f.mapping
	var key, value half
	if !m.split(d.input[:end], i, &key, &value) || d.depthLeft <= minDepthLeft {
		return unusual
	}
	var entry pair
	if !d.half(m.key, &key, &entry.key) || !d.half(m.value, &value, &entry.value) {
		return unusual
	}
	if t := m.value.child; t != nil {
		if t.stock {
			return unusual
		}
		entry.value.pointer = d.newMessage(t)
		d.depthLeft -= 2 // Package proto counts the entry as a level.
		used := d.lenient(t, entry.value.pointer, value.start, value.end)
		d.depthLeft += 2
		if d.whole(t, used, value.end) == stop {
			return stop
		}
	}
	if *(*unsafe.Pointer)(at) == nil {
		m.create(at)
	}
	m.put(m, at, entry)
	return end
}

// split reports whether b[i:] is a key and a value, each at most once, and nothing else.
func (m *mapping) split(b []byte, i int, key, value *half) bool {
	for i < len(b) {
		f, h := m.key, key
		if b[i]>>3 == 2 {
			f, h = m.value, value
		}
		if h.seen || uint64(b[i]) != f.tag>>56 {
			return false
		}
		h.seen = true
		if f.wire == protowire.BytesType && i+1 < len(b) && b[i+1] < 0x80 {
			h.number = uint64(b[i+1])
			i += 2 + int(h.number)
		} else {
			h.number, i = readValue(f.wire, b, i+1)
		}
		if i == stop || i > len(b) {
			return false
		}
		h.start = i - int(h.number)
		h.end = i
	}
	return true
}

// half decodes a key, or a value that is not a message, and reports whether it is valid.
func (d *decoder) half(f *field, h *half, into *cell) bool {
	valid := true
	switch {
	case !h.seen || f.kind == kindMessage:
	case f.kind == kindString:
		*(*string)(unsafe.Pointer(into)), valid = d.text(f, d.input[h.start:h.end])
	case f.kind == kindBytes:
		d.bytes(f, (*[]byte)(unsafe.Pointer(into)), d.input[h.start:h.end])
	default:
		storeNumber(f.kind, unsafe.Pointer(&into.first), 0, h.number)
	}
	return valid
}
