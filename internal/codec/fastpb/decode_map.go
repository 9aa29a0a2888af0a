//go:build !purego

package fastpb

import (
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// A half is the key or the value of a map's entry, as it was read.
type half struct {
	seen   bool
	number uint64
	data   []byte
}

// entry adds the entry in b to the map at at, and reports whether it understood it.
func (d *decoder) entry(f *field, at unsafe.Pointer, b []byte) bool {
	m := f.mapping
	var key, value half
	if !m.split(b, &key, &value) || d.depthLeft <= minDepthLeft {
		return false
	}
	var entry pair
	if !d.half(m.key, &key, &entry.key) || !d.half(m.value, &value, &entry.value) {
		return false
	}
	if t := m.value.child; t != nil {
		if t.stock {
			return false
		}
		entry.value.pointer = d.newMessage(t)
		d.depthLeft-- // Package proto counts the entry as a level.
		d.lenientChild(t, entry.value.pointer, value.data, 0)
		d.depthLeft++
	}
	if *(*unsafe.Pointer)(at) == nil {
		m.create(at)
	}
	m.put(m, at, entry)
	return true
}

// split reports whether b is a key and a value, each at most once, and nothing else.
func (m *mapping) split(b []byte, key, value *half) bool {
	for i := 0; i < len(b); {
		f, h := m.key, key
		if b[i]>>3 == 2 {
			f, h = m.value, value
		}
		if h.seen || uint64(b[i]) != f.tag>>56 {
			return false
		}
		h.seen = true
		h.number, i = readValue(f.wire, b, i+1)
		if i == stop {
			return false
		}
		if f.wire == protowire.BytesType {
			h.data = b[i-int(h.number) : i]
		}
	}
	return true
}

// half decodes a key, or a value that is not a message, and reports whether it is valid.
func (d *decoder) half(f *field, h *half, into *cell) bool {
	valid := true
	switch {
	case !h.seen || f.kind == kindMessage:
	case f.kind == kindString:
		*(*string)(unsafe.Pointer(into)), valid = d.text(f, h.data)
	case f.kind == kindBytes:
		d.bytes(f, (*[]byte)(unsafe.Pointer(into)), h.data)
	default:
		storeNumber(f.kind, unsafe.Pointer(&into.first), 0, h.number)
	}
	return valid
}
