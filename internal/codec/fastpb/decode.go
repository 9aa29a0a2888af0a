//go:build !purego

package fastpb

import (
	"encoding/binary"
	"math/bits"
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

type decoder struct {
	Options
	input []byte
	// tail is the input's last word, which starts at lastWord, or all of a shorter one.
	tail     uint64
	lastWord int
	space    *workspace // nil without Batch
	slabs    []slab     // the workspace's, once one has been filled
	rest     int        // how much of the input lay ahead when the last message began
	// depthLeft is package proto's limit on depth for the message being decoded.
	depthLeft int

	// seen has the bits of the required fields that the current message has had.
	seen uint64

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
	d := decoder{Options: o, depthLeft: protowire.DefaultRecursionLimit}
	d.setInput(data)
	d.Batch = o.Batch && len(data) >= minBatchInput
	if d.Batch {
		d.space = newWorkspace()
	}
	used := d.checked(t, p, 0, len(data))
	d.whole(t, used, len(data))
	if d.Batch {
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

// fields merges input[i:end] into the struct at p. It returns end, or the index of a
// tag that ends a group, or stop.
//
// It reads a tag, and the varint that follows most tags, from one word of the input.
func (d *decoder) fields(t *table, p unsafe.Pointer, i, end int) int {
	d.rest = len(d.input) - i
	for uint(i) < uint(end) { // That does not hold of stop.
		start := i
		word := d.word(i)
		tag := word & 0xff
		word >>= 8
		i++
		if tag >= 0x80 {
			tag, i = readVarint(d.input[:end], start)
			word = d.word(i)
		}
		f := t.find(tag)
		if f == nil {
			if tag&7 == uint64(protowire.EndGroupType) {
				return start
			}
			i = d.undeclared(t, p, d.input[:end], start)
			continue
		}

		// v is a number, or the length of the bytes that end at i.
		var v uint64
		switch ends := ^word & (highBits >> 8); {
		case f.wire == protowire.BytesType && word&0x80 == 0:
			v = word & 0x7f
			i += 1 + int(v)
		case f.wire == protowire.VarintType && ends != 0:
			v = unsevens(word & (ends ^ (ends - 1)))
			i += bits.TrailingZeros64(ends)>>3 + 1
		case f.wire != protowire.StartGroupType:
			v, i = readValue(f.wire, d.input[:end], i)
		}
		if malformed := i == stop || i > end; malformed {
			i = d.delegate(t, p, d.input[:end], start)
			continue
		}

		at := unsafe.Add(p, f.offset)
		if f.place != 0 {
			at = d.place(f, p)
		}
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
			var valid bool
			*(*string)(at), valid = d.text(f, d.input[i-int(v):i])
			if !valid {
				i = unusual
			}
		case kindBytes:
			d.bytes(f, (*[]byte)(at), d.input[i-int(v):i])
		case kindMessage:
			i = d.child(f, (*unsafe.Pointer)(at), i-int(v), i)
		case kindGroup:
			i = d.child(f, (*unsafe.Pointer)(at), i, end)
		case kindList:
			if slot := f.emptySlot(at); slot != nil && d.canEnter(f.child) {
				(*cell)(at).first++ // This is the list's length.
				i = d.child(f, slot, i-int(v), i)
			} else {
				i = d.element(f, at, v, i, end)
			}
		case kindPacked:
			if !d.packed(f, at, d.input[i-int(v):i]) {
				return d.malformed(t)
			}
		case kindMap:
			i = d.entry(f, at, i-int(v), i)
		}
		if i == unusual {
			i = d.delegate(t, p, d.input[:end], start)
		}
	}
	return i
}

func (d *decoder) setInput(data []byte) {
	d.input = slices.Clip(data)
	d.lastWord = max(len(data)-wordSize, 0)
	var tail [wordSize]byte
	copy(tail[:], data[d.lastWord:])
	d.tail = binary.LittleEndian.Uint64(tail[:])
}

// word returns the eight bytes at input[i], with zeros for those beyond its end.
func (d *decoder) word(i int) uint64 {
	if uint(i) < uint(d.lastWord) {
		return load64(unsafe.Add(unsafe.Pointer(unsafe.SliceData(d.input)), i))
	}
	return d.tail >> (8 * uint(i-d.lastWord))
}

// place marks a field of the struct at p as set, and returns its value's address.
func (d *decoder) place(f *field, p unsafe.Pointer) unsafe.Pointer {
	at := unsafe.Add(p, f.offset)
	if f.place == placeOneof {
		// A wrapper has the layout of its one member.
		held := (*words)(at)
		if held.typ != f.itab {
			held.typ = f.itab
			if d.hasRoom(f.box, 1) {
				held.data = d.take(f.box, 1)
			} else {
				held.data = d.newValue(f)
			}
		}
		return held.data
	}
	d.seen |= f.required
	if f.place&placeBit != 0 {
		*(*uint64)(unsafe.Add(p, f.probe)) |= f.mask
	}
	if f.place&placePointer == 0 {
		return at
	}
	slot := (*unsafe.Pointer)(at)
	if *slot == nil {
		*slot = d.newValue(f)
	}
	return *slot
}
