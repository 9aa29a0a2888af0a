package codec

import (
	"math"
	"math/rand/v2"
	"reflect"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A generator makes random messages and random encodings.
type generator struct {
	*rand.Rand
	// left counts the values that may still be made.
	left int
	// faulty allows what makes a call fail, such as invalid UTF-8.
	faulty bool
	// texts are the strings so far, which later ones repeat or nearly repeat.
	texts []string
}

func newGenerator(seed, stream uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, stream))}
	g.faulty = g.oneIn(3)
	return g
}

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

// refill chooses the size of the next message.
func (g *generator) refill() { g.left = pick(g, 2, 8, 8, 30, 30, 100, 300) }

// count returns a length for a list or a map.
func (g *generator) count() int { return pick(g, 0, 1, 1, 2, 2, 3, 5, 9, 32+g.IntN(4), 70) }

// someFields returns the required fields, and others that may come more than once.
func (g *generator) someFields(md protoreflect.MessageDescriptor, depth int) []protoreflect.FieldDescriptor {
	all := fieldsOf(md)
	if len(all) == 0 || depth > 8 {
		return nil
	}
	var chosen []protoreflect.FieldDescriptor
	for _, fd := range all {
		if fd.Cardinality() == protoreflect.Required && (!g.faulty || !g.oneIn(8)) {
			chosen = append(chosen, fd)
		}
	}
	n := min(g.left, 2*len(all))
	if depth > 0 {
		n = min(n, g.IntN(6))
	}
	for range n {
		if len(chosen) > 0 && g.oneIn(6) {
			chosen = append(chosen, pick(g, chosen...))
		} else {
			chosen = append(chosen, pick(g, all...))
		}
	}
	return chosen
}

// bits returns a number that is often at the edge of a varint's size, or a special
// float: -0, an infinity, a quiet NaN or a signalling one.
func (g *generator) bits() uint64 {
	switch g.IntN(6) {
	case 0:
		return g.Uint64N(3)
	case 1:
		return 1<<g.IntN(64) - g.Uint64N(2)
	case 2:
		return -(1 << g.IntN(64)) - g.Uint64N(2)
	case 3:
		return pick[uint64](g, 1<<31, 0x7f800000, 0x7fc00123, 0xff800123, 1<<63, 0x7ff<<52, 0x7ff8<<48|5, 0xfff<<52|5)
	default:
		return g.Uint64() >> g.IntN(64)
	}
}

func (g *generator) text() string {
	size := pick(g, 0, g.IntN(9), g.IntN(9), g.IntN(20), g.IntN(40), g.IntN(140))
	if g.oneIn(60) {
		size = pick(g, 512, 1<<10, 1<<10, 4<<10, 8<<10, 16<<10, 32<<10) + g.IntN(40) - 30
	}
	text := make([]byte, min(size, 200))
	for i := range text {
		text[i] = byte(g.IntN(0x80))
	}
	s := strings.Repeat(string(text), size/200+1)[:size]
	if len(g.texts) > 0 && g.oneIn(3) {
		s = pick(g, g.texts...)
	}
	g.texts = append(g.texts, s)
	if s == "" {
		return s
	}
	at := g.IntN(len(s))
	switch {
	case g.faulty && g.oneIn(15):
		return s[:at] + pick(g, "\x80", "\xff", "\xc3", "\xc0\x80", "\xed\xa0\x80") + s[at+1:]
	case g.oneIn(4):
		return s[:at] + pick(g, "\x00", "x", "é", "世", "🐦") + s[at+1:]
	}
	return s
}

// message returns a message that was filled through protoreflect.
func (g *generator) message(mt protoreflect.MessageType) proto.Message {
	g.refill()
	m := mt.New()
	g.fill(m, 0)
	return m.Interface()
}

func (g *generator) fill(m protoreflect.Message, depth int) {
	for _, fd := range g.someFields(m.Descriptor(), depth) {
		switch {
		case fd.IsMap():
			entries := m.Mutable(fd).Map()
			for range min(g.count(), max(g.left, 1)) {
				entries.Set(g.scalar(fd.MapKey()).MapKey(), g.value(fd.MapValue(), entries.NewValue, depth))
			}
		case fd.IsList():
			list := m.Mutable(fd).List()
			for range min(g.count(), max(g.left, 1)) {
				list.Append(g.value(fd, list.NewElement, depth))
			}
		default:
			m.Set(fd, g.value(fd, func() protoreflect.Value { return m.NewField(fd) }, depth))
		}
	}
	if g.oneIn(8) {
		m.SetUnknown(g.appendStray(nil, 1<<28+protoreflect.FieldNumber(g.IntN(9)), 0))
	}
}

func (g *generator) value(fd protoreflect.FieldDescriptor, create func() protoreflect.Value, depth int) protoreflect.Value {
	g.left--
	if fd.Message() == nil {
		return g.scalar(fd)
	}
	v := create()
	g.fill(v.Message(), depth+1)
	return v
}

func (g *generator) scalar(fd protoreflect.FieldDescriptor) protoreflect.Value {
	switch fd.Kind() {
	case protoreflect.BoolKind:
		return protoreflect.ValueOfBool(g.oneIn(2))
	case protoreflect.EnumKind:
		return protoreflect.ValueOfEnum(protoreflect.EnumNumber(g.bits()))
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return protoreflect.ValueOfInt32(int32(g.bits()))
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return protoreflect.ValueOfInt64(int64(g.bits()))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return protoreflect.ValueOfUint32(uint32(g.bits()))
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return protoreflect.ValueOfUint64(g.bits())
	case protoreflect.FloatKind:
		return protoreflect.ValueOfFloat32(math.Float32frombits(uint32(g.bits())))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOfFloat64(math.Float64frombits(g.bits()))
	case protoreflect.StringKind:
		return protoreflect.ValueOfString(g.text())
	default:
		return protoreflect.ValueOfBytes([]byte(g.text()))
	}
}

// roughen puts in a message what Go code can and protoreflect cannot: nil elements,
// nil values of maps, nil wrappers of oneofs, empty slices and maps that are not nil,
// and signalling NaNs of 32 bits.
func (g *generator) roughen(m proto.Message) {
	if isIrregular(m) {
		return // Its parts panic if they are nil.
	}
	walk(reflect.ValueOf(m), func(v reflect.Value) {
		if !v.CanSet() || !g.oneIn(8) {
			return
		}
		switch v.Kind() {
		case reflect.Interface:
			if !v.IsNil() {
				v.Set(reflect.Zero(v.Elem().Type()))
			}
		case reflect.Pointer:
			if v.Type().Elem().Kind() == reflect.Struct {
				v.SetZero()
			}
		case reflect.Slice:
			v.Set(pick(g, reflect.Zero(v.Type()), reflect.MakeSlice(v.Type(), 0, 0)))
		case reflect.Float32:
			v.Set(g.roughValue(v.Type()))
		case reflect.Map:
			if v.IsNil() {
				v.Set(reflect.MakeMap(v.Type()))
			}
			if g.oneIn(2) {
				v.SetMapIndex(reflect.Zero(v.Type().Key()), g.roughValue(v.Type().Elem()))
			}
		}
	})
}

func (g *generator) roughValue(typ reflect.Type) reflect.Value {
	if typ.Kind() == reflect.Float32 {
		return reflect.ValueOf(math.Float32frombits(0x7f800001 + g.Uint32N(100)))
	}
	return reflect.Zero(typ)
}
