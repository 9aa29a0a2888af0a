package h2

import (
	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/mux"
)

const priorityLen = 5

// A partialBlock is a field block whose last frame has not come.
type partialBlock struct {
	first h2wire.FrameHeader
	bytes []byte
	// cost counts the frames' headers too, so empty frames cannot go on for ever.
	cost int
	// selfDependent is a fault that waits for the block, which may open the stream.
	selfDependent bool
}

func (r *parser) headers(h h2wire.FrameHeader, payload []byte) error {
	fragment, err := unpad(h, payload)
	if err != nil {
		return err
	}
	selfDependent := false
	if h.Has(h2wire.FlagPriority) {
		if len(fragment) < priorityLen {
			return sizeError(h)
		}
		selfDependent = h2wire.Uint31(fragment) == h.Stream
		fragment = fragment[priorityLen:]
	}
	if h.Has(h2wire.FlagEndHeaders) {
		return r.block(h, fragment, selfDependent)
	}
	r.partial = &partialBlock{first: h, bytes: append([]byte(nil), fragment...), cost: h.Length, selfDependent: selfDependent}
	return nil
}

// continuation applies section 6.10.
func (r *parser) continuation(h h2wire.FrameHeader, payload []byte) error {
	partial := r.partial
	switch {
	case partial == nil:
		return protocolError("CONTINUATION without HEADERS")
	case h.Type != h2wire.FrameContinuation || h.Stream != partial.first.Stream:
		return protocolError("frame of type %d inside the field block of stream %d", h.Type, partial.first.Stream)
	}
	partial.cost += h2wire.FrameHeaderLen + h.Length
	if partial.cost > r.decoder.MaxBlock() {
		return mux.Violationf(stream.EnhanceYourCalm, "field block is far above the limit of %d bytes", r.conn.Config().MaxHeaderListSize)
	}
	partial.bytes = append(partial.bytes, payload...)
	if !h.Has(h2wire.FlagEndHeaders) {
		return nil
	}
	r.partial = nil
	return r.block(partial.first, partial.bytes, partial.selfDependent)
}

func (r *parser) block(h h2wire.FrameHeader, wire []byte, selfDependent bool) error {
	block, err := r.decoder.Decode(wire)
	if err != nil {
		return mux.Violationf(stream.CompressionError, "%v", err)
	}
	if err := r.conn.OnBlock(h.Stream, block, h.Has(h2wire.FlagEndStream)); err != nil || !selfDependent {
		return err
	}
	return r.selfDependent(h.Stream)
}

// selfDependent applies RFC 7540, section 5.3.1, which RFC 9113 leaves as it was.
func (r *parser) selfDependent(id uint32) error {
	return r.conn.OnBadPriority(id, stream.ProtocolError, "a stream depends on itself")
}
