// Package buffer owns the pooled, size-classed byte buffers that carry
// messages between sockets and codecs. It knows nothing of what they hold.
package buffer

import (
	"math/bits"
	"sync"
)

// Headroom is how many bytes Prepend can add to a buffer fresh from Get.
const Headroom = 16

const (
	minShift = 8  // the smallest class holds 256 bytes
	maxShift = 25 // buffers above 32 MiB are left to the garbage collector
)

var pools [maxShift - minShift + 1]sync.Pool

// A Buf is a run of bytes with one owner. Passing it to a function that says
// it takes the buffer ends the caller's use of it and of every slice of it.
// A nil *Buf is empty, and Bytes, Len and Free accept it.
type Buf struct {
	mem        []byte
	start, end int
	pool       *sync.Pool // nil if the buffer is too large for one
	disowned   bool
	gap        gap
}

// Slack lets a payload of exactly a power of two stay in its class once it has
// gained field tags and a length prefix.
const Slack = 64

// Get returns an empty buffer with room for at least n bytes.
func Get(n int) *Buf {
	class := classOf(n)
	if class >= len(pools) {
		return &Buf{mem: allocate(n), start: Headroom, end: Headroom}
	}
	b, ok := pools[class].Get().(*Buf)
	if !ok {
		b = &Buf{mem: allocate(classSize(class)), pool: &pools[class]}
	}
	b.start, b.end = Headroom, Headroom
	return b
}

func classOf(n int) int { return max(bits.Len(uint(max(n-Slack, 1)-1)), minShift) - minShift }

func classSize(class int) int { return 1<<(class+minShift) + Slack }

// Large allocations start on a page, as the kernel's socket buffers do, and AMD
// processors copy four times slower to an address that is 1 to 31 bytes further
// into its page than the source. So such buffers start in the middle of a page.
// The 128k and 1m rows of the headline benchmark pay for it.
const (
	pageAligned = 32 << 10
	skew        = 2 << 10
)

func allocate(n int) []byte {
	if n < pageAligned {
		return make([]byte, Headroom+n)
	}
	return make([]byte, skew+n)[skew-Headroom:]
}

// From returns a buffer holding a copy of p.
func From(p []byte) *Buf {
	b := Get(len(p))
	b.Append(p)
	return b
}

// Free returns the buffer to its pool.
func (b *Buf) Free() {
	if b == nil {
		return
	}
	if b.start < 0 {
		panic("buffer: freed twice")
	}
	used := max(b.end, Headroom)
	b.start, b.end = -1, -1 // Any later use is out of range.
	if b.disowned {
		return
	}
	poison(b.mem[:used])
	if b.gap.source != nil {
		b.gap = gap{}
	}
	if b.pool != nil {
		b.pool.Put(b)
	}
}

// Bytes returns the contents, valid until the buffer grows or is freed.
func (b *Buf) Bytes() []byte {
	if b == nil {
		return nil
	}
	return b.mem[b.start:b.end:b.end]
}

// Len returns the number of bytes held.
func (b *Buf) Len() int {
	if b == nil {
		return 0
	}
	return b.end - b.start
}

// Spare returns the unused room after the contents. Extend claims what was
// written there.
func (b *Buf) Spare() []byte { return b.mem[b.end:] }

// Reserve makes room for n more bytes, at least doubling when it must grow.
func (b *Buf) Reserve(n int) {
	if n > len(b.mem)-b.end {
		b.grow(n)
	}
}

func (b *Buf) grow(n int) {
	size := b.Len()
	other := Get(max(size+n, 2*(size-Slack)))
	other.end += copy(other.Spare(), b.Bytes())
	*b, *other = *other, *b
	other.Free()
}

// Extend lengthens the contents by n bytes and returns them.
func (b *Buf) Extend(n int) []byte {
	b.Reserve(n)
	b.end += n
	return b.mem[b.end-n : b.end : b.end]
}

// Append adds a copy of p.
func (b *Buf) Append(p []byte) { copy(b.Extend(len(p)), p) }

// Write is Append as an io.Writer. It never fails.
func (b *Buf) Write(p []byte) (int, error) {
	b.Append(p)
	return len(p), nil
}

// Prepend adds n bytes before the contents and returns them. See Headroom.
func (b *Buf) Prepend(n int) []byte {
	b.start -= n
	return b.mem[b.start : b.start+n]
}

// Discard drops the first n bytes.
func (b *Buf) Discard(n int) { b.start += n }

// Truncate keeps the first n bytes.
func (b *Buf) Truncate(n int) { b.end = b.start + n }
