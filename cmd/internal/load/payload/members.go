package payload

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// member is a field of a message and the value that an object gives it.
type member struct {
	fd     protoreflect.FieldDescriptor
	number protoreflect.FieldNumber
	oneof  protoreflect.OneofDescriptor
	key    string
	value  *tree.Node // nil leaves the field unset
}

func (m *member) clashesWith(other *member) bool {
	return m.number == other.number || m.oneof != nil && m.oneof == other.oneof
}

// collect appends the members of an object to e.members, one for each field and
// in the order of their numbers, in which ghz sends them.
func (e *encoder) collect(md protoreflect.MessageDescriptor, n *tree.Node) *fieldError {
	outer := len(e.members)
	clash, ordered := false, true
	for i := range n.Kids {
		kid := &n.Kids[i]
		fd := e.findField(md, kid.Key)
		if fd == nil {
			return unknownField(md, kid)
		}
		m := member{fd: fd, number: fd.Number(), oneof: fd.ContainingOneof(), key: kid.Key, value: e.valueOf(fd, kid)}
		// Once there is a clash, an object may have any number of members.
		for j := outer; j < len(e.members) && !clash; j++ {
			clash = m.clashesWith(&e.members[j])
			ordered = ordered && e.members[j].number < m.number
		}
		e.members = append(e.members, m)
	}
	if clash {
		e.members = append(e.members[:outer], e.settle(e.members[outer:])...)
	}
	if clash || !ordered {
		slices.SortFunc(e.members[outer:], func(a, b member) int { return cmp.Compare(a.number, b.number) })
	}
	return nil
}

// valueOf returns nil for a value that leaves its field unset. Of a list for a
// single field, ghz takes the last element.
func (e *encoder) valueOf(fd protoreflect.FieldDescriptor, n *tree.Node) *tree.Node {
	switch {
	case n.Kind == tree.Null && !takesNull(fd):
		if fd.Message() == nil || fd.ContainingOneof() == nil || e.hasStandIns {
			return nil
		}
		e.warn("null for %s is sent as an empty message; leave the key out to leave the field unset", fd.FullName())
		return n
	case n.Kind != tree.Array || fd.Cardinality() == protoreflect.Repeated || takesList(fd):
		return n
	case len(n.Kids) == 0:
		return nil
	case len(n.Kids) > 1:
		e.warn("%s holds one value and is given a list; the last is used", fd.FullName())
	}
	return &n.Kids[len(n.Kids)-1]
}

func takesNull(fd protoreflect.FieldDescriptor) bool {
	if fd.IsList() {
		return false
	}
	return fd.Enum() != nil && fd.Enum().FullName() == nullValue ||
		fd.Message() != nil && fd.Message().FullName() == anyValue
}

func takesList(fd protoreflect.FieldDescriptor) bool {
	return fd.Message() != nil && (fd.Message().FullName() == anyValue || fd.Message().FullName() == "google.protobuf.ListValue")
}

// settle decides, as ghz does, between members that set one field or one oneof.
func (e *encoder) settle(given []member) (kept []member) {
	if !e.inWrittenOrder {
		slices.SortStableFunc(given, func(a, b member) int { return strings.Compare(a.key, b.key) })
	}
	for _, m := range given {
		i := slices.IndexFunc(kept, func(other member) bool { return m.clashesWith(&other) })
		switch {
		case i < 0:
			kept = append(kept, m)
		case kept[i].value == nil:
			kept[i] = m
		case kept[i].number == m.number:
			e.warn("%s is given twice; a later value replaces an earlier one or is merged into it", m.fd.FullName())
			if m.value != nil && (e.inWrittenOrder || m.key != kept[i].key) {
				m.value = merged(m.fd, kept[i].value, m.value)
			}
			kept[i] = m
		case m.value != nil:
			e.warn("oneof %s is set by both %q and %q; %[3]q is used", m.oneof.FullName(), kept[i].key, m.key)
			kept[i] = m
		}
	}
	return kept
}

// merged joins two values of a field as protobuf merges them.
func merged(fd protoreflect.FieldDescriptor, first, second *tree.Node) *tree.Node {
	switch {
	case fd.IsList():
		return &tree.Node{Kind: tree.Array, Line: second.Line, Kids: slices.Concat(elementsOf(first), elementsOf(second))}
	case first.Kind == second.Kind && !second.IsScalar():
		return &tree.Node{Kind: second.Kind, Line: second.Line, Kids: slices.Concat(first.Kids, second.Kids)}
	}
	return second
}

// lastOfEachKey returns the members of an object without those that a later one replaces.
func (e *encoder) lastOfEachKey(members []tree.Node) []tree.Node {
	last := make(map[string]int, len(members))
	for i := range members {
		last[members[i].Key] = i
	}
	if len(last) == len(members) {
		return members
	}
	var kept []tree.Node
	for i, m := range members {
		if last[m.Key] == i {
			kept = append(kept, m)
		} else {
			e.warn("the key %.100q is given twice; the last value is used", m.Key)
		}
	}
	return kept
}

// maxWarnings keeps a large file with one habit from burying the report.
const maxWarnings = 10

// warn notes input that is taken only because ghz takes it.
func (e *encoder) warn(format string, args ...any) {
	if e.warnings == nil || len(*e.warnings) >= maxWarnings {
		return
	}
	if text := fmt.Sprintf(format, args...); !slices.Contains(*e.warnings, text) {
		*e.warnings = append(*e.warnings, text)
	}
}
