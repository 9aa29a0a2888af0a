package openapi

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/godwit/godwit/internal/httprule"
)

// A schema is a JSON Schema. The zero value allows anything.
type schema struct {
	Ref                  string            `json:"$ref,omitempty"`
	Type                 string            `json:"type,omitempty"`
	Format               string            `json:"format,omitempty"`
	Description          string            `json:"description,omitempty"`
	Deprecated           bool              `json:"deprecated,omitempty"`
	ReadOnly             bool              `json:"readOnly,omitempty"`
	Pattern              string            `json:"pattern,omitempty"`
	Enum                 []json.RawMessage `json:"enum,omitempty"`
	AnyOf                []*schema         `json:"anyOf,omitempty"`
	Items                *schema           `json:"items,omitempty"`
	Properties           properties        `json:"properties,omitempty"`
	AdditionalProperties any               `json:"additionalProperties,omitempty"` // a *schema, or true
	Required             []string          `json:"required,omitempty"`
}

// properties keeps the order in which the schema declares its fields.
type properties []property

type property struct {
	name   string
	schema *schema
}

// MarshalJSON implements json.Marshaler.
func (p properties) MarshalJSON() ([]byte, error) {
	members := make([]string, len(p))
	for i, member := range p {
		object, err := json.Marshal(map[string]*schema{member.name: member.schema})
		if err != nil {
			return nil, err
		}
		members[i] = string(object[1 : len(object)-1])
	}
	return []byte("{" + strings.Join(members, ",") + "}"), nil
}

func orNull(s *schema) *schema { return &schema{AnyOf: []*schema{s, {Type: "null"}}} }

func (w *writer) fieldName(field protoreflect.FieldDescriptor) string {
	if w.options.ProtoNames {
		return field.TextName()
	}
	return field.JSONName()
}

// field returns the schema of a whole field, given that of one of its values.
func (w *writer) field(field protoreflect.FieldDescriptor, value func(protoreflect.FieldDescriptor) *schema) *schema {
	switch {
	case field.IsMap():
		return &schema{Type: "object", AdditionalProperties: value(field.MapValue())}
	case field.IsList():
		return &schema{Type: "array", Items: value(field)}
	}
	return value(field)
}

// value returns the schema of one of a field's values.
func (w *writer) value(field protoreflect.FieldDescriptor) *schema {
	switch field.Kind() {
	case protoreflect.BoolKind:
		return &schema{Type: "boolean"}
	case protoreflect.StringKind:
		return &schema{Type: "string"}
	case protoreflect.BytesKind:
		return &schema{Type: "string", Format: "byte"}
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return &schema{Type: "integer", Format: "int32"}
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return &schema{Type: "integer", Format: "uint32"}
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return &schema{Type: "string", Format: "int64"}
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return &schema{Type: "string", Format: "uint64"}
	case protoreflect.FloatKind, protoreflect.DoubleKind:
		return &schema{Type: "number", Format: field.Kind().String()}
	case protoreflect.EnumKind:
		return w.enum(field.Enum())
	}
	return w.message(field.Message())
}

// component returns a reference to a named schema, which define fills in the first time.
func (w *writer) component(d protoreflect.Descriptor, define func(*schema)) *schema {
	name := string(d.FullName())
	if w.doc.Components.Schemas[name] == nil {
		s := &schema{Description: comment(d), Deprecated: deprecated(d)}
		w.doc.Components.Schemas[name] = s // A message may hold itself.
		define(s)
	}
	return &schema{Ref: "#/components/schemas/" + name}
}

func (w *writer) enum(enum protoreflect.EnumDescriptor) *schema {
	if enum.FullName() == "google.protobuf.NullValue" {
		return &schema{Type: "null"}
	}
	return w.component(enum, func(s *schema) {
		s.Type = "string"
		if w.options.EnumNumbers {
			s.Type = "integer"
		}
		var legend []string
		for i := range enum.Values().Len() {
			value := enum.Values().Get(i)
			text := fmt.Sprintf("%q", value.Name())
			if w.options.EnumNumbers {
				text = fmt.Sprint(value.Number())
			}
			if isAlias := enum.Values().ByNumber(value.Number()) != value; !isAlias || !w.options.EnumNumbers {
				s.Enum = append(s.Enum, json.RawMessage(text))
			}
			if about := comment(value); about != "" || w.options.EnumNumbers {
				legend = append(legend, strings.TrimSuffix(fmt.Sprintf("- `%s` (%d): %s", value.Name(), value.Number(), about), ": "))
			}
		}
		s.Description = joinText(s.Description, strings.Join(legend, "\n"))
	})
}

func (w *writer) message(message protoreflect.MessageDescriptor) *schema {
	if s := w.wellKnown(message); s != nil {
		return s
	}
	return w.component(message, func(s *schema) {
		s.Type = "object"
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			s.Properties = append(s.Properties, property{w.fieldName(field), w.property(field)})
		}
	})
}

// property marks no field as required, since the path may supply it, a PATCH may leave
// it out, and the server's JSON may leave out its default value.
func (w *writer) property(field protoreflect.FieldDescriptor) *schema {
	s := w.field(field, w.value)
	// JSON with default values has null for such a field when it is not set.
	if field.HasPresence() && field.ContainingOneof() == nil {
		s = orNull(s)
	}
	s.Description, s.Deprecated = comment(field), deprecated(field)
	s.ReadOnly = behaves(field, annotations.FieldBehavior_OUTPUT_ONLY)
	if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
		s.Description = joinText(s.Description, fmt.Sprintf("At most one field of `%s` is set.", oneof.Name()))
	}
	return s
}

// wellKnown returns the schema of a type that has a JSON form of its own, or nil.
func (w *writer) wellKnown(message protoreflect.MessageDescriptor) *schema {
	if httprule.IsWrapper(message) {
		return w.value(message.Fields().Get(0))
	}
	switch message.FullName() {
	case "google.protobuf.Timestamp":
		return &schema{Type: "string", Format: "date-time"}
	case "google.protobuf.Duration":
		return &schema{Type: "string", Pattern: `^-?[0-9]+(\.[0-9]{1,9})?s$`}
	case "google.protobuf.FieldMask":
		return &schema{Type: "string"}
	case "google.protobuf.Empty":
		return &schema{Type: "object"}
	case "google.protobuf.Struct":
		return &schema{Type: "object", AdditionalProperties: true}
	case "google.protobuf.ListValue":
		return &schema{Type: "array", Items: new(schema)}
	case "google.protobuf.Value":
		return new(schema)
	case "google.protobuf.Any":
		return &schema{Type: "object", Properties: properties{{"@type", &schema{Type: "string"}}}, AdditionalProperties: true}
	}
	return nil
}

// behaves reports whether a field has a google.api.field_behavior.
func behaves(field protoreflect.FieldDescriptor, behavior annotations.FieldBehavior) bool {
	options := new(descriptorpb.FieldOptions)
	if httprule.ReadOptions(field, options) != nil {
		return false
	}
	behaviors, _ := proto.GetExtension(options, annotations.E_FieldBehavior).([]annotations.FieldBehavior)
	return slices.Contains(behaviors, behavior)
}
