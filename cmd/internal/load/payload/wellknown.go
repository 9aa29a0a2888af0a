package payload

import (
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/godwit/godwit/cmd/internal/load/tree"
	"github.com/godwit/godwit/internal/wirevalue"
)

// form is how protobuf JSON spells a message type.
type form int

const (
	objectForm  form = iota
	anyForm          // an object with "@type"
	wrapperForm      // the bare value
	textForm         // a string
	dynamicForm      // any JSON
)

const (
	nullValue = "google.protobuf.NullValue"
	anyValue  = "google.protobuf.Value"
)

func formOf(md protoreflect.MessageDescriptor) form {
	name, _ := strings.CutPrefix(string(md.FullName()), "google.protobuf.")
	if len(name) == len(md.FullName()) {
		return objectForm
	}
	switch name {
	case "Any":
		return anyForm
	case "BoolValue", "Int32Value", "Int64Value", "UInt32Value", "UInt64Value", "FloatValue", "DoubleValue", "StringValue", "BytesValue":
		return wrapperForm
	case "Timestamp", "Duration", "FieldMask":
		return textForm
	case "Struct", "Value", "ListValue":
		return dynamicForm
	}
	return objectForm
}

// wrapped appends the value of a wrapper. ghz reads a number in quotes there
// as JSON once more, so it may have spaces around it or be null.
func (e *encoder) wrapped(fd protoreflect.FieldDescriptor, n *tree.Node) *fieldError {
	isNumber := wirevalue.TypeOf(fd.Kind()) != protowire.BytesType && fd.Kind() != protoreflect.BoolKind
	if !isNumber || n.Kind != tree.String {
		return e.field(fd, n)
	}
	inner := *n
	inner.Text = strings.Trim(n.Text, " \t\r\n")
	if inner.Text == "null" {
		e.warn(`"null" in quotes is sent as a wrapped 0`)
		return nil
	}
	return e.field(fd, &inner)
}

func (e *encoder) viaProtoJSON(md protoreflect.MessageDescriptor, n *tree.Node) *fieldError {
	var message proto.Message = dynamicpb.NewMessage(md)
	strict := e.strictJSON(*n, true)
	err := protojson.Unmarshal([]byte(strict.JSON()), message)
	if err != nil {
		if loose, ok := goTime(md, n.Text); ok {
			message, err = loose, nil
		}
	}
	if err == nil {
		e.out, err = proto.MarshalOptions{Deterministic: true}.MarshalAppend(e.out, message)
	}
	if err == nil {
		return nil
	}
	examples := map[protoreflect.Name]string{
		"Timestamp": `, such as "2030-01-02T15:04:05Z"`, "Duration": `, such as "1.5s"`, "FieldMask": `, such as "a.b,camelCase"`,
	}
	return fault(n, "%s is not a %s%s", excerpt(n), md.FullName(), examples[md.Name()])
}

// strictJSON returns n without repeated keys. Outside any object, which is as
// far as ghz reads YAML data, its bare words take the meaning they have there.
func (e *encoder) strictJSON(n tree.Node, outsideObjects bool) tree.Node {
	if outsideObjects {
		n = n.AsYAML11()
	}
	if n.Kind == tree.Object {
		n.Kids, outsideObjects = e.lastOfEachKey(n.Kids), false
	}
	n.Kids = slices.Clone(n.Kids)
	for i, kid := range n.Kids {
		n.Kids[i] = e.strictJSON(kid, outsideObjects)
	}
	return n
}

// goTime reads a duration or a time as Go spells it, such as 1m30s, as ghz does.
func goTime(md protoreflect.MessageDescriptor, text string) (proto.Message, bool) {
	switch md.Name() {
	case "Duration":
		d, err := time.ParseDuration(text)
		return durationpb.New(d), err == nil
	case "Timestamp":
		t, err := time.Parse(time.RFC3339Nano, text)
		return timestamppb.New(t), err == nil
	}
	return nil, false
}

func (e *encoder) any(n *tree.Node) *fieldError {
	if len(n.Kids) == 0 {
		return nil
	}
	n = &tree.Node{Kind: tree.Object, Line: n.Line, Kids: e.lastOfEachKey(n.Kids)}
	url := n.Member("@type")
	if url == nil || url.Kind != tree.String {
		return fault(n, `an Any needs its type, as in {"@type": "type.googleapis.com/pkg.Message", "field": "value"}`)
	}
	if !utf8.ValidString(url.Text) {
		return fault(url, "the type %q is not valid UTF-8", url.Text)
	}
	packed, err := e.types.FindMessageByURL(url.Text)
	if err != nil {
		return fault(url, "the type %q is not in the schema", url.Text)
	}
	rest := tree.Node{Kind: tree.Object, Line: n.Line, Kids: slices.DeleteFunc(slices.Clone(n.Kids), func(kid tree.Node) bool { return kid.Key == "@type" })}
	content, md := &rest, packed.Descriptor()
	value := rest.Member("value")
	switch special := formOf(md) != objectForm; {
	case value != nil && (special || md.FullName() == "google.protobuf.Empty"):
		content = value
		if len(rest.Kids) > 1 {
			e.warn(`an Any that holds a %s takes "@type" and "value"; its other keys are not used`, md.FullName())
		}
	case special && md.Name() != "FieldMask": // ghz knows a FieldMask only as an object
		return fault(n, `an Any that holds a %s takes "@type" and "value" only`, md.FullName())
	}
	e.out = protowire.AppendString(protowire.AppendTag(e.out, 1, protowire.BytesType), url.Text)
	before := len(e.out)
	start := e.open(2)
	failure := e.message(md, content)
	if len(e.out) == start {
		e.out = e.out[:before] // empty bytes are not sent
		return failure
	}
	e.close(start)
	return failure
}
