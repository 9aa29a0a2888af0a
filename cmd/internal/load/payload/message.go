package payload

import (
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/runtime/protoiface"
	"google.golang.org/protobuf/types/known/emptypb"
)

// Message and Reply are protobuf messages whose marshalling only moves bytes.
// A codec of our own would do the same, but a client must assume that such a
// codec keeps what it is given, and so copies every request and reply once more.

// Message is a request, already in the encoding it is sent in.
type Message struct {
	opaque
	data []byte
}

// Bytes returns the encoded message, which the caller must not change.
func (m *Message) Bytes() []byte { return m.data }

// ProtoReflect implements proto.Message.
func (m *Message) ProtoReflect() protoreflect.Message { return m }

// Interface implements protoreflect.Message.
func (m *Message) Interface() protoreflect.ProtoMessage { return m }

// Reply receives a message without decoding it.
type Reply struct {
	opaque
	Keep  bool // copy the message into Bytes; otherwise it is not even read
	Bytes []byte
	Empty bool // the message has no fields; this is known even without Keep
	// Reuse lets the next message overwrite Bytes, which spares large replies an allocation each.
	Reuse bool
}

// room returns where to append the next message.
func (r *Reply) room() []byte {
	if r.Reuse {
		return r.Bytes[:0]
	}
	return []byte{}
}

// ProtoReflect implements proto.Message.
func (r *Reply) ProtoReflect() protoreflect.Message { return r }

// Interface implements protoreflect.Message.
func (r *Reply) Interface() protoreflect.ProtoMessage { return r }

// Reset keeps proto.Unmarshal from clearing the message by reflection.
func (*Reply) Reset() {}

// opaque is the part of protoreflect.Message that marshalling uses. The nil
// interface beneath it makes any other use fail loudly.
type opaque struct{ protoreflect.Message }

func (opaque) IsValid() bool                     { return true }
func (opaque) ProtoMethods() *protoiface.Methods { return &opaqueMethods }

func (opaque) Descriptor() protoreflect.MessageDescriptor {
	return (*emptypb.Empty)(nil).ProtoReflect().Descriptor()
}

var opaqueMethods = protoiface.Methods{
	Size: func(in protoiface.SizeInput) protoiface.SizeOutput {
		return protoiface.SizeOutput{Size: len(in.Message.(*Message).data)}
	},
	Marshal: func(in protoiface.MarshalInput) (protoiface.MarshalOutput, error) {
		return protoiface.MarshalOutput{Buf: append(in.Buf, in.Message.(*Message).data...)}, nil
	},
	Unmarshal: func(in protoiface.UnmarshalInput) (protoiface.UnmarshalOutput, error) {
		reply := in.Message.(*Reply)
		reply.Empty = len(in.Buf) == 0
		if reply.Keep {
			reply.Bytes = append(reply.room(), in.Buf...)
		}
		return protoiface.UnmarshalOutput{Flags: protoiface.UnmarshalInitialized}, nil
	},
	CheckInitialized: func(protoiface.CheckInitializedInput) (protoiface.CheckInitializedOutput, error) {
		return protoiface.CheckInitializedOutput{}, nil
	},
}
