package codec

import (
	"bytes"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/codec/fastpb"
)

// This file says what it means for the codec to have package proto's results.

var everyOption = func() []fastpb.Options {
	var all []fastpb.Options
	for _, share := range []int{0, 1, 40} {
		for _, recycled := range []bool{false, true} {
			for _, batch := range []bool{false, true} {
				all = append(all, fastpb.Options{Batch: batch, Recycled: recycled, Share: share})
			}
		}
	}
	return all
}()

// A decoding is an input, and package proto's results for it.
type decoding struct {
	typ  protoreflect.MessageType
	data []byte
	// earlier is decoded first into the message that then takes data.
	earlier []byte

	want      proto.Message
	wantErr   error
	wantBytes []byte
}

func newDecoding(mt protoreflect.MessageType, data, earlier []byte) *decoding {
	d := &decoding{typ: mt, data: data, earlier: earlier, want: mt.New().Interface()}
	d.wantErr = proto.Unmarshal(data, d.want)
	if isWhole(d.wantErr) {
		d.wantBytes = canonical(d.want)
	}
	return d
}

// compareUnmarshal decodes data with each of the options, into a message that has
// held earlier.
func compareUnmarshal(t *testing.T, mt protoreflect.MessageType, data, earlier []byte, options ...fastpb.Options) {
	t.Helper()
	d := newDecoding(mt, data, earlier)
	for _, o := range options {
		if fault := d.fault(o); fault != "" {
			t.Fatalf("%s with %+v: %s\ninput of %d bytes: %.2000x", nameOf(mt), o, fault, len(data), data)
		}
	}
}

func (d *decoding) fault(o fastpb.Options) string {
	got := d.typ.New().Interface()
	if d.earlier != nil {
		// A message that failed to decode is used again too.
		_, _ = fastpb.Options{Batch: o.Batch}.Unmarshal(d.earlier, got)
	}
	// The bytes beyond the input would be a valid end for a field that is cut short.
	input := append(bytes.Clone(d.data), make([]byte, 16)...)[:len(d.data)]
	shared, err := o.Unmarshal(input, got)
	if !bytes.Equal(input, d.data) {
		return "the input was changed"
	}
	if !sameError(err, d.wantErr, func() error { return proto.Unmarshal(d.data, d.typ.New().Interface()) }) {
		return fmt.Sprintf("error %v, want %v", err, d.wantErr)
	}
	if fault := memoryFault(got, input, o.Share, shared); fault != "" {
		return fault
	}
	if !isWhole(err) {
		return ""
	}
	if !shared {
		clear(input)
	}
	// A recycled list that stays empty keeps its memory, so it is not nil.
	emptyIsNil := o.Recycled && d.earlier != nil
	if path := difference(reflect.ValueOf(got), reflect.ValueOf(d.want), emptyIsNil); path != "" {
		return "message" + path
	}
	if !proto.Equal(got, d.want) {
		return "the messages are not equal"
	}
	if encoded := canonical(got); !bytes.Equal(encoded, d.wantBytes) {
		return fmt.Sprintf("the message encodes as\n%.2000x, want\n%.2000x", encoded, d.wantBytes)
	}
	return ""
}

// memoryFault checks that no two values share memory that can be written, and that
// only what the option Share allows points into the input.
func memoryFault(m proto.Message, input []byte, share int, shared bool) string {
	if shared && share == 0 {
		return "the input is said to be shared"
	}
	spans := spansOf(m)
	if both := overlap(spans); both != "" {
		return both + " overlap"
	}
	whole := spanOf(reflect.ValueOf(input))
	for _, s := range spans {
		allowed := shared && isBytes(s.value) && s.value.Len() >= share && s.value.Len() == s.value.Cap()
		if s.overlaps(whole) && !allowed {
			return fmt.Sprintf("a %s points into the input", s.value.Type())
		}
	}
	return ""
}

// compareMarshal encodes a message in both of the codec's ways.
func compareMarshal(t *testing.T, m proto.Message) {
	t.Helper()
	for _, sorted := range []bool{true, false} {
		if fault := marshalFault(m, sorted); fault != "" {
			t.Fatalf("%T, sorted %t: %s", m, sorted, fault)
		}
	}
}

func marshalFault(m proto.Message, sorted bool) string {
	marshal := fastpb.Marshal
	if sorted {
		marshal = fastpb.MarshalSorted
	}
	out, err := marshal(m)
	defer out.Free()
	stock := proto.MarshalOptions{Deterministic: sorted}
	want, wantErr := stock.Marshal(m)
	again := func() error {
		_, err := stock.Marshal(m)
		return err
	}
	if !sameError(err, wantErr, again) {
		return fmt.Sprintf("error %v, want %v", err, wantErr)
	}
	if err != nil {
		return ""
	}
	got := out.Bytes()
	clear(out.Prepend(buffer.Headroom))
	if !bytes.Equal(got, want) && (sorted || !sameButForOrder(m, got, want)) {
		return fmt.Sprintf("got\n%.2000x, want\n%.2000x", got, want)
	}
	return ""
}

// sameButForOrder reports whether two encodings differ only in the order of maps.
func sameButForOrder(m proto.Message, a, b []byte) bool {
	var counts [256]int
	for _, c := range a {
		counts[c]++
	}
	for _, c := range b {
		counts[c]--
	}
	first, second := m.ProtoReflect().New().Interface(), m.ProtoReflect().New().Interface()
	lenient := proto.UnmarshalOptions{AllowPartial: true, RecursionLimit: 1 << 20}
	firstErr, secondErr := lenient.Unmarshal(a, first), lenient.Unmarshal(b, second)
	if firstErr != nil || secondErr != nil {
		// Unknown fields may hold anything, even a malformed value of a known one.
		return counts == [256]int{} && firstErr != nil && secondErr != nil
	}
	return counts == [256]int{} && bytes.Equal(canonical(first), canonical(second))
}

// sameError compares two errors by their text. Which of a map's faults package proto
// names is random, so any that it gives when it is asked again will do.
func sameError(got, want error, again func() error) bool {
	if got == nil || want == nil {
		return got == nil && want == nil
	}
	for range 1000 {
		if got.Error() == want.Error() {
			return true
		}
		want = again()
	}
	return false
}

// isWhole reports whether decoding that ended with err reached the end of its input.
func isWhole(err error) bool { return err == nil || strings.Contains(err.Error(), "required field") }

// canonical returns a message's deterministic encoding, followed by any error.
func canonical(m proto.Message) []byte {
	data, err := proto.MarshalOptions{Deterministic: true, AllowPartial: true}.Marshal(m)
	if err != nil {
		return append(data, err.Error()...)
	}
	return data
}
