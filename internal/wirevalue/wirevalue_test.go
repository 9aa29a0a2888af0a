package wirevalue_test

import (
	"bytes"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/wirevalue"
)

func TestNumbersAtTheEdgeOfTheirKind(t *testing.T) {
	for _, c := range []struct {
		kind               protoreflect.Kind
		last, wire, beyond string
	}{
		{protoreflect.Int32Kind, "-2147483648", "\x80\x80\x80\x80\xf8\xff\xff\xff\xff\x01", "-2147483649"},
		{protoreflect.EnumKind, "2147483647", "\xff\xff\xff\xff\x07", "2147483648"},
		{protoreflect.Sint32Kind, "-2147483648", "\xff\xff\xff\xff\x0f", "-2147483649"},
		{protoreflect.Sint64Kind, "9223372036854775807", "\xfe\xff\xff\xff\xff\xff\xff\xff\xff\x01", "9223372036854775808"},
		{protoreflect.Uint32Kind, "4294967295", "\xff\xff\xff\xff\x0f", "4294967296"},
		{protoreflect.Uint64Kind, "0", "\x00", "-1"},
		{protoreflect.Sfixed32Kind, "-2147483648", "\x00\x00\x00\x80", "-2147483649"},
		{protoreflect.Fixed64Kind, "18446744073709551615", "\xff\xff\xff\xff\xff\xff\xff\xff", "18446744073709551616"},
		{protoreflect.FloatKind, "3.4028235e38", "\xff\xff\x7f\x7f", "3.5e38"},
		{protoreflect.DoubleKind, "1.7976931348623157e308", "\xff\xff\xff\xff\xff\xff\xef\x7f", "1.8e308"},
	} {
		bits, ok := wirevalue.ParseNumber(c.kind, c.last)
		if got := wirevalue.AppendBits(nil, wirevalue.TypeOf(c.kind), bits); !ok || string(got) != c.wire {
			t.Errorf("%s %s is %x (taken: %t), want %x", c.kind, c.last, got, ok, c.wire)
		}
		if _, ok := wirevalue.ParseNumber(c.kind, c.beyond); ok {
			t.Errorf("%s takes %s", c.kind, c.beyond)
		}
	}
}

func TestLengthGrowsWithItsContents(t *testing.T) {
	for _, size := range []int{0, 127, 128, 16383, 16384} {
		contents := bytes.Repeat([]byte("abc"), size)[:size]
		out := []byte("tag")
		start := wirevalue.BeginLength(&out)
		out = append(out, contents...)
		wirevalue.EndLength(&out, start)
		if !bytes.Equal(out, protowire.AppendBytes([]byte("tag"), contents)) {
			t.Errorf("%d bytes are written as %.12x...", size, out)
		}
	}
}
