package codec

import (
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
)

// seedInputs calls add with short encodings of the rich types, and their indices.
func seedInputs(add func(index uint16, data []byte)) {
	for i := range 4 * len(richNames) {
		g := newGenerator(0, uint64(i))
		g.left = 12
		add(uint16(2*i), g.appendFields(nil, typeAt(2*i).Descriptor(), 0))
	}
}

func FuzzUnmarshal(f *testing.F) {
	seedInputs(func(index uint16, data []byte) { f.Add(index, uint8(index/2), data) })
	f.Fuzz(func(t *testing.T, index uint16, options uint8, data []byte) {
		mt := typeAt(int(index))
		o := everyOption[int(options)%len(everyOption)]
		compareUnmarshal(t, mt, data, nil, o)
		compareUnmarshal(t, mt, slices.Concat(padding, data), slices.Concat(data, data), o)
	})
}

// The message is as much of data as package proto can decode, with values that only
// Go code can make. A second one comes from the seed alone.
func FuzzMarshal(f *testing.F) {
	seedInputs(func(index uint16, data []byte) { f.Add(index, uint64(index), data) })
	f.Fuzz(func(t *testing.T, index uint16, seed uint64, data []byte) {
		mt := typeAt(int(index))
		g := newGenerator(seed, 0)
		decoded := mt.New().Interface()
		if proto.Unmarshal(data, decoded) != nil {
			// Package proto panics on the lazy fields that a failed decoding leaves.
			_ = proto.UnmarshalOptions{NoLazyDecoding: true}.Unmarshal(data, decoded)
		}
		for _, m := range []proto.Message{decoded, g.message(mt)} {
			compareMarshal(t, m)
			g.roughen(m)
			compareMarshal(t, m)
		}
	})
}
