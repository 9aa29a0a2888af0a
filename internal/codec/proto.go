package codec

import (
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/codec/fastpb"
)

// Proto is the protobuf codec. Its results are those of proto.Marshal and
// proto.Unmarshal.
var Proto Codec = &protoCodec{}

var (
	protoBatched         = &protoCodec{fastpb.Options{Batch: true}}
	protoRecycled        = &protoCodec{fastpb.Options{Recycled: true}}
	protoBatchedRecycled = &protoCodec{fastpb.Options{Batch: true, Recycled: true}}
)

// Batched returns the form of a built-in codec that decodes into slabs. A user's
// codec allocates as it likes, and is returned as it is.
func Batched(c Codec) Codec {
	if c == Proto {
		return protoBatched
	}
	if json, ok := c.(*jsonCodec); ok {
		return json.batched
	}
	return c
}

// Recycling returns the form of the protobuf codec for messages from vtprotobuf's
// pools, which decodes into the memory of their lists and bytes. Any other codec
// is returned as it is.
func Recycling(c Codec) Codec {
	switch c {
	case Proto:
		return protoRecycled
	case protoBatched:
		return protoBatchedRecycled
	}
	return c
}

type protoCodec struct{ options fastpb.Options }

func (*protoCodec) Name() string { return "proto" }

func (*protoCodec) Marshal(message any) (*buffer.Buf, error) {
	m := AsProto(message)
	if m == nil {
		return nil, fmt.Errorf("proto: failed to marshal, message is %T, want proto.Message", message)
	}
	return fastpb.Marshal(m)
}

func (c *protoCodec) Unmarshal(data []byte, message any) error {
	m := AsProto(message)
	if m == nil {
		return fmt.Errorf("failed to unmarshal, message is %T, want proto.Message", message)
	}
	_, err := c.optionsFor(m).Unmarshal(data, m)
	return err
}

// optionsFor leaves the memory of a message alone unless its type has a pool.
func (c *protoCodec) optionsFor(m proto.Message) fastpb.Options {
	options := c.options
	if options.Recycled {
		_, options.Recycled = m.(interface{ ResetVT() })
	}
	return options
}

// AsProto returns a message of either protobuf API as a proto.Message, or nil.
func AsProto(message any) proto.Message {
	switch m := message.(type) {
	case proto.Message:
		return m
	case protoadapt.MessageV1:
		return protoadapt.MessageV2Of(m)
	}
	return nil
}
