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

// newValue returns room for a value that a pointer or a oneof holds.
func (d *decoder) newValue(k kind) unsafe.Pointer {
	switch k {
	case kindString:
		return allocate[string](d, &strings16)
	case kindBytes, kindList:
		return allocate[[]byte](d, &slices24)
	case kindMessage, kindGroup:
		return allocate[unsafe.Pointer](d, &pointers)
	case kindBool:
		return allocate[uint8](d, &numbers1)
	case kindInt32, kindUint32, kindSint32, kindFixed32:
		return allocate[uint32](d, &numbers4)
	default:
		return allocate[uint64](d, &numbers8)
	}
}

func allocate[T any](d *decoder, c *class) unsafe.Pointer {
	if d.Batch {
		return d.carve(c, 1)
	}
	return unsafe.Pointer(new(T))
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
