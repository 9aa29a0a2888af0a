package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/httprule"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/unary"
)

// The fields of google.api.HttpBody.
const (
	rawTypeField = 1
	rawDataField = 2
)

// Unmarshal implements codec.Codec. It makes a request of its body, path and query.
func (e *exchange) Unmarshal(body []byte, message any) error {
	m := codec.AsProto(message)
	if m == nil {
		return fmt.Errorf("the request is a %T, and REST needs a proto.Message", message)
	}
	if err := e.decode(body, m); err != nil {
		return &protocol.BadRequestError{Err: err}
	}
	return nil
}

func (e *exchange) decode(body []byte, message proto.Message) error {
	b, m := e.binding, message.ProtoReflect()
	if m.Descriptor().FullName() != b.Method.Input().FullName() {
		return fmt.Errorf("the handler reads a %s, and the schema has %s", m.Descriptor().FullName(), b.Method.Input().FullName())
	}
	var form string
	if e.form {
		form, body = string(body), nil
	}
	proto.Reset(message)
	if b.HasBody {
		err := e.decodeBody(body, m)
		if err != nil && b.RawBody {
			return fmt.Errorf("body: %w; send raw data with a content type such as %s", err, untypedBytes)
		}
		if err != nil {
			return fmt.Errorf("body: %w", err)
		}
	}
	for i, field := range b.Variables {
		text := b.Template.Value(b.Template.Variables[i], e.path)
		if err := setFromPath(m, field, text); err != nil {
			return fmt.Errorf("path: field %s: %w", field, err)
		}
	}
	if b.TakesQuery && len(form)+len(e.query) > 0 {
		if err := setParameters(m, b, form, e.query); err != nil {
			return err
		}
	}
	return proto.CheckInitialized(message)
}

func (e *exchange) decodeBody(body []byte, request protoreflect.Message) error {
	b := e.binding
	if b.Body.Message(b.Method.Input()) == nil {
		return e.decodeField(body, reach(request, b.Body[:len(b.Body)-1]), b.Body.Last())
	}
	m := reach(request, b.Body)
	if e.raw {
		fields := m.Descriptor().Fields()
		contentType := strings.ToValidUTF8(e.stream.Request().Get("content-type"), "")
		m.Set(fields.ByNumber(rawTypeField), protoreflect.ValueOfString(contentType))
		m.Set(fields.ByNumber(rawDataField), protoreflect.ValueOfBytes(bytes.Clone(body)))
		return nil
	}
	if !isBlank(body) {
		if err := e.server.codec.Unmarshal(body, m.Interface()); err != nil {
			return err
		}
	}
	if b.Mask == nil {
		return nil
	}
	return inferMask(reach(request, httprule.FieldPath{b.Mask}), body, m.Descriptor())
}

// decodeField decodes a body that is a scalar, a list or a map, as its field's value
// in the JSON of parent.
func (e *exchange) decodeField(body []byte, parent protoreflect.Message, field protoreflect.FieldDescriptor) error {
	if isBlank(body) {
		if field.HasPresence() { // Like a message, it is then set and empty.
			field = fieldOf(parent, field)
			parent.Set(field, parent.NewField(field))
		}
		return nil
	}
	// Otherwise the body could close its value and go on to set other fields.
	if !json.Valid(body) {
		return fmt.Errorf("field %s: %w", field.Name(), errNotOneValue)
	}
	if bytes.Contains(body, null) {
		body = nullsAsZeros(body, field)
	}
	object := slices.Concat([]byte(`{"`+field.TextName()+`":`), body, []byte("}"))
	return e.server.codec.Unmarshal(object, parent.Interface())
}

var null = []byte("null")

// nullsAsZeros rewrites the JSON of a list or a map of scalars. grpc-gateway reads such
// a body with package json, to which an element of null is the zero value. Any other
// body is returned as it is, for the codec to judge.
func nullsAsZeros(body []byte, field protoreflect.FieldDescriptor) []byte {
	element := field
	if field.IsMap() {
		element = field.MapValue()
	}
	zero := json.RawMessage("0")
	switch element.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return body
	case protoreflect.StringKind, protoreflect.BytesKind:
		zero = json.RawMessage(`""`)
	case protoreflect.BoolKind:
		zero = json.RawMessage("false")
	}
	var list []json.RawMessage
	var entries map[string]json.RawMessage
	switch {
	case field.IsList() && json.Unmarshal(body, &list) == nil:
		for i, value := range list {
			if bytes.Equal(value, null) {
				list[i] = zero
			}
		}
		return unary.JSON(list)
	case field.IsMap() && json.Unmarshal(body, &entries) == nil:
		for key, value := range entries {
			if bytes.Equal(value, null) {
				entries[key] = zero
			}
		}
		return unary.JSON(entries)
	}
	return body
}

var errNotOneValue = errors.New("the text is not one JSON value")

func isBlank(body []byte) bool { return len(bytes.TrimLeft(body, jsonSpace)) == 0 }

// setFromPath replaces whatever the body gave a field. A list's values have commas between them.
func setFromPath(request protoreflect.Message, path httprule.FieldPath, text string) error {
	m := reach(request, path[:len(path)-1])
	field := fieldOf(m, path.Last())
	if !field.IsList() {
		return setText(m, field, text)
	}
	if strings.Count(text, ",") >= MaxParameters {
		return fmt.Errorf("it has more than %d values", MaxParameters)
	}
	m.Clear(field)
	for item := range strings.SplitSeq(text, ",") {
		if err := appendText(m, field, item); err != nil {
			return err
		}
	}
	return nil
}

// reach returns the message that a path leads to, making those on the way.
func reach(m protoreflect.Message, path httprule.FieldPath) protoreflect.Message {
	for _, field := range path {
		m = m.Mutable(fieldOf(m, field)).Message()
	}
	return m
}

// fieldOf returns m's own descriptor of a field. Old generated code and dynamic
// messages have other descriptors than those in the registry.
func fieldOf(m protoreflect.Message, field protoreflect.FieldDescriptor) protoreflect.FieldDescriptor {
	if own := m.Descriptor(); own != field.ContainingMessage() {
		return own.Fields().ByNumber(field.Number())
	}
	return field
}
