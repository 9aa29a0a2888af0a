// Package meter keeps the sizes of a call's latest messages, for the adapters
// that report them. It serves both ends of a call, and knows neither.
package meter

import (
	"reflect"
	"sync"

	"google.golang.org/grpc/encoding"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
)

// Sizes are the lengths of one message, without its framing.
type Sizes struct {
	Plain      int
	Compressed int // zero if the message was not compressed
}

// A Meter is safe for concurrent use. Its zero value is ready.
type Meter struct {
	mu             sync.Mutex // guards the fields below
	sent, received Sizes
	ahead          encodedAhead
}

// An encodedAhead is a message that was encoded before the call asked for it.
type encodedAhead struct {
	message     proto.Message // nil if there is none
	compression string
	encoded     codec.Encoded
}

// Sent returns the sizes of the message that was last encoded.
func (m *Meter) Sent() Sizes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sent
}

// Received returns the sizes of the message that was last decoded.
func (m *Meter) Received() Sizes {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.received
}

// NoteReceived records a message that had length bytes once decompressed.
func (m *Meter) NoteReceived(message protocol.Message, length int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.received = sizesOf(length, len(message.Data), message.Compressed)
}

func sizesOf(plain, onWire int, compressed bool) Sizes {
	if !compressed {
		return Sizes{Plain: plain}
	}
	return Sizes{Plain: plain, Compressed: onWire}
}

// Encode is codec.EncodeWithGap that records the result's sizes.
func (m *Meter) Encode(c codec.Codec, compressor encoding.Compressor, message any) (codec.Encoded, error) {
	encoded, found := m.takeAhead(compressor, message)
	if found {
		return encoded, nil
	}
	encoded, err := codec.EncodeWithGap(c, compressor, message)
	if err != nil {
		return encoded, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent = sizesOf(encoded.Length, encoded.Buf.Len(), encoded.Compressed)
	return encoded, nil
}

// Measure records the sizes of a unary call's message, which the call will encode
// later. If the caller knows that the message stays unchanged until then, the
// encoding is kept for Encode, so that the work is done once.
func (m *Meter) Measure(c codec.Codec, compressor encoding.Compressor, message any, unchanged bool) {
	// Other types may not bear being encoded twice, or being compared.
	generated, isProto := message.(proto.Message)
	if !isProto || reflect.TypeOf(message).Kind() != reflect.Pointer {
		return
	}
	encoded, err := m.Encode(c, compressor, message)
	if err != nil {
		return // The call meets the same error, and reports it.
	}
	if !unchanged {
		encoded.Buf.Free()
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ahead = encodedAhead{generated, NameOf(compressor), encoded}
}

func (m *Meter) takeAhead(compressor encoding.Compressor, message any) (codec.Encoded, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ahead := m.ahead
	m.ahead = encodedAhead{}
	fits := ahead.message != nil && any(ahead.message) == message && ahead.compression == NameOf(compressor)
	if !fits {
		ahead.encoded.Buf.Free()
		return codec.Encoded{}, false
	}
	return ahead.encoded, true
}

// NameOf returns a compressor's name, which for nil is "identity".
func NameOf(compressor encoding.Compressor) string {
	if compressor == nil {
		return encoding.Identity
	}
	return compressor.Name()
}
