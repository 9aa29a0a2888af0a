package codec

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/godwit/godwit/internal/codec/fastpb"
)

const (
	proto2Types   = "protobuf_test_messages.proto2.TestAllTypesProto2"
	proto3Types   = "protobuf_test_messages.proto3.TestAllTypesProto3"
	editionsTypes = "protobuf_test_messages.editions.TestAllTypesEdition2023"
	opaqueTypes   = "opaque.goproto.proto.test3.TestAllTypes"
)

// numberOf returns the number of a type's field.
func numberOf(typ protoreflect.FullName, field protoreflect.Name) protowire.Number {
	return typeNamed(typ).Descriptor().Fields().ByName(field).Number()
}

func varint(number protowire.Number, v uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(nil, number, protowire.VarintType), v)
}

// Random inputs might miss a field, or a field in one of its forms.
func TestEachFieldAlone(t *testing.T) {
	t.Parallel()
	for i, name := range richNames {
		mt := typeNamed(name)
		g := newGenerator(*seed, uint64(i))
		g.faulty = false
		for _, fd := range fieldsOf(mt.Descriptor()) {
			g.left = 3
			one := g.appendField(nil, fd, 6)
			for _, data := range [][]byte{one, one[:len(one)-1], g.appendMistyped(nil, fd), record(fd.Number())} {
				compareUnmarshal(t, mt, data, nil, fastpb.Options{})
			}
			compareUnmarshal(t, mt, slices.Concat(padding, one, one), one, pick(g, everyOption...))
			m := mt.New().Interface()
			_ = proto.Unmarshal(one, m) // A required field may be missing.
			compareMarshal(t, m)
		}
	}
}

func TestEveryPrefixDecodesAlike(t *testing.T) {
	t.Parallel()
	for i, name := range richNames {
		mt := typeNamed(name)
		g := newGenerator(*seed, uint64(i))
		g.faulty = false
		g.left = 10
		data := g.appendFields(nil, mt.Descriptor(), 0)
		for size := range min(len(data), 200) {
			compareUnmarshal(t, mt, data[:size], nil, fastpb.Options{})
		}
	}
}

// Short strings are copied and checked by the word, in a way that depends on their length.
func TestInvalidByteIsFoundAnywhereInAString(t *testing.T) {
	t.Parallel()
	mt := (*wrapperspb.StringValue)(nil).ProtoReflect().Type()
	for size := range 132 {
		valid := []byte(strings.Repeat("abcdefghijklmnopqrstuvw", 6)[:size])
		compareMarshal(t, wrapperspb.String(string(valid)))
		for at := range size {
			text := bytes.Clone(valid)
			text[at] = 0x80
			compareMarshal(t, wrapperspb.String(string(text)))
			if size <= 68 {
				data := slices.Concat(record(1, valid), record(1, text), padding)
				compareUnmarshal(t, mt, data, nil, fastpb.Options{Batch: at%2 == 0})
			}
		}
	}
}

// The encoder moves to a larger buffer at whatever it is writing when its own is full.
func TestEveryKindOfFieldCrossesTheEndOfTheBuffer(t *testing.T) {
	t.Parallel()
	g := newGenerator(*seed, 0)
	g.faulty = false
	for range 20 {
		m := typeNamed(proto3Types).New()
		g.left = 10
		g.fill(m, 0)
		// Unknown fields are written first, and in small pieces only within a list.
		filler := m.Mutable(m.Descriptor().Fields().ByName("unpacked_nested_enum")).List()
		for range 2700 {
			filler.Append(protoreflect.ValueOfEnum(-1))
		}
		for size := 0; size < 400; size += 1 + g.IntN(80) {
			m.SetUnknown(record(1<<28, make([]byte, size)))
			if fault := marshalFault(m.Interface(), true); fault != "" {
				t.Fatal(fault)
			}
		}
	}
}

func TestSignallingNaNInAMapIsQuieted(t *testing.T) {
	value := protowire.AppendFixed32(protowire.AppendTag(nil, 2, protowire.Fixed32Type), 0x7f800001)
	data := record(numberOf(proto3Types, "map_int32_float"), value)
	got, want := typeNamed(proto3Types).New().Interface(), typeNamed(proto3Types).New().Interface()
	if _, err := (fastpb.Options{}).Unmarshal(data, got); err != nil {
		t.Fatal(err)
	}
	if err := proto.Unmarshal(data, want); err != nil {
		t.Fatal(err)
	}
	floats := func(m proto.Message) map[int32]float32 {
		return m.(interface{ GetMapInt32Float() map[int32]float32 }).GetMapInt32Float()
	}
	if got, want := math.Float32bits(floats(got)[0]), math.Float32bits(floats(want)[0]); got != want {
		t.Errorf("decoded the bits %x, want %x", got, want)
	}
	floats(got)[1] = math.Float32frombits(0xff800002)
	compareMarshal(t, got)
}

func TestMessageSetWithUnknownFieldsIsRefused(t *testing.T) {
	m := typeNamed("goproto.proto.messageset.MessageSetContainer").New()
	m.Mutable(m.Descriptor().Fields().Get(0)).Message().SetUnknown(varint(1, 1))
	compareMarshal(t, m.Interface())
}

func TestMessagesWithoutAGeneratedStruct(t *testing.T) {
	g := newGenerator(*seed, 0)
	dynamic := dynamicpb.NewMessageType(typeNamed(proto3Types).Descriptor())
	compareMarshal(t, g.message(dynamic))
	compareUnmarshal(t, dynamic, g.encoding(dynamic.Descriptor()), nil, everyOption...)
	compareMarshal(t, nil)
	for _, name := range richNames {
		compareMarshal(t, typeNamed(name).Zero().Interface())
	}
}

// A step leads from a message to one inside it. Its ends go around that one's fields.
type step struct {
	number protowire.Number
	group  bool
	// before and after are other fields of the outer message.
	before, after []byte
}

// nest wraps core in the steps, from the first inwards, and again until there are n.
func nest(steps []step, n int, core []byte) []byte {
	heads := make([][]byte, n)
	var tails []byte
	size := len(core)
	for i := n - 1; i >= 0; i-- {
		s := steps[i%len(steps)]
		head, tail := bytes.Clone(s.before), s.after
		if s.group {
			head = protowire.AppendTag(head, s.number, protowire.StartGroupType)
			tail = append(protowire.AppendTag(nil, s.number, protowire.EndGroupType), tail...)
		} else {
			head = protowire.AppendVarint(protowire.AppendTag(head, s.number, protowire.BytesType), uint64(size))
		}
		heads[i] = head
		tails = append(tails, tail...)
		size += len(head) + len(tail)
	}
	return slices.Concat(slices.Concat(heads...), core, tails)
}

func TestDepthLimitIsTheSame(t *testing.T) {
	t.Parallel()
	const limit = protowire.DefaultRecursionLimit
	for _, c := range []struct {
		name  string
		typ   protoreflect.FullName
		steps []step
	}{
		{"lists and oneofs", "google.protobuf.ListValue", []step{{number: 1}, {number: 6}}},
		{"maps", "google.protobuf.Struct", []step{{number: 1}, {number: 2}, {number: 5}}},
		{"messages", "google.protobuf.DescriptorProto", []step{{number: 3}}},
		{"groups", "goproto.proto.test.TestAllTypes.NestedMessage", []step{{number: 2}, {number: 16, group: true}, {number: 1000}}},
		{"unknown groups", "google.protobuf.Empty", []step{{number: 1, group: true}}},
	} {
		t.Run(c.name, func(t *testing.T) {
			mt := typeNamed(c.typ)
			accepted := map[bool]bool{}
			for _, depth := range []int{limit - 6, limit - 4, limit - 3, limit - 1, limit, limit + 1, limit + 2} {
				data := nest(c.steps, depth, nil)
				accepted[compareDeep(t, mt, data, fastpb.Options{Batch: depth%2 == 0})] = true
			}
			if len(accepted) != 2 {
				t.Errorf("the depths are all on one side of the limit: %v", accepted)
			}
		})
	}
}

// compareDeep is a cheaper compareUnmarshal, which also encodes what it decodes.
func compareDeep(t *testing.T, mt protoreflect.MessageType, data []byte, o fastpb.Options) (accepted bool) {
	t.Helper()
	got, want := mt.New().Interface(), mt.New().Interface()
	_, err := o.Unmarshal(data, got)
	wantErr := proto.Unmarshal(data, want)
	if fmt.Sprint(err) != fmt.Sprint(wantErr) {
		t.Fatalf("error %v, want %v", err, wantErr)
	}
	if err != nil {
		return false
	}
	out, err := fastpb.MarshalSorted(got)
	defer out.Free()
	if err != nil || !bytes.Equal(out.Bytes(), canonical(want)) {
		t.Fatalf("the messages encode differently, with the error %v", err)
	}
	return true
}

// Package proto has no limit when it encodes.
func TestMessageBeyondTheDepthLimitEncodes(t *testing.T) {
	t.Parallel()
	value := structpb.NewBoolValue(true)
	for range protowire.DefaultRecursionLimit/2 + 10 {
		value = structpb.NewListValue(&structpb.ListValue{Values: []*structpb.Value{value, {}}})
	}
	compareMarshal(t, value)
}

func TestAppendingToADecodedSliceChangesNothingElse(t *testing.T) {
	t.Parallel()
	for i := range 10 * len(everyOption) {
		g := newGenerator(*seed, uint64(i))
		g.faulty = false
		mt := typeNamed(pick[protoreflect.FullName](g, proto2Types, proto3Types, editionsTypes, opaqueTypes))
		data := slices.Concat(g.encoding(mt.Descriptor()), padding)
		input := bytes.Clone(data)
		m := mt.New().Interface()
		if _, err := everyOption[i%len(everyOption)].Unmarshal(input, m); err != nil {
			t.Fatal(err)
		}
		before := canonical(m)
		walk(reflect.ValueOf(m), func(v reflect.Value) {
			if v.Kind() == reflect.Slice {
				v.Slice(v.Len(), v.Cap()).Clear()
			}
		})
		if !bytes.Equal(canonical(m), before) || !bytes.Equal(input, data) {
			t.Fatalf("case %d: filling the slices to their capacities changed the message or the input", i)
		}
	}
}
