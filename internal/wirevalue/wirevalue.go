// Package wirevalue writes single values in protobuf's wire format,
// for the two translators of JSON: the library's jsonwire and the load
// generator's payload. It knows nothing of JSON's syntax or of messages.
package wirevalue

import (
	"encoding/binary"
	"math"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// TypeOf returns the wire type of one value of a kind that is not a group.
func TypeOf(kind protoreflect.Kind) protowire.Type {
	switch kind {
	case protoreflect.FloatKind, protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind:
		return protowire.Fixed32Type
	case protoreflect.DoubleKind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return protowire.Fixed64Type
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		return protowire.BytesType
	}
	return protowire.VarintType
}

// ParseNumber returns the bits with which the wire holds a number of a numeric
// kind, or an enum's number. It takes what package strconv takes, with integers
// in decimal. A float that is too large is refused, with the bits of infinity.
func ParseNumber(kind protoreflect.Kind, text string) (bits uint64, ok bool) {
	size := 64
	switch kind {
	case protoreflect.FloatKind:
		v, err := strconv.ParseFloat(text, 32)
		return uint64(math.Float32bits(float32(v))), err == nil
	case protoreflect.DoubleKind:
		v, err := strconv.ParseFloat(text, 64)
		return math.Float64bits(v), err == nil
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		v, err := strconv.ParseUint(text, 10, 32)
		return v, err == nil
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		v, err := strconv.ParseUint(text, 10, 64)
		return v, err == nil
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind, protoreflect.EnumKind:
		size = 32
	}
	v, err := strconv.ParseInt(text, 10, size)
	if kind == protoreflect.Sint32Kind || kind == protoreflect.Sint64Kind {
		return protowire.EncodeZigZag(v), err == nil
	}
	return uint64(v), err == nil
}

// AppendBits appends a varint or a value of fixed size, without a tag.
func AppendBits(out []byte, wireType protowire.Type, bits uint64) []byte {
	switch wireType {
	case protowire.Fixed32Type:
		return protowire.AppendFixed32(out, uint32(bits))
	case protowire.Fixed64Type:
		return protowire.AppendFixed64(out, bits)
	}
	return binary.AppendUvarint(out, bits) // Unlike protowire's, it is inlined (BenchmarkJSON).
}

// BeginLength starts a length-delimited value, betting that its length fits one
// byte, and returns where its contents start.
func BeginLength(out *[]byte) (start int) {
	*out = append(*out, 0)
	return len(*out)
}

// EndLength fills in the length of the contents that were appended from start on.
func EndLength(out *[]byte, start int) {
	size := len(*out) - start
	if size < 0x80 {
		(*out)[start-1] = byte(size)
		return
	}
	length := binary.AppendUvarint(make([]byte, 0, binary.MaxVarintLen64), uint64(size))
	*out = slices.Replace(*out, start-1, start, length...)
}
