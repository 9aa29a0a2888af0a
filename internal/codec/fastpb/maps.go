//go:build !purego

package fastpb

import (
	"math"
	"reflect"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A cell holds any key or value of a map. Strings, bytes and messages start at its
// pointer, and numbers at its first word.
type cell struct {
	pointer       unsafe.Pointer
	first, second uint64
}

// A pair is a map's entry, as a struct that a table can describe.
type pair struct {
	key, value cell
	set        uint64 // It is 1, since both are always written.
}

// A mapping handles a map as one of a few types that have the same layout, such as
// map[uint32]unsafe.Pointer for map[int32]*Order. That avoids reflection.
type mapping struct {
	key, value *field
	signed     bool // The keys sort as signed numbers.

	// create reserves no room, since the entries ahead may all have one key.
	create  func(at unsafe.Pointer)
	put     func(m *mapping, at unsafe.Pointer, entry pair)
	collect func(m *mapping, at unsafe.Pointer, into []pair) []pair
}

func (b *builder) mapField(fd protoreflect.FieldDescriptor, typ reflect.Type) (field, bool) {
	if typ.Kind() != reflect.Map {
		return field{}, false
	}
	key, keyFits := b.value(fd.MapKey(), typ.Key())
	value, valueFits := b.value(fd.MapValue(), typ.Elem())
	zeroByDefault := fd.MapValue().Enum() == nil || fd.MapValue().Default().Enum() == 0
	if !keyFits || !valueFits || !zeroByDefault || value.kind == kindGroup {
		return field{}, false
	}
	key.placeInPair(unsafe.Offsetof(pair{}.key))
	value.placeInPair(unsafe.Offsetof(pair{}.value))
	entry := &table{backwards: []field{value, key}, plain: true}

	m := mappingFor(key.kind, value.kind)
	m.value = &entry.backwards[0]
	m.key = &entry.backwards[1]
	m.signed = typ.Key().Kind() == reflect.Int32 || typ.Key().Kind() == reflect.Int64
	if typ.Elem().Kind() == reflect.Float32 {
		m.widenFloats()
	}

	f := field{kind: kindMap, element: kindMap, number: fd.Number(), child: entry, mapping: m}
	f.setWire(protowire.BytesType)
	return f, m.agreesWithReflect(typ)
}

// widenFloats takes each value through a float64, as package proto does in a map.
// That turns a signalling NaN into a quiet one.
func (m *mapping) widenFloats() {
	widen := func(value *cell) {
		wide := protoreflect.ValueOfFloat32(math.Float32frombits(uint32(value.first)))
		value.first = uint64(math.Float32bits(float32(wide.Float())))
	}
	put, collect := m.put, m.collect
	m.put = func(m *mapping, at unsafe.Pointer, entry pair) {
		widen(&entry.value)
		put(m, at, entry)
	}
	m.collect = func(m *mapping, at unsafe.Pointer, into []pair) []pair {
		outer := len(into)
		into = collect(m, at, into)
		for i := outer; i < len(into); i++ {
			widen(&into[i].value)
		}
		return into
	}
}

func (f *field) placeInPair(offset uintptr) {
	if f.kind.isNumber() {
		offset += unsafe.Offsetof(cell{}.first)
	}
	f.offset = uint32(offset)
	f.probeBits(uint32(unsafe.Offsetof(pair{}.set)), math.MaxUint64)
}

// agreesWithReflect checks that the runtime does treat the two map types alike. It
// adds enough keys for the map to be hashed and to grow.
func (m *mapping) agreesWithReflect(typ reflect.Type) bool {
	holder := reflect.New(typ)
	m.create(holder.UnsafePointer())
	keys := make([]pair, 20)
	if m.key.kind == kindBool {
		keys = keys[:2]
	}
	for i := range keys {
		at := unsafe.Add(unsafe.Pointer(&keys[i]), m.key.offset)
		if m.key.kind == kindString {
			*(*string)(at) = string(rune('a' + i))
		} else {
			*(*uint8)(at) = uint8(i)
		}
		m.put(m, holder.UnsafePointer(), keys[i])
	}
	for i := range keys {
		key := reflect.NewAt(typ.Key(), unsafe.Add(unsafe.Pointer(&keys[i]), m.key.offset))
		value := holder.Elem().MapIndex(key.Elem())
		if !value.IsValid() || !value.IsZero() {
			return false
		}
	}
	return holder.Elem().Len() == len(keys)
}

func mappingFor(key, value kind) *mapping {
	switch {
	case key == kindString:
		return mappingFrom[string](value)
	case key.size() == 1:
		return mappingFrom[bool](value)
	case key.size() == 4:
		return mappingFrom[uint32](value)
	default:
		return mappingFrom[uint64](value)
	}
}

func mappingFrom[K comparable](value kind) *mapping {
	switch {
	case value == kindString:
		return newMapping[K, string]()
	case value == kindBytes:
		return newMapping[K, []byte]()
	case value == kindMessage:
		return newMapping[K, unsafe.Pointer]()
	case value.size() == 1:
		return newMapping[K, bool]()
	case value.size() == 4:
		return newMapping[K, uint32]()
	default:
		return newMapping[K, uint64]()
	}
}

func newMapping[K comparable, V any]() *mapping {
	return &mapping{
		create: func(at unsafe.Pointer) { *(*map[K]V)(at) = map[K]V{} },
		put: func(m *mapping, at unsafe.Pointer, entry pair) {
			p := unsafe.Pointer(&entry)
			key := *(*K)(unsafe.Add(p, m.key.offset))
			(*(*map[K]V)(at))[key] = *(*V)(unsafe.Add(p, m.value.offset))
		},
		collect: func(m *mapping, at unsafe.Pointer, into []pair) []pair {
			for key, value := range *(*map[K]V)(at) {
				into = append(into, pair{set: 1})
				p := unsafe.Pointer(&into[len(into)-1])
				*(*K)(unsafe.Add(p, m.key.offset)) = key
				*(*V)(unsafe.Add(p, m.value.offset)) = value
			}
			return into
		},
	}
}
