package rest

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/httprule"
	"github.com/godwit/godwit/internal/protocol/unary"
)

// Marshal implements codec.Codec. It returns the part of a reply that is the body.
func (e *exchange) Marshal(message any) (*buffer.Buf, error) {
	reply := codec.AsProto(message)
	if reply == nil {
		return nil, fmt.Errorf("the reply is a %T, and REST needs a proto.Message", message)
	}
	b := e.binding
	if len(b.ResponseBody) == 0 && !b.RawResponse {
		return e.server.codec.Marshal(reply)
	}
	m := reply.ProtoReflect()
	if m.Descriptor().FullName() != b.Method.Output().FullName() {
		return nil, fmt.Errorf("the reply is a %s, and the schema has %s", m.Descriptor().FullName(), b.Method.Output().FullName())
	}
	for _, field := range b.ResponseBody {
		field = fieldOf(m, field)
		if httprule.SingleMessage(field) == nil {
			return e.server.encodeField(m, field)
		}
		m = m.Get(field).Message()
	}
	if !b.RawResponse {
		return e.server.codec.Marshal(m.Interface())
	}
	fields := m.Descriptor().Fields()
	e.rawType.CompareAndSwap(nil, new(m.Get(fields.ByNumber(rawTypeField)).String()))
	return buffer.From(m.Get(fields.ByNumber(rawDataField)).Bytes()), nil
}

// encodeField writes a response_body that is a scalar, a list or a map.
func (p *Server) encodeField(m protoreflect.Message, field protoreflect.FieldDescriptor) (*buffer.Buf, error) {
	out := buffer.Get(0)
	var err error
	switch value := m.Get(field); {
	case field.IsList():
		err = p.appendList(out, field, value.List())
	case field.IsMap():
		err = p.appendMap(out, field.MapValue(), value.Map())
	case field.HasPresence() && !m.Has(field):
		out.Append([]byte("null"))
	default:
		err = p.appendValue(out, field, value)
	}
	if err != nil {
		out.Free()
		return nil, err
	}
	return out, nil
}

func (p *Server) appendList(out *buffer.Buf, field protoreflect.FieldDescriptor, list protoreflect.List) error {
	out.Append([]byte("["))
	for i := range list.Len() {
		if i > 0 {
			out.Append([]byte(","))
		}
		if err := p.appendValue(out, field, list.Get(i)); err != nil {
			return err
		}
	}
	out.Append([]byte("]"))
	return nil
}

func (p *Server) appendMap(out *buffer.Buf, field protoreflect.FieldDescriptor, entries protoreflect.Map) error {
	values := make(map[string]protoreflect.Value, entries.Len())
	for key, value := range entries.Range {
		values[key.String()] = value
	}
	out.Append([]byte("{"))
	for i, key := range slices.Sorted(maps.Keys(values)) {
		if i > 0 {
			out.Append([]byte(","))
		}
		out.Append(append(unary.JSON(key), ':'))
		if err := p.appendValue(out, field, values[key]); err != nil {
			return err
		}
	}
	out.Append([]byte("}"))
	return nil
}

func (p *Server) appendValue(out *buffer.Buf, field protoreflect.FieldDescriptor, value protoreflect.Value) error {
	if field.Message() == nil {
		text, err := json.Marshal(p.plainValue(field, value))
		out.Append(text)
		return err
	}
	message, err := p.codec.Marshal(value.Message().Interface())
	if err != nil {
		return err
	}
	out.Append(message.Bytes())
	message.Free()
	return nil
}

// plainValue returns a scalar as package json should see it. Outside a message,
// grpc-gateway writes a 64-bit integer as a number.
func (p *Server) plainValue(field protoreflect.FieldDescriptor, value protoreflect.Value) any {
	switch field.Kind() {
	case protoreflect.EnumKind:
		if named := field.Enum().Values().ByNumber(value.Enum()); named != nil && !p.json.EnumNumbers {
			return named.Name()
		}
	case protoreflect.BytesKind:
		return append([]byte{}, value.Bytes()...)
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		switch v := value.Float(); {
		case math.IsNaN(v):
			return "NaN"
		case math.IsInf(v, 1):
			return "Infinity"
		case math.IsInf(v, -1):
			return "-Infinity"
		}
	}
	return value.Interface()
}
