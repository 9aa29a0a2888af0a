package codec

import (
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// encoding returns bytes that no encoder would write: fields out of order and more
// than once, long varints, wrong wire types, lists in both forms and odd entries of
// maps. They are well formed unless the generator is faulty.
func (g *generator) encoding(md protoreflect.MessageDescriptor) []byte {
	g.refill()
	return g.appendFields(nil, md, 0)
}

func (g *generator) appendFields(b []byte, md protoreflect.MessageDescriptor, depth int) []byte {
	for _, fd := range g.someFields(md, depth) {
		switch {
		case g.oneIn(25):
			b = g.appendStray(b, 1<<28+protowire.Number(g.IntN(9)), 0)
		case g.oneIn(25):
			b = g.appendMistyped(b, fd)
		case fd.IsList() && isPackable(fd) && g.oneIn(2):
			var packed []byte
			for range g.count() {
				packed = g.appendNumber(packed, wireOf(fd))
			}
			b = g.appendRecord(b, fd.Number(), packed)
		case fd.IsList() || fd.IsMap():
			for range min(g.count(), max(g.left, 1)) {
				b = g.appendField(b, fd, depth)
			}
		default:
			b = g.appendField(b, fd, depth)
		}
	}
	return b
}

func (g *generator) appendField(b []byte, fd protoreflect.FieldDescriptor, depth int) []byte {
	g.left--
	switch {
	case fd.IsMap():
		return g.appendRecord(b, fd.Number(), g.entry(fd, depth))
	case fd.Kind() == protoreflect.MessageKind:
		return g.appendRecord(b, fd.Number(), g.appendFields(nil, fd.Message(), depth+1))
	case fd.Kind() == protoreflect.GroupKind:
		b = g.appendTag(b, fd.Number(), protowire.StartGroupType)
		b = g.appendFields(b, fd.Message(), depth+1)
		return g.appendTag(b, fd.Number(), protowire.EndGroupType)
	case wireOf(fd) == protowire.BytesType:
		return g.appendRecord(b, fd.Number(), []byte(g.text()))
	default:
		return g.appendNumber(g.appendTag(b, fd.Number(), wireOf(fd)), wireOf(fd))
	}
}

// entry returns a map's entry, whose parts may be missing, repeated or swapped.
func (g *generator) entry(fd protoreflect.FieldDescriptor, depth int) []byte {
	parts := "kv"
	if g.oneIn(4) {
		parts = pick(g, "", "k", "v", "vk", "vk", "kkv", "kvv", "kvk", "k?v", "kv?", "Kv", "kV", "kvV")
	}
	var b []byte
	for _, part := range parts {
		switch part {
		case 'k':
			b = g.appendField(b, fd.MapKey(), depth)
		case 'v':
			b = g.appendField(b, fd.MapValue(), depth)
		case 'K':
			b = g.appendMistyped(b, fd.MapKey())
		case 'V':
			b = g.appendMistyped(b, fd.MapValue())
		default:
			b = g.appendStray(b, pick[protowire.Number](g, 3, 17, 18), 0)
		}
	}
	return b
}

// appendMistyped adds a field with a wire type that its declaration does not allow.
func (g *generator) appendMistyped(b []byte, fd protoreflect.FieldDescriptor) []byte {
	for {
		stray := g.appendStray(nil, fd.Number(), 0)
		_, wire, _ := protowire.ConsumeTag(stray)
		if wire != wireOf(fd) && (wire != protowire.BytesType || !fd.IsList()) {
			return append(b, stray...)
		}
	}
}

// appendStray adds a field of any wire type.
func (g *generator) appendStray(b []byte, number protowire.Number, depth int) []byte {
	wire := pick(g, protowire.VarintType, protowire.Fixed32Type, protowire.Fixed64Type, protowire.BytesType, protowire.StartGroupType)
	switch wire {
	case protowire.BytesType:
		return g.appendRecord(b, number, []byte(g.text()))
	case protowire.StartGroupType:
		b = g.appendTag(b, number, wire)
		if depth < 3 {
			b = g.appendStray(b, pick(g, 1, number, protowire.MaxValidNumber), depth+1)
		}
		return g.appendTag(b, number, protowire.EndGroupType)
	default:
		return g.appendNumber(g.appendTag(b, number, wire), wire)
	}
}

func (g *generator) appendRecord(b []byte, number protowire.Number, content []byte) []byte {
	if g.faulty && g.oneIn(60) {
		content = g.damage(content)
	}
	size := uint64(len(content))
	if g.faulty && g.oneIn(200) {
		size = pick(g, size+1, size-1, size+1<<32, math.MaxInt32, math.MaxInt64, math.MaxUint64)
	}
	b = g.appendTag(b, number, protowire.BytesType)
	return append(g.appendVarint(b, size), content...)
}

func (g *generator) appendTag(b []byte, number protowire.Number, wire protowire.Type) []byte {
	tag := protowire.EncodeTag(number, wire)
	if g.faulty && g.oneIn(300) {
		tag = pick(g, tag&7, tag|7, tag&^7|uint64(protowire.EndGroupType), tag+8, tag|1<<32, tag|1<<35, tag|1<<63)
	}
	return g.appendVarint(b, tag)
}

func (g *generator) appendNumber(b []byte, wire protowire.Type) []byte {
	switch wire {
	case protowire.Fixed32Type:
		return protowire.AppendFixed32(b, uint32(g.bits()))
	case protowire.Fixed64Type:
		return protowire.AppendFixed64(b, g.bits())
	default:
		return g.appendVarint(b, g.bits())
	}
}

// appendVarint sometimes uses more bytes than it needs, or than are allowed.
func (g *generator) appendVarint(b []byte, v uint64) []byte {
	start := len(b)
	b = protowire.AppendVarint(b, v)
	if !g.oneIn(20) {
		return b
	}
	overflows := g.faulty && g.oneIn(20)
	size := 1 + g.IntN(10)
	if overflows {
		size = 10
	}
	for len(b)-start < size {
		b[len(b)-1] |= 0x80
		b = append(b, 0)
	}
	if overflows {
		b[len(b)-1] = pick[byte](g, 2, 0x7f, 0x80)
	}
	return b
}

// damage returns a copy of b that is cut short, or has one byte wrong.
func (g *generator) damage(b []byte) []byte {
	b = slices.Clone(b)
	if len(b) == 0 {
		return append(b, byte(g.Uint32()))
	}
	at := g.IntN(len(b))
	switch g.IntN(5) {
	case 0:
		return b[:at]
	case 1:
		return b[:len(b)-1]
	case 2:
		return slices.Delete(b, at, at+1)
	case 3:
		return slices.Insert(b, at, byte(g.Uint32()))
	default:
		b[at] ^= 1 << g.IntN(8)
		return b
	}
}

func isPackable(fd protoreflect.FieldDescriptor) bool {
	return wireOf(fd) != protowire.BytesType && wireOf(fd) != protowire.StartGroupType
}

// wireOf returns the wire type of one of a field's values.
func wireOf(fd protoreflect.FieldDescriptor) protowire.Type {
	switch fd.Kind() {
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		return protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	case protoreflect.GroupKind:
		return protowire.StartGroupType
	default:
		return protowire.VarintType
	}
}

// record returns a length-delimited field whose content is the parts.
func record(number protowire.Number, parts ...[]byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(nil, number, protowire.BytesType), slices.Concat(parts...))
}

// padding is an unknown field that makes any input large enough for the decoder to
// use slabs and to remember strings.
var padding = record(protowire.MaxValidNumber-1, make([]byte, 600))
