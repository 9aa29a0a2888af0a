//go:build !purego && !race

// These tests race on purpose. The others are in conformance/codec.

package fastpb

import (
	"bytes"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"
)

// encodeFenced encodes a message into room bytes, and fails if those on either side
// change. It returns nil if the encoder gave up.
func encodeFenced(t *testing.T, m proto.Message, room int) []byte {
	t.Helper()
	table, p := tableOf(m)
	if table == nil {
		t.Skip("package proto does all the encoding on this processor")
	}
	fence := bytes.Repeat([]byte{0xa5}, 512)
	memory := bytes.Join([][]byte{fence, fence}, make([]byte, room))
	e := &encoder{depthLeft: protowire.DefaultRecursionLimit}
	e.scratch = memory[len(fence):][:room:room]
	e.use(e.scratch)
	out := e.take(e.message(table, p, 0))
	defer out.Free()
	if !bytes.HasPrefix(memory, fence) || !bytes.HasSuffix(memory, fence) {
		t.Fatalf("the encoder wrote outside its %d bytes", room)
	}
	if e.failed {
		return nil
	}
	return append([]byte{}, out.Bytes()...)
}

// Go writes a string, a slice or an interface a word at a time. Here every mix of old
// and new words is safe to read, since no reader at all can survive one that is not.
func TestMessageChangedDuringEncoding(t *testing.T) {
	text := strings.Repeat("x", 5000)
	data := []byte(text)
	texts := strings.SplitAfter(strings.Repeat("some words of different lengths ", 20), " ")
	numbers := make([]int32, 200)
	for i := range numbers {
		numbers[i] = -1 << (i % 32)
	}
	word := &structpb.Value_StringValue{StringValue: text[:100]}
	number := (*structpb.Value_NumberValue)(unsafe.Pointer(word))
	values := make([]*structpb.Value, 30)
	for i := range values {
		values[i] = &structpb.Value{Kind: word}
	}

	str := wrapperspb.String(text)
	blob := wrapperspb.Bytes(data)
	location := &descriptorpb.SourceCodeInfo_Location{Path: numbers, LeadingDetachedComments: texts}
	file := &descriptorpb.FileDescriptorProto{
		PublicDependency: numbers,
		SourceCodeInfo:   &descriptorpb.SourceCodeInfo{Location: []*descriptorpb.SourceCodeInfo_Location{location}},
	}
	list := &structpb.ListValue{Values: values}

	// Half of the lengths are short, since those are copied by the word.
	upTo := func(r *rand.Rand, n int) int { return 1 + r.IntN(n)>>(5*r.IntN(2)) }
	for _, c := range []struct {
		name    string
		message proto.Message
		change  func(r *rand.Rand)
	}{
		{"string", str, func(r *rand.Rand) { str.Value = text[:upTo(r, len(text))] }},
		{"bytes", blob, func(r *rand.Rand) { blob.Value = data[:upTo(r, len(data))] }},
		{"lists", file, func(r *rand.Rand) {
			file.PublicDependency = numbers[:r.IntN(len(numbers))]
			location.Path = numbers[:r.IntN(len(numbers))]
			location.LeadingDetachedComments = texts[:r.IntN(len(texts))]
		}},
		{"oneofs", list, func(r *rand.Rand) {
			list.Values = values[:r.IntN(len(values))]
			word.StringValue = text[:upTo(r, 300)]
			values[r.IntN(len(values))].Kind = word
			values[r.IntN(len(values))].Kind = number
			values[r.IntN(len(values))].Kind = nil
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			defer keepChanging(c.change)()
			for round, changes, last := 0, 0, 0; round < 3000 || changes < 20; round++ {
				encoded := encodeFenced(t, c.message, 2*margin+round%1500)
				if err := proto.Unmarshal(encoded, c.message.ProtoReflect().New().Interface()); err != nil {
					t.Fatalf("%v: %x", err, encoded)
				}
				if len(encoded) == last {
					runtime.Gosched()
				} else {
					changes++
				}
				last = len(encoded)
			}
		})
	}
}

// keepChanging calls change over and over on another goroutine.
func keepChanging(change func(*rand.Rand)) (stop func()) {
	var stopped atomic.Bool
	var group sync.WaitGroup
	group.Go(func() {
		r := rand.New(rand.NewPCG(1, 1))
		for !stopped.Load() {
			for range 1000 {
				change(r)
			}
			runtime.Gosched()
		}
	})
	return func() {
		stopped.Store(true)
		group.Wait()
	}
}

// A oneof that is read while it switches may have one case's type and another's
// value, and then any number can stand where a length should.
func TestImpossibleLengthIsRefused(t *testing.T) {
	for _, size := range []int64{-1, -100, -300, math.MinInt64, math.MaxInt64, 1 << 40} {
		forged := cell{pointer: unsafe.Pointer(new([8]byte)), first: uint64(size)}
		oneof := &structpb.Value{Kind: (*structpb.Value_StringValue)(unsafe.Pointer(&forged))}
		blob := &wrapperspb.BytesValue{Value: *(*[]byte)(unsafe.Pointer(&forged))}
		unknown := &structpb.Value{}
		unknown.ProtoReflect().SetUnknown(blob.Value)
		for _, m := range []proto.Message{oneof, blob, unknown} {
			if encodeFenced(t, m, 100) != nil {
				t.Errorf("a %T with a length of %d was encoded", m, size)
			}
		}
	}
}
