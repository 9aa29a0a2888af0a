package codec

import (
	"bytes"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/buffer"
)

// ToV2 returns c as the codec with which a grpc.PreparedMsg encodes.
func ToV2(c Codec) encoding.CodecV2 { return asV2{c} }

type asV2 struct{ Codec }

func (c asV2) Marshal(message any) (mem.BufferSlice, error) {
	out, err := c.Codec.Marshal(message)
	if err != nil {
		return nil, err
	}
	defer out.Free()
	return mem.BufferSlice{mem.SliceBuffer(bytes.Clone(out.Bytes()))}, nil
}

func (c asV2) Unmarshal(data mem.BufferSlice, message any) error {
	return c.Codec.Unmarshal(data.Materialize(), message)
}

// marshal is c.Marshal, but for the two messages about which grpc-go asks no codec:
// a nil one, which is empty, and a prepared one.
func marshal(c Codec, message any) (*buffer.Buf, error) {
	if message == nil {
		return emptyMessage(c), nil
	}
	prepared, ok := message.(*grpc.PreparedMsg)
	if !ok {
		return c.Marshal(message)
	}
	data, err := adopt.PreparedBytes(prepared)
	if err != nil {
		return nil, err
	}
	return gather(data), nil
}

func emptyMessage(c Codec) *buffer.Buf {
	if memo, ok := c.(*Memo); ok {
		c = memo.Codec
	}
	if _, isJSON := c.(*jsonCodec); isJSON {
		return buffer.From([]byte("{}"))
	}
	return buffer.Get(0)
}
