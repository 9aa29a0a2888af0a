//go:build !purego

package fastpb

import (
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// list writes one record for each element of the slice at at.
func (e *encoder) list(f *field, at unsafe.Pointer, n int) int {
	switch f.element {
	case kindMessage:
		list := *(*[]unsafe.Pointer)(at)
		for i := len(list) - 1; i >= 0; i-- {
			before := n
			n = e.message(f.child, list[i], n)
			n = e.head(f, uint64(n-before), n)
		}
	case kindString:
		list := *(*[]string)(at)
		for i := len(list) - 1; i >= 0; i-- {
			n = e.text(f, list[i], n)
		}
	case kindBytes:
		for _, data := range slices.Backward(*(*[][]byte)(at)) {
			n = e.text(f, unsafe.String(unsafe.SliceData(data), len(data)), n)
		}
	case kindGroup:
		for _, p := range slices.Backward(*(*[]unsafe.Pointer)(at)) {
			n = e.group(f, p, n)
		}
	case kindFixed32:
		for _, v := range slices.Backward(*(*[]uint32)(at)) {
			n = e.fixed(f, uint64(v)<<32, 4, n)
		}
	case kindFixed64:
		for _, v := range slices.Backward(*(*[]uint64)(at)) {
			n = e.fixed(f, v, 8, n)
		}
	default:
		list := *(*cell)(at)
		for i := int(list.first) - 1; i >= 0; i-- {
			n = e.head(f, varintAt(f.element, list.pointer, i), n)
		}
	}
	return n
}

// packed writes the numbers of the slice at at as one record.
func (e *encoder) packed(f *field, at unsafe.Pointer, n int) int {
	before := n
	switch f.element {
	case kindInt32, kindSint32:
		n = writeVarints(&e.writer, *(*[]int32)(at), f.element == kindSint32, n)
	case kindVarint64, kindSint64:
		n = writeVarints(&e.writer, *(*[]int64)(at), f.element == kindSint64, n)
	case kindUint32:
		n = writeVarints(&e.writer, *(*[]uint32)(at), false, n)
	default: // These are stored as they are encoded.
		list := *(*cell)(at)
		n = e.run(unsafe.String((*byte)(list.pointer), list.first*uint64(f.element.size())), n)
	}
	return e.head(f, uint64(n-before), n)
}

func writeVarints[T int32 | uint32 | int64](w *writer, list []T, zigzag bool, n int) int {
	for i := len(list) - 1; i >= 0; i-- {
		v := uint64(list[i])
		if zigzag {
			v = protowire.EncodeZigZag(int64(v))
		}
		if v < shortLimit && n <= w.limit {
			word, size := spreadShort(v)
			w.store(n, word)
			n += size
		} else {
			n = w.varint(v, n)
		}
	}
	return n
}

// varintAt returns the varint that stands for an element of an array.
func varintAt(k kind, array unsafe.Pointer, i int) uint64 {
	switch k {
	case kindBool:
		return uint64(*(*uint8)(unsafe.Add(array, i)))
	case kindInt32:
		return uint64(*(*int32)(unsafe.Add(array, 4*i)))
	case kindUint32:
		return uint64(*(*uint32)(unsafe.Add(array, 4*i)))
	case kindSint32:
		return protowire.EncodeZigZag(int64(*(*int32)(unsafe.Add(array, 4*i))))
	case kindSint64:
		return protowire.EncodeZigZag(*(*int64)(unsafe.Add(array, 8*i)))
	default:
		return *(*uint64)(unsafe.Add(array, 8*i))
	}
}
