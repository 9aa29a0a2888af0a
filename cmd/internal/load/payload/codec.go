package payload

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/godwit/godwit/cmd/internal/load/schema"
)

// Codec is the encoding of a run's messages on the wire.
type Codec struct {
	JSON  bool
	Types *schema.Schema
}

// CallOptions make a client send a *Message and receive a *Reply in c's encoding.
func (c *Codec) CallOptions() []grpc.CallOption {
	if c.JSON {
		return []grpc.CallOption{grpc.ForceCodecV2(verbatimJSON{})}
	}
	return nil
}

// verbatimJSON names the content type of messages that are JSON already.
type verbatimJSON struct{}

func (verbatimJSON) Name() string { return "json" }

func (verbatimJSON) Marshal(v any) (mem.BufferSlice, error) {
	message, ok := v.(*Message)
	if !ok {
		return nil, fmt.Errorf("cannot send a %T", v)
	}
	return mem.BufferSlice{mem.SliceBuffer(message.data)}, nil
}

func (verbatimJSON) Unmarshal(data mem.BufferSlice, v any) error {
	reply, ok := v.(*Reply)
	if !ok {
		return fmt.Errorf("cannot receive into a %T", v)
	}
	reply.Empty = data.Len() <= len("{}")
	if reply.Keep {
		reply.Bytes = slices.Grow(reply.room(), data.Len())[:data.Len()]
		data.CopyTo(reply.Bytes)
	}
	return nil
}

// Decode reads raw, in c's encoding, as a message of type md.
func (c *Codec) Decode(md protoreflect.MessageDescriptor, raw []byte) (proto.Message, error) {
	message := dynamicpb.NewMessage(md)
	if c.JSON {
		return message, protojson.UnmarshalOptions{Resolver: c.Types, DiscardUnknown: true}.Unmarshal(raw, message)
	}
	return message, proto.UnmarshalOptions{Resolver: c.Types}.Unmarshal(raw, message)
}

// Digest identifies a message whichever codec and server it came from. It
// returns the SHA-256, in hex, and the size of its deterministic encoding.
func Digest(message proto.Message) (digest string, size int, err error) {
	wire, err := proto.MarshalOptions{Deterministic: true}.Marshal(message)
	if err != nil {
		return "", 0, err
	}
	return fmt.Sprintf("%x", sha256.Sum256(wire)), len(wire), nil
}

// fromWire turns binary protobuf into a Message in c's encoding.
func (c *Codec) fromWire(md protoreflect.MessageDescriptor, wire []byte) (*Message, error) {
	if c.JSON {
		message, err := (&Codec{Types: c.Types}).Decode(md, wire)
		if err != nil {
			return nil, err
		}
		wire, err = (protojson.MarshalOptions{Resolver: c.Types}).Marshal(message)
		if err != nil {
			return nil, err
		}
	}
	return &Message{data: wire}, nil
}
