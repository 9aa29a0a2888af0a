//go:build !purego

package fastpb

import (
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// minDepthLeft leaves the last few levels to package proto, so that the limit is
// its own.
const minDepthLeft = 4

func (d *decoder) canEnter(t *table) bool { return !t.stock && d.depthLeft > minDepthLeft }

// child merges input[i:end], or the group that it begins with, into the message that
// slot points to, which it makes if need be. It returns the index after that.
func (d *decoder) child(f *field, slot *unsafe.Pointer, i, end int) int {
	t := f.child
	if !d.canEnter(t) {
		return unusual
	}
	p := *slot
	if p == nil {
		if d.hasRoom(&t.class, 1) {
			p = d.take(&t.class, 1)
		} else {
			p = d.newMessage(t)
		}
		*slot = p
	}
	d.depthLeft--
	switch {
	case t.mayBePartial && f.place == placeOneof:
		i = d.lenient(t, p, i, end)
	case t.requiredMask != 0:
		i = d.checked(t, p, i, end)
	case i < end:
		i = d.fields(t, p, i, end)
	}
	d.depthLeft++
	if f.element == kindGroup {
		return d.endGroup(f, i, end)
	}
	return d.whole(t, i, end)
}

// endGroup returns the index after the tag at i, which must end the group f.
func (d *decoder) endGroup(f *field, i, end int) int {
	if i == stop {
		return stop
	}
	tag, next := readVarint(d.input[:end], i)
	if tag != protowire.EncodeTag(f.number, protowire.EndGroupType) {
		return d.malformed(f.child)
	}
	return next
}

// checked is fields for a type that may have required fields.
func (d *decoder) checked(t *table, p unsafe.Pointer, i, end int) int {
	seenOutside := d.seen
	d.seen = 0
	i = d.fields(t, p, i, end)
	d.missing = d.missing || d.seen != t.requiredMask
	d.seen = seenOutside
	return i
}

// lenient is checked for a message in a oneof or a map, where package proto overlooks
// some missing fields.
func (d *decoder) lenient(t *table, p unsafe.Pointer, i, end int) int {
	missingOutside := d.missing
	i = d.checked(t, p, i, end)
	d.doubtful = d.doubtful || d.missing
	d.missing = missingOutside
	return i
}

// whole returns i, where a message's fields ended, if that is its end or stop.
func (d *decoder) whole(t *table, i, end int) int {
	if i == end || i == stop {
		return i
	}
	return d.malformed(t)
}
