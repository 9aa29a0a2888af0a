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
	// Other bytes are kept in chunks of this size, so that no buffer is much larger
	// than its contents, and each is freed as soon as it has been read.
	chunkSize = 64 << 10
	// Once so much is unread, messages get no buffers of their own. Those that are
	// reused can be twice a message's size.
	maxFittedBacklog = 2 << 20
)

// An inbox holds the bytes that a stream has received and its reader has not
// taken. Each message of buffer.MinFitted or more gets a buffer to itself, as far
// as the inbox can guess where messages end. A wrong guess costs only a copy.
type inbox struct {
	full    *fullBuffers // nil until there has been one
	filling *buffer.Buf  // what follows them
	// adrift says that filling is not known to begin with a message.
	adrift bool
	// tookMessage says that the last take returned one large message, or its beginning.
	tookMessage bool
}

type fullBuffers struct {
	buffers []fullBuffer
	size    int
}

type fullBuffer struct {
	*buffer.Buf
	message bool // It is one large message, and not a chunk.
}

// A forecast is what a stream knows of the bytes to come.
type forecast struct {
	want      int   // by a waiting reader, or 0
	remaining int64 // of a content-length, after the data at hand, or -1
	window    int   // bounds what can come while no reader waits
}

func (in *inbox) len() int { return in.fullLen() + in.filling.Len() }

func (in *inbox) fullLen() int {
	if in.full == nil {
		return 0
	}
	return in.full.size
}

// reserved is len, with the room that has been set aside for what a reader wants.
func (in *inbox) reserved(want int) int {
	if in.filling == nil {
		return in.len()
	}
	return max(in.len(), min(in.filling.Footprint(), want))
}

// resume has an empty inbox add to what a reader holds of its next message.
func (in *inbox) resume(held *buffer.Buf) {
	in.filling.Free()
	in.filling, in.adrift = held, false
}

func (in *inbox) add(data []byte, f forecast) {
	if in.filling.Len()+len(data) < largeMessage && in.fullLen() == 0 {
		in.filling = extend(in.filling, data, 0)
		return
	}
	for len(data) > 0 {
		expected := in.expectedSize(data, f)
		if expected >= buffer.MinFitted && expected >= int64(in.filling.Len()) {
			data = in.addToMessage(data, expected, f)
		} else {
			data = in.addToChunk(data, expected)
		}
	}
}

// addToMessage returns the data that follows a message of the expected size.
func (in *inbox) addToMessage(data []byte, expected int64, f forecast) []byte {
	missing := expected - int64(in.filling.Len())
	likely := expected
	if f.want == 0 {
		likely = min(expected, int64(f.window))
	}
	if missing >= int64(len(data)) {
		in.filling = extend(in.filling, data, likely)
		return nil
	}
	in.filling = extend(in.filling, data[:missing], likely)
	in.push(true)
	return data[missing:]
}

// addToChunk returns the data for which the chunk had no room. A chunk that is
// expected to hold one message is made large enough for it.
func (in *inbox) addToChunk(data []byte, expected int64) []byte {
	size := chunkSize
	if expected < buffer.MinFitted {
		size = max(size, int(expected))
	}
	// The bytes around a message of exactly a chunk's size fit in the slack.
	room := size + buffer.Slack - in.filling.Len()
	if room <= 0 {
		in.push(false)
		in.adrift = true
		return data
	}
	if in.filling == nil && in.adrift && in.fullLen() > 0 {
		in.filling = buffer.Get(chunkSize)
	}
	n := min(len(data), room)
	in.filling = extend(in.filling, data[:n], min(expected, int64(size)))
	return data[n:]
}

// expectedSize guesses the size of the message that the filling buffer begins, or is 0.
func (in *inbox) expectedSize(data []byte, f forecast) int64 {
	held := in.filling.Len()
	body := int64(held+len(data)) + f.remaining
	wanted := f.want >= largeMessage && in.fullLen() == 0
	switch {
	case wanted && f.remaining >= 0:
		return min(int64(f.want), body)
	case wanted:
		return int64(f.want)
	case in.adrift || in.fullLen() >= maxFittedBacklog:
		return 0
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

// push moves the filling buffer behind the full ones.
func (in *inbox) push(message bool) {
	if in.full == nil {
		in.full = new(fullBuffers)
	}
	in.full.buffers = append(in.full.buffers, fullBuffer{in.filling, message})
	in.full.size += in.filling.Len()
	in.filling = nil
}

func (in *inbox) first() *buffer.Buf {
	if in.fullLen() > 0 {
		return in.full.buffers[0].Buf
	}
	return in.filling
}

// pop removes the first buffer, which may be nil.
func (in *inbox) pop() fullBuffer {
	if in.fullLen() == 0 {
		return in.popFilling()
	}
	first := in.full.buffers[0]
	in.full.buffers[0] = fullBuffer{}
	in.full.buffers = in.full.buffers[1:]
	in.full.size -= first.Len()
	return first
}

func (in *inbox) popFilling() fullBuffer {
	taken := in.filling
	in.filling = nil
	if taken.Len() < largeMessage {
		in.adrift = in.adrift || taken.Len() > 0
		return fullBuffer{Buf: taken}
	}
	size := envelope.Size(taken.Bytes())
	message := !in.adrift && size >= buffer.MinFitted && size >= int64(taken.Len())
	in.adrift = in.adrift || size != int64(taken.Len())
	return fullBuffer{taken, message}
}

// take adds to held, which may be nil, until that has want bytes or the inbox is
// empty. It copies no more than is wanted, so the result is larger only if it is one
// of the inbox's own buffers.
func (in *inbox) take(held *buffer.Buf, want int) *buffer.Buf {
	in.tookMessage = false
	if held.Len() == 0 && in.len() > 0 {
		held.Free()
		first := in.pop()
		held, in.tookMessage = first.Buf, first.message
	}
	for held.Len() < want && in.len() > 0 {
		next := in.first()
		data := next.Bytes()[:min(next.Len(), want-held.Len())]
		held = extend(held, data, int64(want))
		if len(data) == next.Len() {
			in.pop().Free()
			continue
		}
		if in.fullLen() > 0 {
			in.full.size -= len(data)
		} else {
			in.adrift = true
		}
		next.Discard(len(data))
	}
	return held
}

func (in *inbox) drop() {
	for in.first() != nil {
		in.pop().Free()
	}
}
