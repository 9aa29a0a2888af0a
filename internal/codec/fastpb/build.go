//go:build !purego

package fastpb

import (
	"cmp"
	"encoding/binary"
	"math"
	"reflect"
	"slices"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// building lets one goroutine at a time make tables.
var building sync.Mutex

// A builder makes the tables of a type and of all that it contains. None is
// published until all are whole, since types may contain each other.
type builder struct{ made map[reflect.Type]*table }

func tableFor(pointer reflect.Type) *table {
	if t := publishedTable(pointer); t != nil {
		return t
	}
	building.Lock()
	defer building.Unlock()
	b := builder{made: map[reflect.Type]*table{}}
	t := b.table(pointer)
	b.spreadPartial()
	for typ, made := range b.made {
		tables.Store(typ, made)
	}
	return t
}

func publishedTable(pointer reflect.Type) *table {
	found, _ := tables.Load(pointer)
	t, _ := found.(*table)
	return t
}

func (b *builder) table(pointer reflect.Type) *table {
	if t := cmp.Or(publishedTable(pointer), b.made[pointer]); t != nil {
		return t
	}
	t := &table{pointer: wordsOf(reflect.Zero(pointer).Interface()).typ}
	b.made[pointer] = t
	if pointer.Kind() == reflect.Pointer {
		t.class = newClass(pointer.Elem())
	}
	if l := layoutOf(pointer); l == nil || !b.fill(t, l) {
		*t = table{pointer: t.pointer, class: t.class, stock: true, mayBePartial: true}
	}
	t.none, _ = reflect.Zero(pointer).Interface().(proto.Message)
	return t
}

// fill reports whether every field is stored as expected.
func (b *builder) fill(t *table, l *layout) bool {
	t.unknown = l.unknown
	t.extensions = l.extensions
	descriptors := l.info.Desc.Fields()
	var fields []field
	oneofs := make([]field, l.info.Desc.Oneofs().Len())
	for i := range descriptors.Len() {
		fd := descriptors.Get(i)
		if od := fd.ContainingOneof(); od != nil && !od.IsSynthetic() {
			f, ok := b.oneofCase(l, fd)
			if !ok {
				return false
			}
			oneofs[od.Index()].addCase(f)
			t.index(f)
			continue
		}
		f, ok := b.member(l, fd)
		if !ok {
			return false
		}
		if fd.Cardinality() == protoreflect.Required {
			t.require(&f)
		}
		if f.isRecyclable() {
			t.recyclable = append(t.recyclable, f.offset)
		}
		fields = append(fields, f)
		t.index(f)
	}

	// Package proto writes fields by number, then oneofs, then unknown fields.
	slices.SortFunc(fields, func(a, b field) int { return cmp.Compare(a.number, b.number) })
	oneofs = slices.DeleteFunc(oneofs, func(f field) bool { return f.cases == nil })
	unknown := field{kind: kindUnknown, offset: l.unknown}
	unknown.probeWord(l.unknown + wordSize)
	t.backwards = slices.Concat(fields, oneofs, []field{unknown})
	slices.Reverse(t.backwards)

	t.plain = len(t.required) == 0 && t.extensions == 0
	t.mayBePartial = !t.plain
	return true
}

// member describes a field that is not in a oneof.
func (b *builder) member(l *layout, fd protoreflect.FieldDescriptor) (field, bool) {
	member, ok := l.fields[fd.Number()]
	if !ok {
		return field{}, false
	}
	var f field
	switch {
	case fd.IsMap():
		f, ok = b.mapField(fd, member.Type)
	case fd.IsList():
		f, ok = b.list(fd, member.Type)
	case fd.Message() == nil && member.Type.Kind() == reflect.Pointer:
		f, ok = b.value(fd, member.Type.Elem())
		f.place = placePointer
		ok = ok && fd.HasPresence()
	default:
		f, ok = b.value(fd, member.Type)
		f.implicit = !fd.HasPresence()
	}
	f.offset = uint32(member.Offset)

	isPointer := f.place == placePointer || f.kind == kindMap || f.kind == kindMessage || f.kind == kindGroup
	switch {
	case !ok:
	case l.opaque && fd.HasPresence() && fd.Message() == nil:
		offset, mask, found := l.presenceBit(fd)
		f.probeBits(offset, uint64(mask))
		f.place |= placeBit
		ok = found
	case isPointer, f.kind == kindBytes && !f.implicit:
		f.probeWord(f.offset)
	case f.kind.isNumber():
		f.probeBits(f.offset, math.MaxUint64>>(64-8*f.kind.size()))
		ok = f.implicit
	default:
		f.probeWord(f.offset + wordSize) // The length follows the pointer.
		ok = f.implicit || fd.IsList()
	}
	return f, ok
}

// value describes a field that holds one value of type typ.
func (b *builder) value(fd protoreflect.FieldDescriptor, typ reflect.Type) (field, bool) {
	k, ok := kindOf(fd, typ)
	if !ok {
		return field{}, false
	}
	f := field{kind: k, element: k, number: fd.Number(), utf8: k == kindString && mayNeedUTF8(fd)}
	f.setWire(k.wire())
	if fd.Message() != nil {
		f.child = b.table(typ)
	}
	return f, true
}

func (b *builder) list(fd protoreflect.FieldDescriptor, typ reflect.Type) (field, bool) {
	// The opaque API keeps a list of messages behind a pointer.
	behindPointer := typ.Kind() == reflect.Pointer && fd.Message() != nil
	if behindPointer {
		typ = typ.Elem()
	}
	if typ.Kind() != reflect.Slice {
		return field{}, false
	}
	f, ok := b.value(fd, typ.Elem())
	if behindPointer {
		f.place = placePointer
	}
	return f.asList(fd.IsPacked()), ok
}

func (b *builder) oneofCase(l *layout, fd protoreflect.FieldDescriptor) (field, bool) {
	member, ok := l.oneofs[fd.ContainingOneof().Name()]
	if !ok {
		return field{}, false
	}
	typ, itab := l.wrapper(member.Type, fd.Number())
	if typ == nil {
		return field{}, false
	}
	f, ok := b.value(fd, typ)
	f.offset = uint32(member.Offset)
	f.place = placeOneof
	f.itab = itab
	return f, ok
}

// mayNeedUTF8 is false only where package proto is sure to take any bytes.
func mayNeedUTF8(fd protoreflect.FieldDescriptor) bool {
	checked, ok := fd.(interface{ EnforceUTF8() bool })
	return !ok || checked.EnforceUTF8() || fd.Syntax() == protoreflect.Proto3
}

// spreadPartial marks the types that contain one that may be partial.
func (b *builder) spreadPartial() {
	for changed := true; changed; {
		changed = false
		for _, t := range b.made {
			if !t.mayBePartial && slices.ContainsFunc(t.backwards, holdsPartial) {
				t.mayBePartial = true
				changed = true
			}
		}
	}
}

func holdsPartial(f field) bool {
	if f.kind == kindMap {
		return holdsPartial(*f.mapping.value)
	}
	return f.child != nil && f.child.mayBePartial || slices.ContainsFunc(f.cases, holdsPartial)
}

// index lets the decoder find a field. A list of numbers may arrive in either form.
func (t *table) index(f field) {
	f.box = boxOf(f.kind)
	forms := []field{f}
	if f.element != f.kind && f.element.isNumber() {
		forms = append(forms, f.asList(f.kind != kindPacked))
	}
	for _, form := range forms {
		tag := protowire.EncodeTag(form.number, form.wire)
		if tag >= denseTags {
			if t.sparse == nil {
				t.sparse = map[uint64]*field{}
			}
			t.sparse[tag] = &form
			continue
		}
		for uint64(len(t.dense)) <= tag {
			t.dense = append(t.dense, nil)
		}
		t.dense[tag] = &form
	}
}

// require gives a field its bit. Fields beyond the 63rd have none, and the last bit
// is never seen, so package proto checks every message of such a type.
func (t *table) require(f *field) {
	const last = 63
	index := min(len(t.required), last)
	t.requiredMask |= 1 << index
	if index < last {
		f.required = 1 << index
	}
	f.place |= placeRequired
	t.required = append(t.required, *f)
}

func (f *field) addCase(one field) {
	f.offset = one.offset
	f.place = placeOneof
	f.probeWord(one.offset + wordSize) // A nil wrapper counts as unset.
	f.cases = append(f.cases, one)
}

func (f field) asList(packed bool) field {
	if packed {
		f.kind = kindPacked
		f.setWire(protowire.BytesType)
	} else {
		f.kind = kindList
		f.setWire(f.element.wire())
	}
	return f
}

func (f *field) setWire(wire protowire.Type) {
	tag := protowire.AppendTag(nil, f.number, wire)
	var word [wordSize]byte
	copy(word[wordSize-len(tag):], tag)
	f.wire = wire
	f.tag = binary.LittleEndian.Uint64(word[:])
	f.tagSize = uint8(len(tag))
}

func (f *field) probeWord(offset uint32) { f.probeBits(offset, math.MaxUint64) }

// probeBits finds the bits of a value at offset within the aligned word around it.
func (f *field) probeBits(offset uint32, mask uint64) {
	within := offset % wordSize
	f.probe = offset - within
	f.mask = mask << (8 * within)
}

func (k kind) wire() protowire.Type {
	switch k {
	case kindFixed32:
		return protowire.Fixed32Type
	case kindFixed64:
		return protowire.Fixed64Type
	case kindString, kindBytes, kindMessage:
		return protowire.BytesType
	case kindGroup:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}
