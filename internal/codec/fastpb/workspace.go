//go:build !purego

package fastpb

import (
	"reflect"
	"slices"
	"sync"
	"unsafe"
)

const (
	// A smaller input has too few values to gain from slabs.
	minBatchInput = 512

	// A slab has room for at most slabGrowth times as many values as its class has
	// had so far, plus firstSlab bytes. So announcing much and sending little gains
	// nothing, and neither does what an earlier message held.
	slabGrowth = 3
	firstSlab  = 512
	maxSlab    = 16 << 10

	// Strings and bytes of up to maxSlabText bytes share slabs of up to textSlab bytes.
	maxSlabText = 1 << 10
	textSlab    = 8 << 10
)

// A workspace has the slabs of one Unmarshal. It forgets them at the end, so messages
// never share memory.
type workspace struct {
	slabs []slab // by class
	used  []int  // the classes that have a slab

	text     []byte // the latest slab of strings and bytes
	textUsed int
	textMade int // the room in that slab and those before it

	// fresh is where reflect puts a new slab, which is a slice of the class's type.
	fresh cell
}

// A slab is an array of values of one class, handed out from its end.
type slab struct {
	array unsafe.Pointer
	left  int
	made  int // how many values this slab and those before it have had room for
}

var workspaces = sync.Pool{New: func() any { return new(workspace) }}

func newWorkspace() *workspace {
	w, _ := workspaces.Get().(*workspace)
	return w
}

func (w *workspace) free() {
	for _, id := range w.used {
		w.slabs[id] = slab{}
	}
	w.used = w.used[:0]
	w.text = nil
	w.textUsed = 0
	w.textMade = 0
	workspaces.Put(w)
}

// carve returns n new values of a class.
func (d *decoder) carve(c *class, n int) unsafe.Pointer {
	if !d.hasRoom(c, n) {
		d.refill(c, n)
	}
	return d.take(c, n)
}

// hasRoom and take are the usual steps of carve, and small enough to be inlined.
func (d *decoder) hasRoom(c *class, n int) bool {
	return c.id < len(d.slabs) && d.slabs[c.id].left >= n
}

func (d *decoder) take(c *class, n int) unsafe.Pointer {
	s := &d.slabs[c.id]
	s.left -= n
	return unsafe.Add(s.array, s.left*c.size)
}

func (d *decoder) refill(c *class, n int) {
	w := d.space
	for len(w.slabs) <= c.id {
		w.slabs = append(w.slabs, slab{})
	}
	d.slabs = w.slabs
	s := &w.slabs[c.id]
	if s.made == 0 {
		w.used = append(w.used, c.id)
	}
	count := min(slabGrowth*s.made+firstSlab/c.size, maxSlab/c.size)
	if s.made > 0 {
		count = min(count, d.expected(s.made))
	}
	// Unlike MakeSlice, Grow gives all the room that the allocator has rounded up to.
	reflect.NewAt(c.slice, unsafe.Pointer(&w.fresh)).Elem().Grow(max(count, n))
	count = int(w.fresh.second)
	s.array = w.fresh.pointer
	w.fresh = cell{}
	s.made += count - s.left
	s.left = count
}

// expected guesses how much more is needed of something, since the rest of the
// input is likely to be like the part that has been decoded.
func (d *decoder) expected(soFar int) int {
	done := max(len(d.input)-d.rest, 1)
	return soFar*d.rest/done + soFar/16
}

// carveText returns size new bytes. At least maxShort bytes may be written there.
func (d *decoder) carveText(size int) []byte {
	w := d.space
	if w.textUsed+size+maxShort > len(w.text) {
		d.refillText(size)
	}
	start := w.textUsed
	w.textUsed += size
	return w.text[start:w.textUsed]
}

func (d *decoder) refillText(size int) {
	w := d.space
	room := d.rest / 2
	if w.textMade > 0 {
		room = min(d.expected(w.textMade), d.rest)
	}
	room = min(max(room, size)+maxShort, textSlab)
	w.text = slices.Grow([]byte(nil), room)
	w.text = w.text[:cap(w.text)]
	w.textUsed = 0
	w.textMade += len(w.text)
}
