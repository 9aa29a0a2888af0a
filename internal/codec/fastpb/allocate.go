//go:build !purego

package fastpb

import (
	"reflect"
	"sync/atomic"
	"unsafe"
)

// A class is a type of value that the decoder allocates.
type class struct {
	typ   reflect.Type
	slice reflect.Type
	size  int
	id    int // its index among a workspace's slabs
}

var classCount atomic.Int64

func newClass(typ reflect.Type) class {
	return class{typ: typ, slice: reflect.SliceOf(typ), size: int(typ.Size()), id: int(classCount.Add(1)) - 1}
}

// The collector needs to know only a value's size and where its pointers are, so
// these classes serve for everything but messages.
var (
	numbers1  = newClass(reflect.TypeFor[uint8]())
	numbers4  = newClass(reflect.TypeFor[uint32]())
	numbers8  = newClass(reflect.TypeFor[uint64]())
	pointers  = newClass(reflect.TypeFor[unsafe.Pointer]())
	strings16 = newClass(reflect.TypeFor[string]())
	slices24  = newClass(reflect.TypeFor[[]byte]())
)

func (d *decoder) newMessage(t *table) unsafe.Pointer {
	if d.Batch {
		return d.carve(&t.class, 1)
	}
	return reflect.New(t.class.typ).UnsafePointer()
}

// boxOf returns the class of a value that a pointer or a oneof holds.
func boxOf(k kind) *class {
	switch k {
	case kindString:
		return &strings16
	case kindBytes, kindList:
		return &slices24
	case kindMessage, kindGroup:
		return &pointers
	case kindBool:
		return &numbers1
	case kindInt32, kindUint32, kindSint32, kindFixed32:
		return &numbers4
	default:
		return &numbers8
	}
}

// newValue returns room for a field's value in its box.
func (d *decoder) newValue(f *field) unsafe.Pointer {
	if d.Batch {
		return d.carve(f.box, 1)
	}
	switch f.box {
	case &strings16:
		return unsafe.Pointer(new(string))
	case &slices24:
		return unsafe.Pointer(new([]byte))
	case &pointers:
		return unsafe.Pointer(new(unsafe.Pointer))
	case &numbers1:
		return unsafe.Pointer(new(uint8))
	case &numbers4:
		return unsafe.Pointer(new(uint32))
	default:
		return unsafe.Pointer(new(uint64))
	}
}

// maxRecycled bounds the lists and bytes of one struct whose memory is used again.
const maxRecycled = 16

func (f *field) isRecyclable() bool {
	isList := f.kind == kindList || f.kind == kindPacked
	return f.place == 0 && (isList || f.kind == kindBytes && f.implicit)
}

// recycle empties the struct at p, but keeps the memory of its lists and bytes.
func (t *table) recycle(p unsafe.Pointer) {
	var kept [maxRecycled]cell
	offsets := t.recyclable[:min(len(t.recyclable), maxRecycled)]
	for i, offset := range offsets {
		kept[i] = *(*cell)(unsafe.Add(p, offset))
		kept[i].first = 0
	}
	reflect.NewAt(t.class.typ, p).Elem().SetZero()
	for i, offset := range offsets {
		*(*cell)(unsafe.Add(p, offset)) = kept[i]
	}
}
