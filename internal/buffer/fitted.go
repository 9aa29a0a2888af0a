package buffer

import "sync"

// A large message is received into a buffer of its own size. If it turns out to be
// one field of bytes, the decoded message keeps that buffer in place of a copy.
// The 128k and 1m rows of the headline benchmark pay for it.

// MinFitted is the least size that is worth a buffer of its own. Below it, the
// rounding to whole pages adds more garbage than the copy costs.
const MinFitted = 96 << 10

// fittedPools hold the fitted buffers that nothing kept. They are apart from the
// others so that they stay empty while every message keeps its buffer.
var fittedPools [len(pools)]sync.Pool

// Fit takes b, which may be nil, and returns its contents in a buffer with room for
// size bytes in all. If that buffer is new, it has little more room than that.
func Fit(b *Buf, size int) *Buf {
	fitted := getFitted(size)
	fitted.Append(b.Bytes())
	b.Free()
	return fitted
}

func getFitted(size int) *Buf {
	class := classOf(size)
	if class >= len(pools) {
		return Get(size)
	}
	pool := &fittedPools[class]
	b, ok := pool.Get().(*Buf)
	switch {
	case !ok:
		b = &Buf{mem: allocateFitted(size), pool: pool}
	case len(b.mem) < Headroom+size:
		// Buffers of this class are being reused, so one that fits all is best.
		b.mem = allocateFitted(classSize(class))
	}
	b.start, b.end = Headroom, Headroom
	return b
}

// allocateFitted is allocate for a large buffer that is only received into, so that
// what its memory held before is neither read nor sent.
func allocateFitted(n int) []byte { return uncleared(skew + n)[skew-Headroom:] }

// Footprint returns the size of the memory that a slice of the contents would pin.
func (b *Buf) Footprint() int { return len(b.mem) }

// Disown leaves the buffer's memory to the garbage collector, so that slices of it
// stay valid for ever. The buffer is used and freed as before, except that nothing
// may be prepended or truncated.
func (b *Buf) Disown() { b.disowned = true }
