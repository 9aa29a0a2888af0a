package buffer

// A gap is a run of a buffer's contents that has room there, but still lies in the
// message that was encoded. A transport can write it from that place and save the
// copy. The 128k and 1m rows of the headline benchmark pay for it.
//
// A buffer with a gap takes only Len, Prepend, Cut, Fill and Free, and must not
// outlive the call in which the message was given to be sent.
type gap struct {
	at     int // in mem
	source []byte
}

// MinGap is the least size that is worth a gap. Smaller messages gain more from
// sharing a write with others.
const MinGap = 64 << 10

// SetGap says that the contents from offset on are those of source.
func (b *Buf) SetGap(offset int, source []byte) { b.gap = gap{b.start + offset, source} }

// HasGap reports whether the buffer, which may be nil, has a gap.
func (b *Buf) HasGap() bool { return b != nil && len(b.gap.source) > 0 }

// Fill copies the bytes of any gap into the buffer, which may be nil.
func (b *Buf) Fill() {
	if b.HasGap() {
		copy(b.mem[b.gap.at:], b.gap.source)
		b.gap = gap{}
	}
}

// Cut discards up to n bytes, and returns them from where they lie. It stops at
// either edge of a gap.
func (b *Buf) Cut(n int) []byte {
	run := b.Bytes()
	inGap := b.HasGap() && b.start == b.gap.at
	if inGap {
		run = b.gap.source
	} else if b.HasGap() {
		run = run[:b.gap.at-b.start]
	}
	n = min(n, len(run))
	b.start += n
	if inGap {
		b.gap = gap{b.start, run[n:]}
	}
	return run[:n]
}
