//go:build !purego

package fastpb

import (
	"sync"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/runtime/protoimpl"

	"github.com/godwit/godwit/internal/buffer"
)

// Marshal is proto.Marshal into a buffer with buffer.Headroom.
func Marshal(m proto.Message) (*buffer.Buf, error) { return marshal(m, false, false) }

// MarshalWithGap is Marshal, except that it may leave a large field as the buffer's gap.
func MarshalWithGap(m proto.Message) (*buffer.Buf, error) { return marshal(m, false, true) }

// MarshalSorted is Marshal with the entries of maps in the order of their keys.
func MarshalSorted(m proto.Message) (*buffer.Buf, error) { return marshal(m, true, false) }

type encoder struct {
	writer
	sorted bool
	// depthLeft counts the levels that may still be entered.
	depthLeft int
	// failed says that package proto must encode the message, or say what is wrong.
	failed bool
	pairs  []pair // the entries of the maps that are being written
}

var encoders = sync.Pool{New: func() any {
	e := new(encoder)
	e.scratch = make([]byte, scratchSize)
	e.use(e.scratch)
	return e
}}

func marshal(m proto.Message, sorted, mayGap bool) (*buffer.Buf, error) {
	t, p := tableOf(m)
	if t == nil {
		return marshalStock(m, sorted)
	}
	e, _ := encoders.Get().(*encoder)
	e.sorted = sorted
	e.mayGap = mayGap
	e.unsized = m
	e.depthLeft = protowire.DefaultRecursionLimit
	e.failed = false
	out := e.take(e.message(t, p, 0))
	e.unsized = nil
	failed := e.failed
	if cap(e.pairs) > maxPooledPairs {
		e.pairs = nil
	}
	encoders.Put(e)
	if failed {
		out.Free()
		return marshalStock(m, sorted)
	}
	return out, nil
}

// fail gives up. The levels that were entered finish, but enter no others.
func (e *encoder) fail() {
	e.failed = true
	e.depthLeft = -protowire.DefaultRecursionLimit
}

// message writes the fields of the struct at p.
func (e *encoder) message(t *table, p unsafe.Pointer, n int) int {
	if !t.plain || p == nil || e.depthLeft <= 0 {
		if !e.canWrite(t, p) {
			return e.stockMessage(t, p, n)
		}
	}
	e.depthLeft--
	fields := t.backwards
	for i := range fields {
		f := &fields[i]
		if wordAt(p, f.probe)&f.mask == 0 {
			continue
		}
		at := unsafe.Add(p, f.offset)
		if f.place&(placePointer|placeOneof) != 0 {
			f, at = f.follow(at)
			if at == nil {
				e.fail()
				continue
			}
		}

		// The cases that leave the switch have a varint to follow their tag.
		var v uint64
		switch f.kind {
		case kindBool:
			v = uint64(*(*uint8)(at))
		case kindInt32:
			v = uint64(*(*int32)(at))
		case kindUint32:
			v = uint64(*(*uint32)(at))
		case kindSint32:
			v = protowire.EncodeZigZag(int64(*(*int32)(at)))
		case kindVarint64:
			v = *(*uint64)(at)
		case kindSint64:
			v = protowire.EncodeZigZag(*(*int64)(at))
		case kindMessage:
			before := n
			n = e.message(f.child, *(*unsafe.Pointer)(at), n)
			v = uint64(n - before)
		case kindFixed32:
			n = e.fixed(f, uint64(*(*uint32)(at))<<32, 4, n)
			continue
		case kindFixed64:
			n = e.fixed(f, *(*uint64)(at), 8, n)
			continue
		case kindString, kindBytes: // A slice starts as a string does.
			n = e.text(f, *(*string)(at), n)
			continue
		case kindGroup:
			n = e.group(f, *(*unsafe.Pointer)(at), n)
			continue
		case kindList:
			n = e.list(f, at, n)
			continue
		case kindPacked:
			n = e.packed(f, at, n)
			continue
		case kindMap:
			n = e.entries(f, at, n)
			continue
		case kindUnknown:
			n = e.run(*(*string)(at), n)
			continue
		}
		if v < shortLimit && n <= e.limit {
			word, size := spreadShort(v)
			e.store(n, word|f.tag>>(8*size&63))
			n += int(f.tagSize) + size
		} else {
			n = e.head(f, v, n)
		}
	}
	e.depthLeft++
	return n
}

// follow returns the field and the address of a value that is not in the struct
// itself. The address is nil if there is no such value.
func (f *field) follow(at unsafe.Pointer) (*field, unsafe.Pointer) {
	if f.place != placeOneof {
		return f, *(*unsafe.Pointer)(at)
	}
	held := *(*words)(at)
	for i := range f.cases {
		if f.cases[i].itab == held.typ {
			return &f.cases[i], held.data
		}
	}
	return f, nil
}

// canWrite reports whether the table alone is enough for the struct at p.
func (e *encoder) canWrite(t *table, p unsafe.Pointer) bool {
	if t.stock || p == nil || e.depthLeft <= 0 {
		return false
	}
	for i := range t.required {
		if wordAt(p, t.required[i].probe)&t.required[i].mask == 0 {
			return false
		}
	}
	return t.extensions == 0 || len(*(*protoimpl.ExtensionFields)(unsafe.Add(p, t.extensions))) == 0
}

func (e *encoder) group(f *field, p unsafe.Pointer, n int) int {
	n = e.varint(protowire.EncodeTag(f.number, protowire.EndGroupType), n)
	n = e.message(f.child, p, n)
	return e.fixed(f, 0, 0, n)
}
