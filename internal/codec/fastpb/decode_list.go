//go:build !purego

package fastpb

import (
	"slices"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
)

// element adds a record to the slice at at. The record's number, or the length of
// its bytes, is v, and input[i:end] follows. It returns the index after the record.
func (d *decoder) element(f *field, at unsafe.Pointer, v uint64, i, end int) int {
	b := d.input[:end]
	more := 0
	if list := (*cell)(at); list.first == list.second {
		more = 1 + countRun(f, b, i)
	}
	switch f.element {
	case kindMessage, kindGroup:
		if !d.canEnter(f.child) {
			return unusual
		}
		slot := &extend(d, (*[]unsafe.Pointer)(at), &pointers, 1, more)[0]
		if *slot != nil {
			f.child.recycle(*slot) // Only a recycled list has elements beyond its length.
		}
		if f.element == kindGroup {
			return d.child(f, slot, i, end)
		}
		return d.child(f, slot, i-int(v), i)
	case kindString:
		text, ok := d.text(f, b[i-int(v):i])
		if !ok {
			return unusual
		}
		extend(d, (*[]string)(at), &strings16, 1, more)[0] = text
	case kindBytes:
		slot := &extend(d, (*[][]byte)(at), &slices24, 1, more)[0]
		*slot = nil
		d.bytes(f, slot, b[i-int(v):i])
	default:
		storeNumber(f.element, d.extendNumbers(f.element, at, 1, more), 0, v)
	}
	return i
}

// emptySlot returns where the next message goes in the list at at, if it has room.
// It is the usual case of element, inlined for the ingest row of the benchmarks.
func (f *field) emptySlot(at unsafe.Pointer) *unsafe.Pointer {
	list := (*cell)(at)
	if f.element != kindMessage || list.first == list.second {
		return nil
	}
	slot := (*unsafe.Pointer)(unsafe.Add(list.pointer, list.first*wordSize))
	if *slot != nil {
		return nil // It holds a message to recycle.
	}
	return slot
}

// packed adds the numbers in b to the slice at at, and reports whether they are well formed.
func (d *decoder) packed(f *field, at unsafe.Pointer, b []byte) bool {
	if len(b) == 0 {
		return true
	}
	if f.element.wire() != protowire.VarintType {
		size := int(f.element.size())
		if len(b)%size != 0 {
			return false
		}
		array := d.extendNumbers(f.element, at, len(b)/size, len(b)/size)
		copy(unsafe.Slice((*byte)(array), len(b)), b)
		return true
	}
	if b[len(b)-1] >= 0x80 {
		return false
	}
	count := countVarints(b)
	array := d.extendNumbers(f.element, at, count, count)
	switch f.element.size() {
	case 1:
		return readBools(b, unsafe.Slice((*bool)(array), count))
	case 4:
		return readVarints(b, unsafe.Slice((*uint32)(array), count), f.element == kindSint32)
	default:
		return readVarints(b, unsafe.Slice((*uint64)(array), count), f.element == kindSint64)
	}
}

// storeNumber sets an element of an array to the number that v stands for.
func storeNumber(k kind, array unsafe.Pointer, i int, v uint64) {
	switch k {
	case kindBool:
		*(*bool)(unsafe.Add(array, i)) = v != 0
	case kindInt32, kindUint32, kindFixed32:
		*(*uint32)(unsafe.Add(array, 4*i)) = uint32(v)
	case kindSint32:
		*(*int32)(unsafe.Add(array, 4*i)) = int32(protowire.DecodeZigZag(uint64(uint32(v))))
	case kindSint64:
		*(*int64)(unsafe.Add(array, 8*i)) = protowire.DecodeZigZag(v)
	default:
		*(*uint64)(unsafe.Add(array, 8*i)) = v
	}
}

// extendNumbers is extend for any kind of number. It returns the first new one.
func (d *decoder) extendNumbers(k kind, at unsafe.Pointer, n, room int) unsafe.Pointer {
	switch k.size() {
	case 1:
		return unsafe.Pointer(&extend(d, (*[]uint8)(at), &numbers1, n, room)[0])
	case 4:
		return unsafe.Pointer(&extend(d, (*[]uint32)(at), &numbers4, n, room)[0])
	default:
		return unsafe.Pointer(&extend(d, (*[]uint64)(at), &numbers8, n, room)[0])
	}
}

// extend lengthens a list by n elements and returns them. If they do not fit, it
// makes room for at least the given number of new ones.
func extend[T any](d *decoder, list *[]T, c *class, n, room int) []T {
	held := len(*list)
	switch {
	case held+n <= cap(*list):
	case held > 0 || room > maxLookahead: // More may follow, so use all of the allocation.
		*list = slices.Grow(*list, room)
	case d.Batch:
		*list = unsafe.Slice((*T)(d.carve(c, room)), room)
	default:
		*list = make([]T, room)
	}
	*list = (*list)[:held+n]
	return (*list)[held:]
}
