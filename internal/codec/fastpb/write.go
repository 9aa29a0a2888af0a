//go:build !purego

package fastpb

import (
	"encoding/binary"
	"math/bits"
	"unsafe"

	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/buffer"
)

// A writer fills memory from its end towards its start. Its methods take the number
// of bytes written so far, n, and return the new number, which keeps n in a
// register and stays true when the memory is replaced.
//
// Each store is preceded by a check of n against limit, with lengths that were read
// once. So a message that changes meanwhile cannot cause a store outside memory.
type writer struct {
	memory []byte
	last   unsafe.Pointer // the last word of memory
	limit  int            // While n is at most this, margin more bytes can be stored.
	grown  *buffer.Buf    // the owner of memory, once scratch has been outgrown

	// One large field may be left as a gap in the buffer.
	mayGap  bool
	gap     string
	gapFrom int // how far from the end of memory the gap starts

	unsized proto.Message // the whole message, until its size has been asked
	scratch []byte
}

const (
	// margin holds a varint of ten bytes, and a tag that is stored as a whole word.
	margin = 24
	// A message of up to scratchSize bytes is written there and then copied to a
	// buffer of its size.
	scratchSize = 32 << 10
	// A string of ownBuffer bytes that would be most of the message skips that copy.
	ownBuffer = 4 << 10
	// Beyond askSize bytes, growing again and again costs more than a sizing pass.
	askSize = 4 << 20
)

func (w *writer) use(memory []byte) {
	w.memory = memory
	w.last = unsafe.Pointer(&memory[len(memory)-wordSize])
	w.limit = len(memory) - margin
}

// grow makes room for more bytes beyond the n written.
func (w *writer) grow(n, more int) {
	size := n + n/2 + more
	if n >= askSize && w.unsized != nil {
		size = max(n+more, proto.Size(w.unsized))
		w.unsized = nil
	}
	next := buffer.Get(size + margin)
	memory := next.Spare()
	copy(memory[len(memory)-n:], w.written(n))
	w.grown.Free()
	w.grown = next
	w.use(memory)
}

func (w *writer) written(n int) []byte { return w.memory[len(w.memory)-n:] }

// take returns the n bytes written, and readies the writer for another message.
func (w *writer) take(n int) *buffer.Buf {
	out := w.grown
	if out == nil {
		return buffer.From(w.written(n))
	}
	out.Extend(len(w.memory))
	out.Discard(len(w.memory) - n)
	if w.gap != "" {
		out.SetGap(n-w.gapFrom, unsafe.Slice(unsafe.StringData(w.gap), len(w.gap)))
		w.gap = ""
	}
	w.grown = nil
	w.use(w.scratch)
	return out
}

// store puts a word in front of what is written. The caller counts as many of its
// last bytes as it means, and the rest will be overwritten.
func (w *writer) store(n int, word uint64) { store64(unsafe.Add(w.last, -n), word) }

// head writes a field's tag followed by a varint, which is its value or its length.
func (w *writer) head(f *field, v uint64, n int) int {
	if n > w.limit {
		w.grow(n, 0)
	}
	if v < 1<<56 {
		word, size := spread(v)
		w.store(n, word)
		n += size
	} else {
		n = w.longVarint(v, n)
	}
	w.store(n, f.tag)
	return n + int(f.tagSize)
}

func (w *writer) varint(v uint64, n int) int {
	if n > w.limit {
		w.grow(n, 0)
	}
	if v >= 1<<56 {
		return w.longVarint(v, n)
	}
	word, size := spread(v)
	w.store(n, word)
	return n + size
}

const highBits = 0x8080808080808080

// spread returns the varint of v, which is below 1<<56, in a word's last bytes.
func spread(v uint64) (word uint64, size int) {
	size = (bits.Len64(v|1)*9 + 64) >> 6
	return (sevens(v)<<(uint(-8*size)&63) | highBits>>8), size
}

// shortLimit is the least number whose varint has three bytes.
const shortLimit = 1 << 14

// spreadShort is spread in fewer steps, for a number below shortLimit.
func spreadShort(v uint64) (word uint64, size int) {
	continues := (v + shortLimit - 0x80) >> 14
	both := v&0x7f | continues<<7 | v>>7<<8
	return both << ((56 - 8*continues) & 63), 1 + int(continues)
}

// sevens moves each seven of a number's low 56 bits into a byte.
func sevens(v uint64) uint64 {
	v = v&0x000000000fffffff | v&0x00fffffff0000000<<4
	v = v&0x00003fff00003fff | v&0x0fffc0000fffc000<<2
	return v&0x007f007f007f007f | v&0x3f803f803f803f80<<1
}

// longVarint writes a varint of nine or ten bytes, for which there is room.
func (w *writer) longVarint(v uint64, n int) int {
	top := v >> 56
	if top < 0x80 {
		w.store(n, top<<56)
		n++
	} else {
		w.store(n, 1<<56|top<<48)
		n += 2
	}
	w.store(n, sevens(v)|highBits)
	return n + 8
}

// fixed writes a field's tag followed by the last size bytes of word.
func (w *writer) fixed(f *field, word uint64, size, n int) int {
	if n > w.limit {
		w.grow(n, 0)
	}
	w.store(n, word)
	w.store(n+size, f.tag)
	return n + size + int(f.tagSize)
}

// raw writes bytes of the message as they are, or leaves the gap for them.
func (w *writer) raw(s string, n int) int {
	isMostOfMessage := len(s) >= ownBuffer && len(s) > n && w.grown == nil
	if n+len(s) > w.limit || isMostOfMessage {
		w.grow(n, len(s))
	}
	n += len(s)
	isGap := w.mayGap && w.gap == "" && len(s) >= buffer.MinGap
	if isGap { // It is never in scratch, which is smaller than any gap.
		w.gap = s
		w.gapFrom = n
	} else {
		copy(w.written(n), s)
	}
	return n
}

func load32(p unsafe.Pointer) uint32 { return binary.LittleEndian.Uint32((*[4]byte)(p)[:]) }

func load64(p unsafe.Pointer) uint64 { return binary.LittleEndian.Uint64((*[8]byte)(p)[:]) }

func store64(p unsafe.Pointer, word uint64) { binary.LittleEndian.PutUint64((*[8]byte)(p)[:], word) }

// move64 copies the word at an offset, and returns it.
func move64(to, from unsafe.Pointer, offset int) uint64 {
	word := load64(unsafe.Add(from, offset))
	store64(unsafe.Add(to, offset), word)
	return word
}
