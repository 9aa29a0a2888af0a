//go:build !race

// The race detector changes what is allocated, and empties pools at random.

package codec

import (
	"bytes"
	"fmt"
	"math"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/codec/fastpb"
)

// These tests read the counters of the whole process, so none is parallel.

const (
	// noise covers what is allocated once in a call, such as an error.
	noise = 128
	// With slabs, decoding allocates at most batchFactor times as much, plus a first
	// slab for each type, plus a little more than a copy of the input.
	batchFactor = 4
	firstSlabs  = 2 << 10
)

type unmarshaler func(data []byte, m proto.Message) error

func unmarshalerFor(o fastpb.Options) unmarshaler {
	return func(data []byte, m proto.Message) error {
		_, err := o.Unmarshal(data, m)
		return err
	}
}

// steadyHeap stops the collector, and keeps the test with one processor's pools.
func steadyHeap(t *testing.T) {
	percent := debug.SetGCPercent(-1)
	processors := runtime.GOMAXPROCS(1)
	t.Cleanup(func() {
		runtime.GOMAXPROCS(processors)
		debug.SetGCPercent(percent)
	})
}

func memStats() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

// allocated returns how many bytes decoding takes once tables and pools are ready,
// with the message itself.
func allocated(unmarshal unmarshaler, mt protoreflect.MessageType, data []byte) int {
	least := math.MaxInt
	for range 3 {
		before := memStats().TotalAlloc
		_ = unmarshal(data, mt.New().Interface())
		least = min(least, int(memStats().TotalAlloc-before))
	}
	return least
}

// expectAllocation fails if decoding allocates more than limit, or with slabs more
// than the multiple of it that is allowed.
func expectAllocation(t *testing.T, name string, mt protoreflect.MessageType, data []byte, limit int) {
	t.Helper()
	plain := allocated(unmarshalerFor(fastpb.Options{}), mt, data)
	if plain > limit+noise {
		t.Errorf("%s: allocated %d bytes, want at most %d", name, plain, limit)
	}
	batched := allocated(unmarshalerFor(fastpb.Options{Batch: true}), mt, data)
	if batchLimit := batchFactor*limit + firstSlabs + len(data)*8/7; batched > batchLimit {
		t.Errorf("%s: allocated %d bytes with slabs, want at most %d", name, batched, batchLimit)
	}
}

// expectAllocations tries inputs at several sizes. Each may allocate factor times what
// package proto does for the reference with the same index.
func expectAllocations(t *testing.T, inputs, references []hostileInput, factor int) {
	t.Helper()
	steadyHeap(t)
	for i, input := range inputs {
		mt := typeNamed(input.typ)
		for _, n := range []int{1, 20, 70, 300, 1100} {
			limit := factor * allocated(proto.Unmarshal, mt, references[i].make(n))
			expectAllocation(t, fmt.Sprintf("%s, n=%d", input.name, n), mt, input.make(n), limit)
		}
		runtime.GC()
	}
}

func TestHostileInputAllocatesNoMore(t *testing.T) {
	expectAllocations(t, hostileInputs(), hostileInputs(), 1)
}

// A list gets room for some elements that are there but have not been decoded yet.
func TestMalformedInputAllocatesNoMoreThanIfItWereWhole(t *testing.T) {
	expectAllocations(t, cutShort(fieldZero), cutShort(nil), 1)
}

func TestMissingRequiredFieldAllocatesNoMoreThanTwice(t *testing.T) {
	expectAllocations(t, decodedTwice(), decodedTwice(), 2)
}

// The decoder looks ahead to size a list. So its capacities are not package proto's,
// and at some lengths it has grown once more, as package proto has at others.
func TestRunsOfAFieldAllocateNoMoreThanAStepOfGrowth(t *testing.T) {
	steadyHeap(t)
	mt := typeNamed(proto3Types)
	empty := allocated(proto.Unmarshal, mt, nil)
	for _, fd := range fieldsOf(mt.Descriptor()) {
		if !fd.IsList() && !fd.IsMap() {
			continue
		}
		smallest := record(fd.Number())
		if fd.IsList() && isPackable(fd) {
			smallest = newGenerator(0, 0).appendField(nil, fd, 0)
		}
		for _, n := range []int{1, 4, 8, 9, 32, 33, 34, 38, 70} {
			for _, first := range []int{n, min(n, 7)} {
				data := slices.Concat(bytes.Repeat(smallest, first), varint(1, 0), bytes.Repeat(smallest, n-first))
				limit := allocated(proto.Unmarshal, mt, data)
				if fd.IsList() {
					limit += limit - empty
				}
				expectAllocation(t, fmt.Sprintf("%d and %d of %s", first, n-first, fd.Name()), mt, data, limit)
			}
		}
	}
}

// pinned returns how many bytes stay alive for each part that is kept of a message.
func pinned(unmarshal unmarshaler, mt protoreflect.MessageType, data []byte, keep func(protoreflect.Message) any) int {
	kept := make([]any, 32)
	live := func() int {
		runtime.GC()
		runtime.GC() // The second one empties the pools.
		return int(memStats().HeapAlloc)
	}
	for i := range kept {
		m := mt.New()
		if err := unmarshal(bytes.Clone(data), m.Interface()); err != nil {
			panic(err)
		}
		kept[i] = keep(m)
	}
	with := live()
	clear(kept)
	without := live()
	runtime.KeepAlive(kept)
	return (with - without) / len(kept)
}

func TestKeptPartPinsNoMore(t *testing.T) {
	steadyHeap(t)
	mt := typeNamed(proto3Types)
	in := func(field protoreflect.Name, parts ...[]byte) []byte {
		return record(numberOf(proto3Types, field), parts...)
	}
	data := in("packed_int32", make([]byte, 100))
	for i := range 40 {
		text := fmt.Appendf(nil, "%d%s", i, strings.Repeat("x", 30))
		data = slices.Concat(data,
			in("repeated_string", text), in("repeated_bytes", text), in("optional_string", text),
			in("oneof_bytes", text), in("repeated_string_wrapper", record(1, text)),
			in("map_string_string", record(1, text), record(2, text)),
			in("optional_bytes", bytes.Repeat(text, 20)),
			in("optional_nested_message", varint(1, 1)), in("repeated_value", record(3, text)),
		)
	}
	for _, member := range []string{
		"OptionalString", "OptionalBytes", "OptionalNestedMessage", "OneofField", "PackedInt32",
		"RepeatedString", "RepeatedBytes", "RepeatedStringWrapper", "RepeatedValue", "MapStringString",
	} {
		keep := func(m protoreflect.Message) any {
			part := reflect.ValueOf(m.Interface()).Elem().FieldByName(member)
			switch {
			case strings.HasPrefix(member, "Repeated"):
				part = part.Index(20)
			case part.Kind() == reflect.Map:
				part = part.MapIndex(sortedKeys(part)[20])
			}
			return part.Interface()
		}
		// Small values share blocks of 16 bytes, with neighbours that are a matter of luck.
		want := pinned(proto.Unmarshal, mt, data, keep) + 16
		got := pinned(unmarshalerFor(fastpb.Options{}), mt, data, keep)
		batched := pinned(unmarshalerFor(fastpb.Options{Batch: true}), mt, data, keep)
		t.Logf("%s pins %d bytes, %d with slabs, and %d with package proto", member, got, batched, want-16)
		if got > want || got <= 0 {
			t.Errorf("%s pins %d bytes, want from 1 to %d", member, got, want)
		}
	}
}
