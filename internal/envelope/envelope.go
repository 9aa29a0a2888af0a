// Package envelope frames messages with the flag byte and 32-bit length that
// gRPC, gRPC-Web and Connect streams share. It does not know what flags mean.
package envelope

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
)

// PrefixLen is the size of the flag byte and the length.
const PrefixLen = 5

// A TooLargeError reports a message above the reader's limit.
type TooLargeError struct {
	Size  int64
	Limit int
}

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("received message larger than max (%d vs. %d)", e.Size, e.Limit)
}

// Wrap puts the prefix in front of a message.
func Wrap(message *buffer.Buf, flags byte) {
	size := message.Len()
	prefix := message.Prepend(PrefixLen)
	prefix[0] = flags
	binary.BigEndian.PutUint32(prefix[1:], uint32(size))
}

// Size returns the length of the envelope that p starts with, prefix included,
// or 0 if p is too short to say.
func Size(p []byte) int64 {
	if len(p) < PrefixLen {
		return 0
	}
	return PrefixLen + int64(binary.BigEndian.Uint32(p[1:]))
}

// A Reader splits a stream into messages. The zero value is ready.
type Reader struct {
	buf *buffer.Buf
	err error // what follows buf
}

// Next returns the next message, valid until Next or Release is called. It
// returns io.EOF between messages and io.ErrUnexpectedEOF inside one.
func (r *Reader) Next(src stream.Receiver, limit int) (flags byte, message []byte, err error) {
	if err := r.fill(src, PrefixLen); err != nil {
		return 0, nil, err
	}
	prefix := r.buf.Bytes()
	flags = prefix[0]
	size := Size(prefix) - PrefixLen
	limit = min(limit, math.MaxInt-PrefixLen)
	if size > int64(limit) {
		return flags, nil, &TooLargeError{Size: size, Limit: limit}
	}
	total := PrefixLen + int(size)
	if err := r.fill(src, total); err != nil {
		return flags, nil, err
	}
	message = r.buf.Bytes()[PrefixLen:total:total]
	r.buf.Discard(total)
	return flags, message, nil
}

// Owner returns the buffer that holds the last message, until Release.
func (r *Reader) Owner() *buffer.Buf { return r.buf }

func (r *Reader) fill(src stream.Receiver, want int) error {
	if r.buf.Len() >= want {
		return nil
	}
	r.Release()
	if r.err == nil {
		r.buf, r.err = src.Recv(r.buf, want)
		if r.buf.Len() >= want {
			return nil
		}
	}
	if r.buf.Len() > 0 && errors.Is(r.err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return r.err
}

// Release ends the use of the last message, and frees the buffer if nothing
// follows it there. A Reader needs no other closing.
func (r *Reader) Release() {
	if r.buf != nil && r.buf.Len() == 0 {
		r.buf.Free()
		r.buf = nil
	}
}
