package codec

import (
	"bytes"
	"fmt"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	_ "github.com/godwit/godwit/conformance/codec/testprotos/lazypb"
	"github.com/godwit/godwit/internal/codec/fastpb"
)

// A hostileInput tries to make the decoder allocate or work more than its size
// warrants. It grows in proportion to n.
type hostileInput struct {
	name string
	typ  protoreflect.FullName
	make func(n int) []byte
}

func repeated(parts ...[]byte) func(n int) []byte {
	return func(n int) []byte { return bytes.Repeat(slices.Concat(parts...), n) }
}

// nested repeats messages that are up to 3,000 rounds of the steps deep.
func nested(core []byte, steps ...step) func(n int) []byte {
	return func(n int) []byte {
		depth := min(n, 3000)
		return bytes.Repeat(nest(steps, depth*len(steps), core), n/depth)
	}
}

func hostileInputs() []hostileInput {
	const (
		list       = "google.protobuf.ListValue"
		object     = "google.protobuf.Struct"
		descriptor = "google.protobuf.DescriptorProto"
		sourceInfo = "google.protobuf.SourceCodeInfo"
		required   = "goproto.proto.test.TestRequiredForeign"
		extended   = "goproto.proto.test.TestAllExtensions"
	)
	in := func(field protoreflect.Name, parts ...[]byte) []byte {
		return record(numberOf(proto3Types, field), parts...)
	}
	announce := func(field protoreflect.Name, size uint64) func(n int) []byte {
		head := protowire.AppendVarint(protowire.AppendTag(nil, numberOf(proto3Types, field), protowire.BytesType), size)
		return func(n int) []byte { return slices.Concat(head, make([]byte, n)) }
	}
	letter := []byte("x")
	key := record(1, letter)
	inValue := func(entries []byte) []byte { return record(1, record(5, entries)) }
	unpacked := numberOf(proto3Types, "unpacked_int64")

	return []hostileInput{
		{"announced bytes", proto3Types, announce("optional_bytes", math.MaxInt32)},
		{"announced numbers", proto3Types, announce("packed_int64", 1<<30)},
		{"announced message", proto3Types, announce("repeated_nested_message", math.MaxUint64)},
		{"announced entry", proto3Types, announce("map_string_string", 1<<40)},

		{"empty messages", list, repeated(record(1))},
		{"empty large messages", "goproto.proto.test.TestAllTypes", repeated(record(48, record(2)))},
		{"one message in pieces", proto3Types, repeated(in("recursive_message", in("repeated_string")))},
		{"lists of one", list, repeated(record(1, record(6, record(1))))},
		{"lists of 34", sourceInfo, repeated(record(1, bytes.Repeat(record(6), 34)))},
		{"messages and then none", descriptor, func(n int) []byte {
			return slices.Concat(repeated(record(2), record(3), record(4), record(5))(n/20), repeated(record(1))(20*n))
		}},

		{"alternating lists", proto3Types, repeated(in("repeated_string"), in("repeated_bytes"), varint(unpacked, 1))},
		{"alternating oneof", "google.protobuf.Value", repeated(varint(1, 0), record(3, letter), record(5), record(6))},
		{"one string again", proto3Types, repeated(in("optional_string", letter, letter))},
		{"strings far apart", "google.protobuf.Field", func(n int) []byte {
			return repeated(record(4, letter, letter), bytes.Repeat(varint(3, 1), 500))(n / 16)
		}},
		{"unknown fields", "google.protobuf.Empty", repeated(varint(1, 0))},
		{"wrong wire types", object, repeated(varint(1, 0))},
		{"extensions", extended, repeated(varint(31, 1), record(48))},
		{"unknown extensions", extended, repeated(varint(1<<20, 1))},

		{"packed runs of one", proto3Types, repeated(in("packed_int64", []byte{1}))},
		{"packed and unpacked", proto3Types, repeated(record(unpacked, []byte{1}), varint(unpacked, 1))},
		{"many short packed lists", sourceInfo, repeated(record(1, record(1, []byte{1}), record(2, []byte{1, 2, 3})))},
		{"long packed run", proto3Types, func(n int) []byte { return in("packed_int64", make([]byte, n)) }},

		{"maps of one entry", list, repeated(inValue(record(1, key)))},
		{"maps of one key", list, repeated(inValue(bytes.Repeat(record(1), 33)))},
		{"maps of one key nine times", list, repeated(inValue(bytes.Repeat(record(1), 9)))},
		{"odd entries", object, repeated(record(1, key, key))},

		{"deep messages", descriptor, nested(nil, step{number: 3})},
		{"deep lists", list, nested(nil, step{number: 1}, step{number: 6})},
		{"deep maps with keys last", object, nested(nil, step{number: 1, after: record(9, make([]byte, 8))}, step{number: 2, after: key}, step{number: 5})},
		{"deep odd entries", object, nested(nil, step{number: 1}, step{number: 2, before: key, after: key}, step{number: 5})},
		{"deep unknown groups", "google.protobuf.Empty", nested(nil, step{number: 1, group: true})},

		{"deep lazy fields", "godwit.test.lazy.Holder", nested(nil, step{number: 1})},
		{"lists of lazy types", "godwit.test.lazy.Holder", repeated(record(2, record(1)))},
		{"deep lazy fields in a oneof", "godwit.test.lazy.Holder", func(n int) []byte { return record(4, nested(nil, step{number: 1})(n)) }},

		{"required fields missing", required, repeated(record(2))},
	}
}

// cutShort returns nested lists and maps, each with many elements after its first.
// Decoding reaches those only if core, the innermost message, is well formed.
func cutShort(core []byte) []hostileInput {
	return []hostileInput{
		{"deep runs cut short", "google.protobuf.DescriptorProto", nested(core, step{number: 3, after: repeated(record(3))(32)})},
		{"deep maps cut short", "google.protobuf.Struct", nested(core, step{number: 1, after: repeated(record(1))(32)}, step{number: 2}, step{number: 5})},
	}
}

var fieldZero = []byte{0}

// decodedTwice returns inputs that lack a required field in a place where package
// proto may overlook it. The codec finds out by having it decode them again.
func decodedTwice() []hostileInput {
	const required = "goproto.proto.test.TestRequiredForeign"
	endingIn := func(last []byte) func(n int) []byte {
		return func(n int) []byte { return slices.Concat(repeated(record(2, varint(1, 1)))(n), last) }
	}
	return []hostileInput{
		{"required field missing in a oneof", required, endingIn(record(4))},
		{"required field missing in a map", required, endingIn(record(3))},
		{"required field missing in an old message", "google.golang.org.Legacy", repeated(record(1))},
	}
}

func everyHostileInput() []hostileInput {
	return slices.Concat(hostileInputs(), cutShort(fieldZero), decodedTwice())
}

// Decoding is linear if an input's MB/s is about the same at both sizes.
func BenchmarkHostileInput(b *testing.B) {
	for _, input := range everyHostileInput() {
		for _, n := range []int{300, 30_000} {
			data := input.make(n)
			mt := typeNamed(input.typ)
			for _, o := range []fastpb.Options{{}, {Batch: true}} {
				b.Run(fmt.Sprintf("%s/batch=%t/n=%d", input.name, o.Batch, n), func(b *testing.B) {
					b.SetBytes(int64(len(data)))
					for b.Loop() {
						_, _ = o.Unmarshal(data, mt.New().Interface())
					}
				})
			}
		}
	}
}

func TestHostileInputDecodesAlike(t *testing.T) {
	t.Parallel()
	for _, input := range everyHostileInput() {
		t.Run(input.name, func(t *testing.T) {
			compareUnmarshal(t, typeNamed(input.typ), input.make(40), nil, fastpb.Options{}, fastpb.Options{Batch: true})
		})
	}
}
