//go:build !purego

package fastpb

import (
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

type decoder struct {
	Options
	input []byte
	// space has the slabs or the strings seen so far. Small inputs have none.
	space *workspace
	slabs []slab // the workspace's, once one has been filled
	rest  int    // how much of the input lay ahead when the last message began
	// depthLeft is package proto's limit on depth for the message being decoded.
	depthLeft int

	err    error
	shared bool
	// missing says that some message lacked a required field, and doubtful that one
	// may have, in a place where package proto might not mind.
	missing, doubtful bool
}

// Unmarshal is proto.Unmarshal. It reports whether the message points into data,
// which it may also do after an error.
func (o Options) Unmarshal(data []byte, m proto.Message) (shared bool, err error) {
	t, p := tableOf(m)
	if t == nil {
		return false, proto.Unmarshal(data, m)
	}
	if o.Recycled {
		t.recycle(p)
	} else {
		proto.Reset(m)
	}
	d := decoder{Options: o, input: slices.Clip(data), depthLeft: protowire.DefaultRecursionLimit}
	if len(data) >= minWorkspaceInput {
		d.space = newWorkspace(len(data))
	} else {
		d.Batch = false
	}
	d.message(t, p, d.input, 0)
	if d.space != nil {
		d.space.free()
	}
	if d.err != nil || !d.missing && !d.doubtful {
		return d.shared, d.err
	}
	err = proto.CheckInitialized(m)
	if err != nil && !d.missing {
		return false, proto.Unmarshal(data, m)
	}
	return d.shared, err
}

// message merges b into the struct at p, and returns how much of b it used. That is
// all of it, unless the message is the group with the given number.
func (d *decoder) message(t *table, p unsafe.Pointer, b []byte, group protowire.Number) int {
	d.rest = cap(b)
	var required uint64
	i := 0
	for i < len(b) {
		start := i
		tag := uint64(b[i])
		i++
		if tag >= 0x80 {
			tag, i = readVarint(b, start)
		}
		f := t.find(tag)
		if f == nil {
			if group != 0 && tag == protowire.EncodeTag(group, protowire.EndGroupType) {
				d.missing = d.missing || required != t.requiredMask
				return i
			}
			i = d.undeclared(t, p, b, start)
			if i == stop {
				return stop
			}
			continue
		}

		// Most fields go on with a short varint, which is a value or a length.
		var v uint64
		switch {
		case f.wire == protowire.BytesType && i < len(b) && b[i] < 0x80 && int(b[i]) < len(b)-i:
			v = uint64(b[i])
			i += 1 + int(v)
		case f.wire == protowire.VarintType && i+1 < len(b) && b[i]&b[i+1] < 0x80:
			v, i = shortVarint(b, i)
		case f.wire != protowire.StartGroupType:
			v, i = readValue(f.wire, b, i)
			if i == stop {
				return d.delegate(t, p, b, start)
			}
		}

		at := unsafe.Add(p, f.offset)
		if f.place != 0 {
			required |= f.required
			at = d.place(f, p)
		}
		understood := true
		switch f.kind {
		case kindBool:
			*(*bool)(at) = v != 0
		case kindInt32, kindUint32, kindFixed32:
			*(*uint32)(at) = uint32(v)
		case kindSint32:
			*(*int32)(at) = int32(protowire.DecodeZigZag(uint64(uint32(v))))
		case kindVarint64, kindFixed64:
			*(*uint64)(at) = v
		case kindSint64:
			*(*int64)(at) = protowire.DecodeZigZag(v)
		case kindString:
			*(*string)(at), understood = d.text(f, b[i-int(v):i])
		case kindBytes:
			d.bytes(f, (*[]byte)(at), b[i-int(v):i])
		case kindMessage:
			understood = d.canEnter(f.child)
			if understood {
				d.child(f, (*unsafe.Pointer)(at), b[i-int(v):i], 0)
			}
		case kindGroup:
			understood = d.canEnter(f.child)
			if understood {
				i += d.child(f, (*unsafe.Pointer)(at), b[i:], f.number)
			}
		case kindList:
			if slot := f.emptySlot(at); slot != nil && d.canEnter(f.child) {
				(*cell)(at).first++ // This is the list's length.
				d.child(f, slot, b[i-int(v):i], 0)
			} else {
				i, understood = d.element(f, at, v, b, i)
			}
		case kindPacked:
			d.packed(t, f, at, b[i-int(v):i])
		case kindMap:
			understood = d.entry(f, at, b[i-int(v):i])
		}
		if !understood {
			i = d.delegate(t, p, b, start)
		}
		if d.err != nil {
			return stop
		}
	}
	if group != 0 {
		return d.malformed(t)
	}
	d.missing = d.missing || required != t.requiredMask
	return i
}

// minDepthLeft leaves the last few levels to package proto, so that the limit is
// its own.
const minDepthLeft = 4

func (d *decoder) canEnter(t *table) bool { return !t.stock && d.depthLeft > minDepthLeft }

// child merges b into the message that slot points to, which it makes if need be.
func (d *decoder) child(f *field, slot *unsafe.Pointer, b []byte, group protowire.Number) int {
	p := *slot
	if p == nil {
		if d.hasRoom(&f.child.class, 1) {
			p = d.take(&f.child.class, 1)
		} else {
			p = d.newMessage(f.child)
		}
		*slot = p
	}
	if f.child.mayBePartial && f.place == placeOneof {
		return d.lenientChild(f.child, p, b, group)
	}
	d.depthLeft--
	used := d.message(f.child, p, b, group)
	d.depthLeft++
	return used
}

// lenientChild decodes a message in a oneof or a map, where package proto overlooks
// some missing fields.
func (d *decoder) lenientChild(t *table, p unsafe.Pointer, b []byte, group protowire.Number) int {
	missingOutside := d.missing
	d.depthLeft--
	used := d.message(t, p, b, group)
	d.depthLeft++
	d.doubtful = d.doubtful || d.missing
	d.missing = missingOutside
	return used
}

// place marks a field of the struct at p as set, and returns its value's address.
func (d *decoder) place(f *field, p unsafe.Pointer) unsafe.Pointer {
	at := unsafe.Add(p, f.offset)
	if f.place == placeOneof {
		// A wrapper has the layout of its one member.
		held := (*words)(at)
		if held.typ != f.itab {
			*held = words{typ: f.itab, data: d.newValue(f.kind)}
		}
		return held.data
	}
	if f.place&placeBit != 0 {
		*(*uint64)(unsafe.Add(p, f.probe)) |= f.mask
	}
	if f.place&placePointer == 0 {
		return at
	}
	slot := (*unsafe.Pointer)(at)
	if *slot == nil {
		*slot = d.newValue(f.kind)
	}
	return *slot
}
