//go:build !purego

package fastpb

import (
	"cmp"
	"slices"
	"unsafe"
)

// maxPooledPairs bounds what an idle encoder keeps after a large map.
const maxPooledPairs = 1024

// entries writes the map at at. The two commonest types of map are written as they
// are visited, and stop at the last entry, which saves a scan of the empty slots.
func (e *encoder) entries(f *field, at unsafe.Pointer, n int) int {
	m := f.mapping
	switch {
	case e.sorted || m.key.kind != kindString:
		return e.collectedEntries(f, at, n)
	case m.value.kind == kindString:
		entries := *(*map[string]string)(at)
		left := len(entries)
		for key, value := range entries {
			before := n
			n = e.text(m.value, value, n)
			n = e.text(m.key, key, n)
			n = e.head(f, uint64(n-before), n)
			left--
			if left == 0 {
				break
			}
		}
	case m.value.kind == kindMessage:
		entries := *(*map[string]unsafe.Pointer)(at)
		left := len(entries)
		for key, value := range entries {
			before := n
			n = e.message(m.value.child, value, n)
			n = e.head(m.value, uint64(n-before), n)
			n = e.text(m.key, key, n)
			n = e.head(f, uint64(n-before), n)
			left--
			if left == 0 {
				break
			}
		}
	default:
		return e.collectedEntries(f, at, n)
	}
	return n
}

// collectedEntries copies a map's entries to pairs, and writes each as a message.
func (e *encoder) collectedEntries(f *field, at unsafe.Pointer, n int) int {
	outer := len(e.pairs)
	e.pairs = f.mapping.collect(f.mapping, at, e.pairs)
	pairs := e.pairs[outer:]
	if e.sorted {
		slices.SortFunc(pairs, f.mapping.compare)
	}
	for i := len(pairs) - 1; i >= 0; i-- {
		before := n
		n = e.message(f.child, unsafe.Pointer(&pairs[i]), n)
		n = e.head(f, uint64(n-before), n)
	}
	clear(e.pairs[outer:])
	e.pairs = e.pairs[:outer]
	return n
}

func (m *mapping) compare(a, b pair) int {
	switch {
	case m.key.kind == kindString:
		return cmp.Compare(*(*string)(unsafe.Pointer(&a.key)), *(*string)(unsafe.Pointer(&b.key)))
	case !m.signed:
		return cmp.Compare(a.key.first, b.key.first)
	case m.key.kind.size() == 4:
		return cmp.Compare(int32(a.key.first), int32(b.key.first))
	default:
		return cmp.Compare(int64(a.key.first), int64(b.key.first))
	}
}
