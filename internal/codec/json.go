package codec

import (
	"errors"
	"fmt"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/codec/fastpb"
	"github.com/godwit/godwit/internal/codec/jsonwire"
)

// MaxJSONDepth bounds the nesting of a JSON message.
const MaxJSONDepth = 1000

// JSON is protobuf's canonical JSON mapping. Unknown fields are dropped, so that a
// newer peer can be understood, as it can in the binary encoding.
var JSON = NewJSON(JSONOptions{})

// JSONOptions are the choices that the mapping leaves open.
type JSONOptions struct {
	jsonwire.Style
	RejectUnknown bool
}

// NewJSON returns a JSON codec.
func NewJSON(options JSONOptions) Codec {
	batched := &jsonCodec{options: options, decoding: fastpb.Options{Batch: true}}
	batched.batched = batched
	return &jsonCodec{options: options, batched: batched}
}

type jsonCodec struct {
	options  JSONOptions
	decoding fastpb.Options
	batched  *jsonCodec
}

func (*jsonCodec) Name() string { return "json" }

func (c *jsonCodec) Marshal(message any) (*buffer.Buf, error) {
	m := AsProto(message)
	if m == nil {
		return nil, fmt.Errorf("json: failed to marshal, message is %T, want proto.Message", message)
	}
	if out := c.translate(m); out != nil {
		return out, nil
	}
	out := buffer.Get(1024)
	room := out.Spare()
	data, err := c.options.Protojson().MarshalAppend(room[:0], m)
	if err != nil {
		out.Free()
		return nil, err
	}
	out.Append(data) // in place, unless it outgrew the room
	return out, nil
}

// translate returns a message's JSON by way of its wire format, or nil.
func (c *jsonCodec) translate(m proto.Message) *buffer.Buf {
	plan := jsonwire.For(m.ProtoReflect().Descriptor())
	if plan == nil {
		return nil
	}
	wire, err := fastpb.MarshalSorted(m)
	if err != nil {
		return nil
	}
	defer wire.Free()
	out := buffer.Get(1024 + 2*wire.Len())
	data, ok := plan.AppendJSON(out.Spare()[:0], wire.Bytes(), c.options.Style)
	if !ok {
		out.Free()
		return nil
	}
	out.Append(data) // in place, unless it outgrew the room
	return out
}

// untranslate is Unmarshal by way of the wire format, if that can be done.
func (c *jsonCodec) untranslate(data []byte, m proto.Message) bool {
	plan := jsonwire.For(m.ProtoReflect().Descriptor())
	if plan == nil {
		return false
	}
	scratch := buffer.Get(len(data))
	defer scratch.Free()
	wire, ok := plan.AppendWire(scratch.Spare()[:0], data)
	if !ok {
		return false
	}
	_, err := c.decoding.Unmarshal(wire, m)
	return err == nil
}

func (c *jsonCodec) Unmarshal(data []byte, message any) error {
	m := AsProto(message)
	if m == nil {
		return fmt.Errorf("json: failed to unmarshal, message is %T, want proto.Message", message)
	}
	if len(data) == 0 {
		return errors.New("json: the message is empty; an empty object is {}")
	}
	if c.untranslate(data, m) {
		return nil
	}
	options := protojson.UnmarshalOptions{DiscardUnknown: !c.options.RejectUnknown, RecursionLimit: MaxJSONDepth}
	if err := options.Unmarshal(data, m); err != nil {
		return nameJSONField(err, data)
	}
	return nil
}
