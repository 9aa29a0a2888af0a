package payload

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/load/tree"
	"github.com/godwit/godwit/internal/wirevalue"
)

// encoder turns protobuf JSON straight into the wire format. It exists beside
// protojson because it takes ghz's looser spellings, names the field at fault,
// and builds no message on the way (BenchmarkTemplatedRequest).
type encoder struct {
	types   *schema.Schema
	out     []byte
	members []member // of each open message

	// inWrittenOrder is set for a data file with one object, which ghz reads as
	// it stands. It puts all other data through a map, which sorts the keys.
	inWrittenOrder bool
	// fromSheet is set where values come from a spreadsheet, and numbers are as it writes them.
	fromSheet bool
	// hasStandIns is set while null stands for values that are not known yet.
	hasStandIns bool
	warnings    *[]string // nil once the input has been checked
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
	e.out, e.members = e.out[:0], e.members[:0]
	if err := e.message(md, n); err != nil {
		return nil, err
	}
	return slices.Clone(e.out), nil
}

func (e *encoder) message(md protoreflect.MessageDescriptor, n *tree.Node) *fieldError {
	switch form := formOf(md); {
	case n.Kind == tree.Null && md.FullName() != anyValue: // an empty message
	case form == anyForm && n.Kind == tree.Object:
		return e.any(n)
	case form == wrapperForm && n.Kind != tree.Object:
		return e.wrapped(md.Fields().Get(0), n)
	case form == textForm && n.Kind != tree.Object, form == dynamicForm:
		return e.viaProtoJSON(md, n)
	case n.Kind != tree.Object:
		return fault(n, "expected an object for %s, found %s", md.FullName(), n.Kind)
	}
	outer := len(e.members)
	if err := e.collect(md, n); err != nil {
		return err
	}
	for i, end := outer, len(e.members); i < end; i++ {
		m := e.members[i]
		if m.value == nil {
			continue
		}
		if err := e.field(m.fd, m.value); err != nil {
			return err.under("." + m.key)
		}
	}
	for i := range md.RequiredNumbers().Len() {
		number := md.RequiredNumbers().Get(i)
		if !slices.ContainsFunc(e.members[outer:], func(m member) bool { return m.number == number && m.value != nil }) {
			return fault(n, "the required field %q is missing", md.Fields().ByNumber(number).Name())
		}
	}
	e.members = e.members[:outer]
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
	if md.IsPlaceholder() {
		return fault(member, "the server does not supply the definition of %s; give the file that has it with --proto and --reflect", md.FullName()).under("." + member.Key)
	}
	return fault(member, "%s has no such field%s", md.FullName(), tree.Suggest(member.Key, names)).under("." + member.Key)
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
	// Keys are compared as they are encoded, since 1 and 01 are the same.
	written := map[string]int{} // the index in entries of each key
	entries := make([][]byte, 0, len(n.Kids))
	base := len(e.out)
	for i := range n.Kids {
		key, value, err := entryOf(n.Kind, &n.Kids[i])
		if err == nil {
			err = e.tagged(fd.MapKey(), &key, false)
		}
		encodedKey := string(e.out[base:])
		if err == nil && !isAbsentMessage(fd.MapValue(), value) {
			err = e.tagged(fd.MapValue(), value, false)
		}
		switch {
		case err != nil && n.Kind == tree.Array:
			return err.under(fmt.Sprintf("[%d]", i))
		case err != nil:
			return err.under(fmt.Sprintf("[%q]", key.Text))
		}
		if earlier, twice := written[encodedKey]; twice {
			e.warn("the key %.100q is given twice; the last value is used", key.Text)
			entries[earlier] = nil
		}
		written[encodedKey] = len(entries)
		entries = append(entries, slices.Clone(e.out[base:]))
		e.out = e.out[:base]
	}
	for _, entry := range entries {
		if entry != nil {
			e.out = protowire.AppendBytes(protowire.AppendTag(e.out, fd.Number(), protowire.BytesType), entry)
		}
	}
	return nil
}

func isAbsentMessage(fd protoreflect.FieldDescriptor, n *tree.Node) bool {
	return n.Kind == tree.Null && fd.Message() != nil && !takesNull(fd)
}

// entryOf splits a member of an object, or an element of a list, which is
// {"key": ..., "value": ...} with either part left out.
func entryOf(container tree.Kind, n *tree.Node) (key tree.Node, value *tree.Node, err *fieldError) {
	if container == tree.Object {
		return tree.Node{Kind: tree.String, Line: n.Line, Text: n.Key}, n, nil
	}
	if n.Kind != tree.Object && n.Kind != tree.Null {
		return key, nil, fault(n, `expected an object with "key" and "value", found %s`, n.Kind)
	}
	value = &tree.Node{Line: n.Line}
	for i := range n.Kids {
		switch part := &n.Kids[i]; part.Key {
		case "key":
			key = *part
		case "value":
			value = part
		default:
			return key, nil, fault(part, `an entry of a map has only "key" and "value", not %q`, part.Key)
		}
	}
	return key, value, nil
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
	e.out = protowire.AppendTag(e.out, fd.Number(), wirevalue.TypeOf(fd.Kind()))
	zero, err := e.scalar(fd, n)
	if omitZero && err == nil && isNegativeZero(fd, e.out[before:]) {
		e.warn("%s is a negative zero, which is sent as 0", excerpt(n))
		zero = true
	}
	if zero && omitZero {
		e.out = e.out[:before]
	}
	return err
}

// open begins a length-delimited field and returns where its content starts.
func (e *encoder) open(number protowire.Number) int {
	e.out = protowire.AppendTag(e.out, number, protowire.BytesType)
	return wirevalue.BeginLength(&e.out)
}

func (e *encoder) close(start int) { wirevalue.EndLength(&e.out, start) }
