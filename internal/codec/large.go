package codec

import (
	"google.golang.org/grpc/encoding"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/codec/fastpb"
)

// The protobuf codec saves a copy of a large field in each direction.

// Decode is c.Unmarshal of data that lies in owner, which may be nil. A field of
// bytes that is at least seven eighths of owner's memory keeps that memory, and
// owner is then disowned.
func Decode(c Codec, data []byte, owner *buffer.Buf, message any) error {
	builtIn, ok := c.(*protoCodec)
	if !ok || len(data) < buffer.MinFitted || owner == nil {
		return c.Unmarshal(data, message)
	}
	m := AsProto(message)
	if m == nil {
		return c.Unmarshal(data, message)
	}
	options := builtIn.optionsFor(m)
	options.Share = owner.Footprint() - owner.Footprint()/8
	shared, err := options.Unmarshal(data, m)
	if shared {
		owner.Disown()
	}
	return err
}

// EncodeWithGap is Encode, except that the buffer may have a gap for a large field.
func EncodeWithGap(c Codec, compressor encoding.Compressor, message any) (Encoded, error) {
	inner := c
	if memo, ok := c.(*Memo); ok {
		inner = memo.Codec
	}
	if _, ok := inner.(*protoCodec); ok && compressor == nil {
		c = gapped
	}
	return Encode(c, compressor, message)
}

var gapped Codec = &gapCodec{}

type gapCodec struct{ protoCodec }

func (c *gapCodec) Marshal(message any) (*buffer.Buf, error) {
	m := AsProto(message)
	if m == nil {
		return c.protoCodec.Marshal(message)
	}
	return fastpb.MarshalWithGap(m)
}
