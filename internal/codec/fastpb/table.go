//go:build !purego

package fastpb

import (
	"reflect"
	"sync"
	"sync/atomic"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
)

// A kind is how one value is stored and encoded.
type kind uint8

const (
	kindBool  kind = iota
	kindInt32      // also enums
	kindUint32
	kindSint32
	kindVarint64
	kindSint64
	kindFixed32 // also float
	kindFixed64 // also double
	kindString
	kindBytes
	kindMessage
	kindGroup

	// These stand for a whole field, whose elements have a kind of their own.
	kindList   // one record for each element
	kindPacked // one record for all
	kindMap
	kindUnknown // the bytes of the fields that the type does not declare
)

// A place says what lies between a field's offset and its value.
type place uint8

const (
	placePointer  place = 1 << iota // The struct holds a pointer to the value.
	placeOneof                      // It holds an interface, whose wrapper holds the value.
	placeBit                        // The opaque API keeps a bit that says the value is set.
	placeRequired                   // The decoder notes that it has seen the field.
)

// A field is one member of a struct, or one case of a oneof.
type field struct {
	// The field is set if the word at the offset probe has a bit of mask. That is a
	// number's own bits, a length, a pointer or a presence bit.
	mask   uint64
	probe  uint32
	offset uint32

	tag     uint64 // the encoded tag, in the word's last tagSize bytes
	tagSize uint8
	kind    kind
	element kind // the kind of a list's elements; otherwise the same as kind
	place   place
	wire    protowire.Type
	utf8    bool // A string must be valid UTF-8.
	// implicit says that the empty value means unset, so empty bytes are nil.
	implicit bool

	child    *table // the type of a message, of a list's messages or of a map's entries
	box      *class // what a pointer or a oneof holds
	number   protowire.Number
	required uint64  // the field's bit among its type's required fields
	itab     uintptr // the first word of a oneof that holds this case
	cases    []field // in the encoder's field for a whole oneof
	mapping  *mapping
}

// A table describes a message type. It does not change once it is published.
type table struct {
	// backwards has the fields in the reverse of package proto's order.
	backwards []field
	// dense and sparse have the fields by their tags, wire type included.
	dense  []*field
	sparse map[uint64]*field

	// stock says that package proto does all the work for this type.
	stock bool
	// plain says that it is not stock, and has no required fields or extensions.
	plain bool
	// mayBePartial says that a required field may be missing at some depth.
	mayBePartial bool

	required     []field
	requiredMask uint64 // the bits of all of them
	unknown      uint32 // the offset of the unknown fields
	extensions   uint32 // the offset of the extensions' map, or 0
	recyclable   []uint32

	class   class         // the struct
	none    proto.Message // a nil pointer to the struct, unless it is of the old API
	pointer uintptr       // the type word of a pointer to the struct
}

// denseTags bounds the tags that are found without hashing.
const denseTags = 160 << 3

func (t *table) find(tag uint64) *field {
	if tag < uint64(len(t.dense)) {
		return t.dense[tag]
	}
	return t.sparse[tag]
}

// message returns the struct at p as package proto takes it.
func (t *table) message(p unsafe.Pointer) proto.Message {
	if m := t.none; m != nil {
		(*words)(unsafe.Pointer(&m)).data = p
		return m
	}
	old, ok := reflect.NewAt(t.class.typ, p).Interface().(protoadapt.MessageV1)
	if !ok {
		panic("fastpb: a table was built for " + t.class.typ.String() + ", which is not a message")
	}
	return protoadapt.MessageV2Of(old)
}

// words is the layout of an interface. The collector does not follow its first word.
type words struct {
	typ  uintptr
	data unsafe.Pointer
}

func wordsOf(value any) words { return *(*words)(unsafe.Pointer(&value)) }

var (
	tables sync.Map // reflect.Type to *table
	// recent spares most calls the lookup in tables. A slot keeps its first table.
	recent [1 << 10]atomic.Pointer[table]
)

// tableOf returns a message's table and its struct, or nil if package proto must
// do the work.
func tableOf(m proto.Message) (*table, unsafe.Pointer) {
	w := wordsOf(m)
	if w.data == nil {
		return nil, nil
	}
	slot := &recent[w.typ>>5%uintptr(len(recent))]
	t := slot.Load()
	if t == nil {
		t = tableFor(reflect.TypeOf(m))
		slot.Store(t)
	} else if t.pointer != w.typ {
		t = tableFor(reflect.TypeOf(m))
	}
	if t.stock {
		return nil, nil
	}
	return t, w.data
}

// Understands reports whether this package does the work for a message's type.
func Understands(m proto.Message) bool {
	return !tableFor(reflect.TypeOf(m)).stock
}
