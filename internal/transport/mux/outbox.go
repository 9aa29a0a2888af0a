package mux

import (
	"sync"

	"github.com/godwit/godwit/internal/buffer"
)

// An outbox is one write: frames, and the large payloads between them.
type outbox struct {
	frames   *buffer.Buf
	loans    []loan
	borrowed int
	pieces   [][]byte
	rest     [][]byte // of pieces, after a write that took only some

	// These count frames that nothing else bounds.
	answers int // that the peer provoked
	resets  int
}

// A loan is data to be written from where it lies, after the first at bytes of
// the frames. Its owner, if any, is freed after the write.
type loan struct {
	at    int
	data  []byte
	owner *buffer.Buf
}

var outboxPool = sync.Pool{New: func() any { return new(outbox) }}

func newOutbox() *outbox {
	o, _ := outboxPool.Get().(*outbox)
	o.frames = buffer.Get(2 * copyLimit)
	return o
}

func (o *outbox) len() int {
	if o == nil {
		return 0
	}
	return o.frames.Len() + o.borrowed
}

func (o *outbox) borrow(data []byte, owner *buffer.Buf) {
	o.loans = append(o.loans, loan{at: o.frames.Len(), data: data, owner: owner})
	o.borrowed += len(data)
}

// vector returns the pieces still to be written, in order.
func (o *outbox) vector() [][]byte {
	if o.rest != nil {
		return o.rest
	}
	frames, from := o.frames.Bytes(), 0
	for _, l := range o.loans {
		if l.at > from {
			o.pieces = append(o.pieces, frames[from:l.at])
		}
		o.pieces = append(o.pieces, l.data)
		from = l.at
	}
	if from < len(frames) {
		o.pieces = append(o.pieces, frames[from:])
	}
	return o.pieces
}

// copyRest moves what is still to be written into a buffer of the outbox's own.
func (o *outbox) copyRest() {
	size := 0
	for _, p := range o.rest {
		size += len(p)
	}
	copied := buffer.Get(size)
	for _, p := range o.rest {
		copied.Append(p)
	}
	o.loans = append(o.loans, loan{owner: copied})
	o.rest = append(o.rest[:0], copied.Bytes())
}

func (o *outbox) free() {
	if o == nil {
		return
	}
	for _, l := range o.loans {
		l.owner.Free()
	}
	o.frames.Free()
	clear(o.loans)
	clear(o.pieces)
	*o = outbox{loans: o.loans[:0], pieces: o.pieces[:0]}
	outboxPool.Put(o)
}
