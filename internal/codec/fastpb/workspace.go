//go:build !purego

package fastpb

import (
	"bytes"
	"math/bits"
	"reflect"
	"sync"
	"unsafe"
)

const (
	// A smaller input has too few values to gain from a workspace.
	minWorkspaceInput = 512

	// A slab has room for at most slabGrowth times as many values as its class has
	// had so far, plus firstSlab bytes. So announcing much and sending little gains
	// nothing, and neither does what an earlier message held.
	slabGrowth = 3
	firstSlab  = 512
	maxSlab    = 16 << 10

	// Strings and bytes of up to maxWindowed bytes point into a copy of windowSize
	// bytes of the input.
	maxWindowed = 1 << 10
	windowSize  = 8 << 10

	maxSlots = 1 << 10
)

// A workspace is what one Unmarshal remembers in order to allocate less often. It
// forgets all of it at the end, so messages never share memory.
type workspace struct {
	slabs []slab // by class
	used  []int  // the classes that have a slab

	window     []byte
	windowRest int // how much of the input lies from the window's start on

	slots     [maxSlots]string // recent strings, by their hash
	slotShift uint8
	slotsUsed bool
}

// A slab is an array of values of one class, handed out from its end.
type slab struct {
	array unsafe.Pointer
	left  int
	made  int // how many values this slab and those before it have had room for
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func newWorkspace(inputSize int) *workspace {
	w, _ := workspaces.Get().(*workspace)
	slots := min(inputSize/16, maxSlots)
	w.slotShift = uint8(65 - bits.Len(uint(slots)))
	return w
}

func (w *workspace) free() {
	for _, id := range w.used {
		w.slabs[id] = slab{}
	}
	w.used = w.used[:0]
	w.window = nil
	w.windowRest = 0
	if w.slotsUsed {
		clear(w.slots[:1<<(64-w.slotShift)])
		w.slotsUsed = false
	}
	workspaces.Put(w)
}

// slotFor returns where a string that starts and ends with these words is remembered.
func (w *workspace) slotFor(first, last uint64) *string {
	const golden = 0x9e3779b97f4a7c15
	w.slotsUsed = true
	hash := (first ^ bits.RotateLeft64(last, 29)) * golden
	return &w.slots[hash>>(w.slotShift&63)%maxSlots]
}

// carve returns n new values of a class.
func (d *decoder) carve(c *class, n int) unsafe.Pointer {
	slabs := d.space.slabs
	if c.id >= len(slabs) || slabs[c.id].left < n {
		d.refill(c, n)
		slabs = d.space.slabs
	}
	s := &slabs[c.id]
	s.left -= n
	return unsafe.Add(s.array, s.left*c.size)
}

func (d *decoder) refill(c *class, n int) {
	w := d.space
	for len(w.slabs) <= c.id {
		w.slabs = append(w.slabs, slab{})
	}
	s := &w.slabs[c.id]
	if s.made == 0 {
		w.used = append(w.used, c.id)
	}
	count := min(slabGrowth*s.made+firstSlab/c.size, maxSlab/c.size)
	if s.made > 0 {
		// The rest of the input is likely to be like the part that has been decoded.
		done := len(d.input) - d.rest
		count = min(count, s.made*d.rest/max(done, 1)+s.made/4)
	}
	count = max(count, n)
	s.array = reflect.MakeSlice(c.slice, count, count).UnsafePointer()
	s.made += count - s.left
	s.left = count
}

// window returns a copy of b, which is part of the input, within a copy of more.
func (d *decoder) window(b []byte) []byte {
	w := d.space
	start := w.windowRest - cap(b)
	if start < 0 && w.window != nil {
		// A map's value may come before its key. A window that went back for it
		// would be copied again at every level of nested maps.
		return bytes.Clone(b)
	}
	if start < 0 || start+len(b) > len(w.window) {
		w.window = bytes.Clone(b[:min(cap(b), windowSize)])
		w.windowRest = cap(b)
		start = 0
	}
	return w.window[start : start+len(b) : start+len(b)]
}
