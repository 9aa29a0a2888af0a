package godwitdiff

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/url"
	"regexp"
	"strings"
	"testing"
	"time"

	"google.golang.org/genproto/googleapis/api/annotations"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/anypb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// dice makes messages and requests from a seed. It reads the rules by itself, so
// that no fault of Godwit's can shape them.
type dice struct{ *rand.Rand }

func newDice(seed uint64) dice { return dice{rand.New(rand.NewPCG(seed, 0))} }

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func newMessage(descriptor protoreflect.MessageDescriptor) protoreflect.Message {
	messageType, err := protoregistry.GlobalTypes.FindMessageByName(descriptor.FullName())
	if err != nil {
		panic(err)
	}
	return messageType.New()
}

func (d dice) word() string {
	return pick(d, "a", "plain", "two words", "é<&>\"", "1+1=2", "50%", "x_y")
}

func (d dice) wellKnown(name protoreflect.FullName) proto.Message {
	switch name {
	case "google.protobuf.Timestamp":
		return timestamppb.New(time.Unix(d.Int64N(4e9), pick[int64](d, 0, 5e8, 123456789)))
	case "google.protobuf.Duration":
		return durationpb.New(time.Duration(d.Int64N(1e13) - 1e12))
	case "google.protobuf.FieldMask":
		return &fieldmaskpb.FieldMask{Paths: []string{"a", "b.c"}}
	case "google.protobuf.Value":
		return structpb.NewStringValue(d.word())
	case "google.protobuf.Struct":
		inner := &structpb.Struct{Fields: map[string]*structpb.Value{"b": structpb.NewNumberValue(1)}}
		return &structpb.Struct{Fields: map[string]*structpb.Value{"a": structpb.NewStructValue(inner), "c": structpb.NewNullValue()}}
	case "google.protobuf.Any":
		return &anypb.Any{TypeUrl: "type.googleapis.com/google.protobuf.Duration", Value: []byte{8, 1}}
	}
	return nil
}

func (d dice) message(descriptor protoreflect.MessageDescriptor, depth int) protoreflect.Message {
	if m := d.wellKnown(descriptor.FullName()); m != nil {
		return m.ProtoReflect()
	}
	m := newMessage(descriptor)
	if descriptor.FullName() == "google.api.HttpBody" {
		m.Set(descriptor.Fields().ByName("content_type"), protoreflect.ValueOfString("text/csv"))
		m.Set(descriptor.Fields().ByName("data"), protoreflect.ValueOfBytes([]byte(d.word())))
		return m
	}
	for i := range descriptor.Fields().Len() {
		field := descriptor.Fields().Get(i)
		switch {
		case field.Cardinality() != protoreflect.Required && (d.IntN(3) == 0 || depth > 2):
		case field.IsMap():
			m.Mutable(field).Map().Set(d.value(field.MapKey(), depth).MapKey(), d.value(field.MapValue(), depth))
		case field.IsList():
			for range 1 + d.IntN(2) {
				m.Mutable(field).List().Append(d.value(field, depth))
			}
		default:
			m.Set(field, d.value(field, depth))
		}
	}
	return m
}

func (d dice) value(field protoreflect.FieldDescriptor, depth int) protoreflect.Value {
	switch field.Kind() {
	case protoreflect.BoolKind:
		return protoreflect.ValueOf(d.IntN(2) == 0)
	case protoreflect.StringKind:
		return protoreflect.ValueOf(d.word())
	case protoreflect.BytesKind:
		return protoreflect.ValueOf([]byte("\xff\xfe" + d.word()))
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return protoreflect.ValueOf(int32(d.Uint32()))
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return protoreflect.ValueOf(int64(d.Uint64()))
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return protoreflect.ValueOf(d.Uint32())
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return protoreflect.ValueOf(d.Uint64())
	case protoreflect.FloatKind:
		return protoreflect.ValueOf(float32(d.NormFloat64()))
	case protoreflect.DoubleKind:
		return protoreflect.ValueOf(d.NormFloat64() * 1e6)
	case protoreflect.EnumKind:
		return protoreflect.ValueOf(field.Enum().Values().Get(d.IntN(field.Enum().Values().Len())).Number())
	}
	return protoreflect.ValueOf(d.message(field.Message(), depth+1))
}

// text returns a value as a URL has it, not yet escaped.
func (d dice) text(field protoreflect.FieldDescriptor) string {
	value := d.value(field, 0)
	switch field.Kind() {
	case protoreflect.BytesKind:
		return pick(d, base64.URLEncoding, base64.RawURLEncoding).EncodeToString(value.Bytes())
	case protoreflect.EnumKind:
		return pick(d, value.String(), string(field.Enum().Values().ByNumber(value.Enum()).Name()))
	case protoreflect.MessageKind:
		text := protojson.MarshalOptions{}.Format(value.Message().Interface())
		var unquoted string
		if field.Message().Name() != "Value" && json.Unmarshal([]byte(text), &unquoted) == nil {
			return unquoted
		}
		return text
	}
	return value.String()
}

// query names some fields, also ones that the path or the body sets.
func (d dice) query(message protoreflect.MessageDescriptor, prefix string) []string {
	var pairs []string
	add := func(name string, field protoreflect.FieldDescriptor) {
		pairs = append(pairs, url.QueryEscape(name)+"="+url.QueryEscape(d.text(field)))
	}
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		name := prefix + pick(d, string(field.Name()), field.JSONName())
		plain := func(f protoreflect.FieldDescriptor) bool {
			return f.Message() == nil || f.Message().FullName().Parent() == "google.protobuf" && f.Message().Name() != "Any"
		}
		switch {
		case field.Cardinality() != protoreflect.Required && d.IntN(3) > 0:
		case field.IsMap() && plain(field.MapValue()):
			add(name+"["+d.text(field.MapKey())+"]", field.MapValue())
		case plain(field) && field.IsList():
			add(name, field)
			add(name, field)
		case plain(field):
			add(name, field)
		case field.Cardinality() != protoreflect.Repeated && strings.Count(prefix, ".") < 2:
			pairs = append(pairs, d.query(field.Message(), name+".")...)
		}
	}
	return pairs
}

func fieldAt(message protoreflect.MessageDescriptor, path string) protoreflect.FieldDescriptor {
	first, rest, nested := strings.Cut(path, ".")
	field := message.Fields().ByName(protoreflect.Name(first))
	if nested {
		return fieldAt(field.Message(), rest)
	}
	return field
}

var (
	variable = regexp.MustCompile(`\{[^}]*\}`)
	wildcard = regexp.MustCompile(`\*+`)
)

func (d dice) path(message protoreflect.MessageDescriptor, template string) string {
	fill := func(pattern string) string {
		return wildcard.ReplaceAllStringFunc(pattern, func(stars string) string {
			return strings.Repeat("x/", (len(stars)-1)*d.IntN(3)) + url.PathEscape(d.word())
		})
	}
	return fill(variable.ReplaceAllStringFunc(template, func(braced string) string {
		name, pattern, explicit := strings.Cut(strings.Trim(braced, "{}"), "=")
		if explicit {
			return pattern
		}
		field := fieldAt(message, name)
		if field.IsList() {
			return url.PathEscape(d.text(field)) + "," + url.PathEscape(d.text(field))
		}
		return url.PathEscape(d.text(field))
	}))
}

func (d dice) body(t *testing.T, message protoreflect.MessageDescriptor, selector string) string {
	options := protojson.MarshalOptions{UseProtoNames: d.IntN(2) == 0, UseEnumNumbers: d.IntN(2) == 0}
	if selector != "*" {
		field := fieldAt(message, selector)
		if field.Message() == nil {
			text, err := json.Marshal(d.value(field, 0).Interface())
			must(t, err)
			return string(text)
		}
		message = field.Message()
	}
	text, err := options.Marshal(d.message(message, 0).Interface())
	must(t, err)
	return string(text)
}

// A rule is one binding of a method.
type rule struct {
	method                     protoreflect.MethodDescriptor
	httpMethod, template, body string
}

func rulesOf(service protoreflect.ServiceDescriptor) []rule {
	var rules []rule
	for i := range service.Methods().Len() {
		method := service.Methods().Get(i)
		first := proto.GetExtension(method.Options(), annotations.E_Http).(*annotations.HttpRule)
		if first == nil {
			continue
		}
		for _, r := range append([]*annotations.HttpRule{first}, first.GetAdditionalBindings()...) {
			for httpMethod, template := range map[string]string{
				"GET": r.GetGet(), "PUT": r.GetPut(), "POST": r.GetPost(), "DELETE": r.GetDelete(), "PATCH": r.GetPatch(),
				r.GetCustom().GetKind(): r.GetCustom().GetPath(),
			} {
				if template != "" {
					rules = append(rules, rule{method, httpMethod, template, r.GetBody()})
				}
			}
		}
	}
	return rules
}

func (d dice) request(t *testing.T, r rule) request {
	input := r.method.Input()
	made := request{
		line:   fmt.Sprintf("%s %s?%s", r.httpMethod, d.path(input, r.template), strings.Join(d.query(input, ""), "&")),
		script: script{seed: d.Uint64(), replies: 1 + d.IntN(2)},
	}
	if r.body == "" {
		return made
	}
	made.headers = []string{"Content-Type: application/json"}
	made.body = d.body(t, input, r.body)
	if r.method.IsStreamingClient() {
		made.body += pick(d, "", "\n") + d.body(t, input, r.body)
	}
	return made
}
