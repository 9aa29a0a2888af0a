//go:build !purego

package fastpb

import (
	"encoding/binary"
	"math/bits"

	"google.golang.org/protobuf/encoding/protowire"
)

// The decoder reads only through slices and decoder.word, which both check their bounds,
// so no input can make it read outside the input. A slice's capacity reaches to the
// input's end, which lets it load a whole word across the end of a value.

// These stand in place of an index.
const (
	stop    = -1 // The bytes are malformed, or decoding failed.
	unusual = -2 // The field is one for package proto.
)

// readVarint returns the varint at b[i] and the index after it.
func readVarint(b []byte, i int) (uint64, int) {
	if i+wordSize <= cap(b) {
		word := binary.LittleEndian.Uint64(b[i : i+wordSize])
		ends := ^word & highBits
		next := i + bits.TrailingZeros64(ends)>>3 + 1
		if ends != 0 && next <= len(b) {
			return unsevens(word & (ends ^ (ends - 1))), next
		}
	}
	v, size := protowire.ConsumeVarint(b[i:])
	if size < 0 {
		return 0, stop
	}
	return v, i + size
}

// shortVarint is readVarint where b[i] or b[i+1] is known to end the varint. Both
// lengths take the same steps, since the processor cannot guess which comes next.
func shortVarint(b []byte, i int) (uint64, int) {
	first, second := uint64(b[i]), uint64(b[i+1])
	continues := first >> 7
	return first&0x7f | second<<7&-continues, i + 1 + int(continues)
}

// unsevens joins the low seven bits of a word's bytes.
func unsevens(v uint64) uint64 {
	v = v&0x007f007f007f007f | v&0x7f007f007f007f00>>1
	v = v&0x00003fff00003fff | v&0x3fff00003fff0000>>2
	return v&0x000000000fffffff | v&0x0fffffff00000000>>4
}

// countVarints counts the bytes that end a varint.
func countVarints(b []byte) int {
	count := 0
	for ; len(b) >= wordSize; b = b[wordSize:] {
		count += bits.OnesCount64(^binary.LittleEndian.Uint64(b) & highBits)
	}
	for _, c := range b {
		count += int(^c >> 7)
	}
	return count
}

// readVarints fills a list from b, which has as many varints, and reports whether
// all are valid.
func readVarints[T uint32 | uint64](b []byte, list []T, zigzag bool) bool {
	i := 0
	for index := range list {
		var v uint64
		if i+1 < len(b) && b[i]&b[i+1] < 0x80 {
			v, i = shortVarint(b, i)
		} else {
			v, i = readVarint(b, i)
			if i == stop {
				return false
			}
		}
		list[index] = T(v)
	}
	if zigzag {
		for index, v := range list {
			list[index] = v>>1 ^ -(v & 1)
		}
	}
	return true
}

func readBools(b []byte, list []bool) bool {
	i := 0
	for index := range list {
		var v uint64
		v, i = readVarint(b, i)
		if i == stop {
			return false
		}
		list[index] = v != 0
	}
	return true
}

// readValue reads what follows a tag at b[i]: a number, or bytes that it returns as
// their length, and that end at the index that it returns. It does not read groups.
func readValue(wire protowire.Type, b []byte, i int) (uint64, int) {
	switch {
	case wire == protowire.VarintType:
		return readVarint(b, i)
	case wire == protowire.BytesType:
		size, start := readVarint(b, i)
		if start == stop || size > uint64(len(b)-start) {
			return 0, stop
		}
		return size, start + int(size)
	case wire == protowire.Fixed64Type && len(b)-i >= 8:
		return binary.LittleEndian.Uint64(b[i:]), i + 8
	case wire == protowire.Fixed32Type && len(b)-i >= 4:
		return uint64(binary.LittleEndian.Uint32(b[i:])), i + 4
	}
	return 0, stop
}

// maxLookahead bounds the elements that get room before they have been decoded.
const maxLookahead = 32

// countRun counts the whole records of field f that follow each other from b[i].
func countRun(f *field, b []byte, i int) int {
	tag := protowire.EncodeTag(f.number, f.wire)
	count := 0
	for i < len(b)-1 && count < maxLookahead {
		found, size := uint64(b[i]), int(b[i+1])
		if found < 0x80 && found != tag {
			break
		}
		if found < 0x80 && size < 0x80 && f.wire == protowire.BytesType {
			i += 2 + size
		} else {
			found, i = readVarint(b, i)
			if found != tag {
				break
			}
			_, i = readValue(f.wire, b, i)
		}
		if i == stop || i > len(b) {
			break
		}
		count++
	}
	return count
}
