package mux

import (
	"math/bits"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/envelope"
)

const (
	// A stream that gets this much in large frames is taken to be receiving a
	// large message. Its buffer grows towards the message's size by up to
	// largeGrowth, so that little is copied twice, and memory still follows the
	// bytes received.
	largeMessage = 16_000
	largeGrowth  = 8
)

// An inbox holds the bytes that a stream has received and its reader has not
// taken. Each message of buffer.MinFitted or more gets a buffer to itself, as far
// as the inbox can guess where messages end. A wrong guess costs only a copy.
type inbox struct {
	whole   *wholeMessages // nil until there has been one
	filling *buffer.Buf    // what follows them
}

type wholeMessages struct {
	buffers []*buffer.Buf
	size    int
}

// A forecast is what a stream knows of the bytes to come.
type forecast struct {
	want      int   // by a waiting reader, or 0
	remaining int64 // of a content-length, after the data at hand, or -1
}

func (in *inbox) len() int {
	if in.whole == nil {
		return in.filling.Len()
	}
	return in.whole.size + in.filling.Len()
}

func (in *inbox) hasWhole() bool { return in.whole != nil && in.whole.size > 0 }

func (in *inbox) add(data []byte, f forecast) {
	if in.filling.Len()+len(data) < largeMessage {
		in.filling = extend(in.filling, data, 0)
		return
	}
	for {
		expected := in.expectedSize(data, f)
		missing := expected - int64(in.filling.Len())
		endsInData := expected >= buffer.MinFitted && missing >= 0 && missing < int64(len(data))
		if !endsInData {
			in.filling = extend(in.filling, data, expected)
			return
		}
		in.push(extend(in.filling, data[:missing], expected))
		in.filling = nil
		data = data[missing:]
	}
}

// expectedSize guesses the size of the message that the filling buffer begins.
func (in *inbox) expectedSize(data []byte, f forecast) int64 {
	held := in.filling.Len()
	body := int64(held+len(data)) + f.remaining
	wanted := f.want >= largeMessage && !in.hasWhole()
	switch {
	case wanted && f.remaining >= 0:
		return min(int64(f.want), body)
	case wanted:
		return int64(f.want)
	case f.remaining >= 0:
		return body
	case held > 0:
		return envelope.Size(in.filling.Bytes())
	}
	return envelope.Size(data)
}

// extend takes b, which may be nil, and returns it with data added. It is likely to
// reach the expected size.
func extend(b *buffer.Buf, data []byte, expected int64) *buffer.Buf {
	if b == nil || len(b.Spare()) < len(data) {
		b = enlarge(b, len(data), expected)
	}
	b.Append(data)
	return b
}

func enlarge(b *buffer.Buf, more int, expected int64) *buffer.Buf {
	size := b.Len() + more
	if size >= largeMessage && more > copyLimit {
		step := int64(largeGrowth)<<(bits.Len(uint(max(size, 1<<14)))-1) + buffer.Slack
		size = max(size, int(min(step, expected)))
	}
	switch {
	case int64(size) == expected && size >= buffer.MinFitted:
		return buffer.Fit(b, size)
	case b == nil:
		return buffer.Get(size)
	}
	b.Reserve(size - b.Len())
	return b
}

func (in *inbox) push(message *buffer.Buf) {
	if in.whole == nil {
		in.whole = new(wholeMessages)
	}
	in.whole.buffers = append(in.whole.buffers, message)
	in.whole.size += message.Len()
}

func (in *inbox) first() *buffer.Buf {
	if in.hasWhole() {
		return in.whole.buffers[0]
	}
	return in.filling
}

// pop removes the first buffer, and returns it or nil.
func (in *inbox) pop() *buffer.Buf {
	first := in.first()
	if !in.hasWhole() {
		in.filling = nil
		return first
	}
	in.whole.buffers[0] = nil
	in.whole.buffers = in.whole.buffers[1:]
	in.whole.size -= first.Len()
	return first
}

// take adds to held, which may be nil, until that has want bytes or the inbox is empty.
func (in *inbox) take(held *buffer.Buf, want int) *buffer.Buf {
	if held == nil {
		held = in.pop()
	}
	for held.Len() < want && in.len() > 0 {
		next := in.first()
		data := next.Bytes()
		if want >= buffer.MinFitted {
			data = data[:min(len(data), want-held.Len())]
		}
		held = extend(held, data, int64(want))
		if len(data) == next.Len() {
			in.pop().Free()
			continue
		}
		next.Discard(len(data))
		if in.hasWhole() {
			in.whole.size -= len(data)
		}
	}
	return held
}

func (in *inbox) drop() {
	for in.first() != nil {
		in.pop().Free()
	}
}
