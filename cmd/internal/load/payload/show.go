package payload

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// Style is how a message is spelled as JSON.
type Style struct {
	Defaults   bool // also show the fields that are not set
	ProtoNames bool // user_name, not userName
}

// Shown is a message as JSON, with nothing left out.
type Shown struct {
	JSON     string   // compact
	Warnings []string // about the parts that are not protobuf JSON
	Misfit   error    // why generated code would refuse the message, if it would
}

// maxShownDepth bounds the work on a message with a fault, whose bytes are
// decoded once for each level above the fault.
const maxShownDepth = 100

// Show renders raw, in c's encoding, as a message of type md. A part that has
// no JSON form, or that the schema lacks, is shown as the wire has it.
func (c *Codec) Show(md protoreflect.MessageDescriptor, raw []byte, style Style) Shown {
	v := viewer{types: c.Types, format: protojson.MarshalOptions{
		Resolver: c.Types, AllowPartial: true, EmitUnpopulated: style.Defaults, UseProtoNames: style.ProtoNames,
	}}
	var shown Shown
	_, shown.Misfit = c.Decode(md, raw)
	if c.JSON {
		shown.JSON = v.fromJSON(md, raw)
	} else {
		n := v.message(md, raw, 0)
		shown.JSON = n.JSON()
	}
	shown.Warnings = v.warnings
	return shown
}

type viewer struct {
	types    *schema.Schema
	format   protojson.MarshalOptions
	warnings []string
}

func (v *viewer) warn(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(v.warnings) < maxWarnings && !slices.Contains(v.warnings, text) {
		v.warnings = append(v.warnings, text)
	}
}

func (v *viewer) fromJSON(md protoreflect.MessageDescriptor, raw []byte) string {
	message := dynamicpb.NewMessage(md)
	text, err := raw, protojson.UnmarshalOptions{Resolver: v.types, AllowPartial: true}.Unmarshal(raw, message)
	if err != nil {
		v.warn("the JSON is shown as it was sent, since it is more or other than a %s: %v", md.FullName(), err)
	} else if restyled, err := v.format.Marshal(message); err == nil {
		text = restyled
	}
	var compact bytes.Buffer
	if json.Compact(&compact, text) != nil {
		n := rawBytes(raw)
		return n.JSON()
	}
	return compact.String()
}

// exact returns protobuf JSON, unless that would fail or leave something out.
func (v *viewer) exact(md protoreflect.MessageDescriptor, raw []byte) (tree.Node, bool) {
	message := dynamicpb.NewMessage(md)
	if (proto.UnmarshalOptions{Resolver: v.types, AllowPartial: true}).Unmarshal(raw, message) != nil {
		return tree.Node{}, false
	}
	refuseUnknown := func(at protopath.Values) error {
		if at.Index(-1).Step.Kind() == protopath.UnknownAccessStep {
			return errors.ErrUnsupported
		}
		return nil
	}
	if (protorange.Options{Resolver: v.types}).Range(message, refuseUnknown, nil) != nil {
		return tree.Node{}, false
	}
	text, err := v.format.Marshal(message)
	if err != nil {
		return tree.Node{}, false
	}
	n, err := tree.ParseJSON(string(text))
	if err != nil {
		return tree.Node{}, false
	}
	return *n, true
}

// message narrows a fault down to the fields that have it.
func (v *viewer) message(md protoreflect.MessageDescriptor, raw []byte, depth int) tree.Node {
	if depth >= maxShownDepth {
		v.warn("what is nested more than %d deep is shown as bytes", maxShownDepth)
		return rawBytes(raw)
	}
	if n, ok := v.exact(md, raw); ok {
		return n
	}
	if packed := new(anypb.Any); formOf(md) == anyForm && proto.Unmarshal(raw, packed) == nil && len(packed.ProtoReflect().GetUnknown()) == 0 {
		return v.any(packed, depth)
	}
	plain := formOf(md) == objectForm
	if !plain {
		v.warn("a %s has no JSON form, and is shown field by field", md.FullName())
	}
	fields, rest := splitFields(raw)
	var good []byte
	var faulty, unknown []tree.Node
	for _, f := range fields {
		fd := v.fieldOf(md, f.number)
		if fd == nil {
			v.warnUnknown(md, f.number)
			unknown = append(unknown, keyed(strconv.Itoa(int(f.number)), listOrOne(f.values, wireValue.show)))
		} else if _, ok := v.exact(md, f.raw); ok && plain {
			good = append(good, f.raw...)
		} else {
			faulty = append(faulty, keyed(v.nameOf(fd), v.field(fd, f.values, depth+1)))
		}
	}
	n := tree.Node{Kind: tree.Object}
	if plain {
		sound, _ := v.exact(md, good)
		n.Kids = sound.Kids
	}
	for _, member := range faulty {
		if unset := n.Member(member.Key); unset != nil {
			*unset = member
		} else {
			n.Kids = append(n.Kids, member)
		}
	}
	if len(unknown) > 0 {
		n.Kids = append(n.Kids, tree.Node{Kind: tree.Object, Key: "@unknown", Kids: unknown})
	}
	if len(rest) > 0 {
		v.warn(`a %s ends in bytes that are not protobuf, shown as "@unreadable"`, md.FullName())
		n.Kids = append(n.Kids, keyed("@unreadable", base64Text(rest)))
	}
	return n
}

func (v *viewer) warnUnknown(md protoreflect.MessageDescriptor, number protowire.Number) {
	if md.IsPlaceholder() {
		v.warn(`the server does not supply the import that defines %s, so its fields are shown under "@unknown"`, md.FullName())
	} else {
		v.warn(`%s has no field %d in the schema; it is shown under "@unknown"`, md.FullName(), number)
	}
}

func (v *viewer) fieldOf(md protoreflect.MessageDescriptor, number protowire.Number) protoreflect.FieldDescriptor {
	if md.ExtensionRanges().Has(number) {
		if extension, err := v.types.FindExtensionByNumber(md.FullName(), number); err == nil {
			return extension.TypeDescriptor()
		}
	}
	return md.Fields().ByNumber(number)
}

func (v *viewer) nameOf(fd protoreflect.FieldDescriptor) string {
	if v.format.UseProtoNames {
		return fd.TextName()
	}
	return fd.JSONName()
}

func (v *viewer) any(packed *anypb.Any, depth int) tree.Node {
	n := tree.Node{Kind: tree.Object, Kids: []tree.Node{{Kind: tree.String, Key: "@type", Text: packed.GetTypeUrl()}}}
	inner, err := v.types.FindMessageByURL(packed.GetTypeUrl())
	if err != nil {
		v.warn(`the type %.200q is not in the schema, so its bytes are shown in base64 as "@value"`, packed.GetTypeUrl())
		n.Kids = append(n.Kids, keyed("@value", base64Text(packed.GetValue())))
		return n
	}
	content := v.message(inner.Descriptor(), packed.GetValue(), depth+1)
	if formOf(inner.Descriptor()) == objectForm && content.Kind == tree.Object {
		n.Kids = append(n.Kids, content.Kids...)
	} else {
		n.Kids = append(n.Kids, keyed("value", content))
	}
	return n
}

// field shows a field that protojson cannot.
func (v *viewer) field(fd protoreflect.FieldDescriptor, values []wireValue, depth int) tree.Node {
	show := func(w wireValue) tree.Node {
		if fd.Message() != nil && w.delimited() {
			return v.message(fd.Message(), w.bytes, depth)
		}
		if formOf(fd.ContainingMessage()) == objectForm {
			v.warn("%s does not hold a valid %s, and is shown as the wire has it", fd.FullName(), fd.Kind())
		}
		return w.show()
	}
	if fd.Cardinality() != protoreflect.Repeated {
		return listOrOne(values, show)
	}
	list := listOf(values, show)
	if !fd.IsMap() {
		return list
	}
	// Entries stay a list, which is also how a request may give them, unless each has a key.
	object := tree.Node{Kind: tree.Object}
	for _, entry := range list.Kids {
		key, value := entry.Member("key"), entry.Member("value")
		if len(entry.Kids) != 2 || key == nil || value == nil || !key.IsScalar() {
			return list
		}
		object.Kids = append(object.Kids, keyed(key.Text, *value))
	}
	return object
}
