package payload

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// encoder turns protobuf JSON straight into the wire format. It exists beside
// protojson because it takes ghz's looser spellings, names the field at fault,
// and builds no message on the way (BenchmarkTemplatedRequest).
type encoder struct {
	types *schema.Schema
	out   []byte
	seen  []protoreflect.FieldDescriptor // the fields set in each open message
}

// fieldError is a value that does not fit its field.
type fieldError struct {
	line    int
	path    string
	message string
}

func (e *fieldError) Error() string {
	if e.path == "" {
		return fmt.Sprintf("%d: %s", e.line, e.message)
	}
	return fmt.Sprintf("%d: field %s: %s", e.line, strings.TrimPrefix(e.path, "."), e.message)
}

func fault(n *tree.Node, format string, args ...any) *fieldError {
	return &fieldError{line: n.Line, message: fmt.Sprintf(format, args...)}
}

func (e *fieldError) under(step string) *fieldError {
	e.path = step + e.path
	return e
}

// encode returns n as a message of type md, in memory of its own.
func (e *encoder) encode(md protoreflect.MessageDescriptor, n *tree.Node) ([]byte, error) {
	e.out, e.seen = e.out[:0], e.seen[:0]
	if err := e.message(md, n); err != nil {
		return nil, err
	}
	return slices.Clone(e.out), nil
}

func (e *encoder) message(md protoreflect.MessageDescriptor, n *tree.Node) *fieldError {
	switch form := formOf(md); {
	case form == anyForm && n.Kind == tree.Object:
		return e.any(n)
	case form == wrapperForm && n.Kind != tree.Object:
		return e.field(md.Fields().Get(0), n)
	case form == textForm && n.Kind != tree.Object, form == dynamicForm:
		return e.viaProtoJSON(md, n)
	case n.Kind != tree.Object:
		return fault(n, "expected an object for %s, found %s", md.FullName(), n.Kind)
	}
	outer := len(e.seen)
	for i := range n.Kids {
		member := &n.Kids[i]
		fd := e.findField(md, member.Key)
		if fd == nil {
			return unknownField(md, member)
		}
		if member.Kind == tree.Null && !takesNull(fd) {
			continue
		}
		err := clash(e.seen[outer:], fd, member)
		if err == nil {
			e.seen = append(e.seen, fd)
			err = e.field(fd, member)
		}
		if err != nil {
			return err.under("." + member.Key)
		}
	}
	for i := range md.RequiredNumbers().Len() {
		if fd := md.Fields().ByNumber(md.RequiredNumbers().Get(i)); !slices.Contains(e.seen[outer:], fd) {
			return fault(n, "the required field %q is missing", fd.Name())
		}
	}
	e.seen = e.seen[:outer]
	return nil
}

func (e *encoder) findField(md protoreflect.MessageDescriptor, key string) protoreflect.FieldDescriptor {
	fields := md.Fields()
	if fd := fields.ByJSONName(key); fd != nil {
		return fd
	}
	if fd := fields.ByTextName(key); fd != nil {
		return fd
	}
	if strings.HasPrefix(key, "[") && strings.HasSuffix(key, "]") {
		extension, err := e.types.FindExtensionByName(protoreflect.FullName(key[1 : len(key)-1]))
		if err == nil && extension.TypeDescriptor().ContainingMessage().FullName() == md.FullName() {
			return extension.TypeDescriptor().Descriptor()
		}
	}
	return nil
}

func unknownField(md protoreflect.MessageDescriptor, member *tree.Node) *fieldError {
	names := make([]string, md.Fields().Len())
	for i := range names {
		names[i] = string(md.Fields().Get(i).Name())
	}
	return fault(member, "%s has no such field%s", md.FullName(), tree.Suggest(member.Key, names)).under("." + member.Key)
}

func clash(seen []protoreflect.FieldDescriptor, fd protoreflect.FieldDescriptor, n *tree.Node) *fieldError {
	oneof := fd.ContainingOneof()
	for _, other := range seen {
		if other == fd {
			return fault(n, "given twice")
		}
		if oneof != nil && other.ContainingOneof() == oneof {
			return fault(n, "oneof %s is already set by %q", oneof.Name(), other.Name())
		}
	}
	return nil
}

func takesNull(fd protoreflect.FieldDescriptor) bool {
	if fd.IsList() {
		return false
	}
	return fd.Enum() != nil && fd.Enum().FullName() == nullValue ||
		fd.Message() != nil && fd.Message().FullName() == "google.protobuf.Value"
}

func (e *encoder) field(fd protoreflect.FieldDescriptor, n *tree.Node) *fieldError {
	switch {
	case fd.IsMap():
		return e.mapField(fd, n)
	case !fd.IsList():
		return e.tagged(fd, n, !fd.HasPresence())
	}
	elements := n.Kids
	if n.Kind != tree.Array {
		elements = []tree.Node{*n}
	}
	packed := fd.IsPacked() && len(elements) > 0
	start := 0
	if packed {
		start = e.open(fd.Number())
	}
	for i := range elements {
		var err *fieldError
		if packed {
			_, err = e.scalar(fd, &elements[i])
		} else {
			err = e.tagged(fd, &elements[i], false)
		}
		if err != nil {
			return err.under(fmt.Sprintf("[%d]", i))
		}
	}
	if packed {
		e.close(start)
	}
	return nil
}

func (e *encoder) mapField(fd protoreflect.FieldDescriptor, n *tree.Node) *fieldError {
	if n.Kind != tree.Object && n.Kind != tree.Array {
		return fault(n, "expected an object, found %s", n.Kind)
	}
	keys := map[string]bool{}
	for i := range n.Kids {
		entry := &n.Kids[i]
		start := e.open(fd.Number())
		if n.Kind == tree.Array {
			if err := e.message(fd.Message(), entry); err != nil {
				return err.under(fmt.Sprintf("[%d]", i))
			}
			e.close(start)
			continue
		}
		err := e.tagged(fd.MapKey(), &tree.Node{Kind: tree.String, Line: entry.Line, Text: entry.Key}, false)
		if err == nil {
			err = e.tagged(fd.MapValue(), entry, false)
		}
		if keys[entry.Key] {
			err = fault(entry, "given twice")
		}
		if err != nil {
			return err.under(fmt.Sprintf("[%q]", entry.Key))
		}
		keys[entry.Key] = true
		e.close(start)
	}
	return nil
}

// tagged appends one value with its tag.
func (e *encoder) tagged(fd protoreflect.FieldDescriptor, n *tree.Node, omitZero bool) *fieldError {
	switch fd.Kind() {
	case protoreflect.MessageKind:
		start := e.open(fd.Number())
		err := e.message(fd.Message(), n)
		e.close(start)
		return err
	case protoreflect.GroupKind:
		e.out = protowire.AppendTag(e.out, fd.Number(), protowire.StartGroupType)
		err := e.message(fd.Message(), n)
		e.out = protowire.AppendTag(e.out, fd.Number(), protowire.EndGroupType)
		return err
	}
	before := len(e.out)
	e.out = protowire.AppendTag(e.out, fd.Number(), wireType(fd.Kind()))
	zero, err := e.scalar(fd, n)
	if zero && omitZero {
		e.out = e.out[:before]
	}
	return err
}

// open begins a length-delimited field, betting that its length fits one
// byte, and returns where its content starts.
func (e *encoder) open(number protowire.Number) int {
	e.out = append(protowire.AppendTag(e.out, number, protowire.BytesType), 0)
	return len(e.out)
}

func (e *encoder) close(start int) {
	length := uint64(len(e.out) - start)
	if extra := protowire.SizeVarint(length) - 1; extra > 0 {
		e.out = append(e.out, make([]byte, extra)...)
		copy(e.out[start+extra:], e.out[start:])
	}
	protowire.AppendVarint(e.out[:start-1], length)
}

// form is how protobuf JSON spells a message type.
type form int

const (
	objectForm  form = iota
	anyForm          // an object with "@type"
	wrapperForm      // the bare value
	textForm         // a string
	dynamicForm      // any JSON
)

const nullValue = "google.protobuf.NullValue"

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

func (e *encoder) viaProtoJSON(md protoreflect.MessageDescriptor, n *tree.Node) *fieldError {
	message := dynamicpb.NewMessage(md)
	err := protojson.Unmarshal([]byte(n.JSON()), message)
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

func (e *encoder) any(n *tree.Node) *fieldError {
	if len(n.Kids) == 0 {
		return nil
	}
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
	wrapped := len(rest.Kids) == 1 && rest.Kids[0].Key == "value"
	if formOf(md) != objectForm && !wrapped {
		return fault(n, `an Any that holds a %s takes "@type" and "value" only`, md.FullName())
	}
	if wrapped && (formOf(md) != objectForm || md.FullName() == "google.protobuf.Empty") {
		content = &rest.Kids[0]
	}
	e.out = protowire.AppendString(protowire.AppendTag(e.out, 1, protowire.BytesType), url.Text)
	start := e.open(2)
	failure := e.message(md, content)
	e.close(start)
	return failure
}
