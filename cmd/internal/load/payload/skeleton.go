package payload

import (
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// maxSkeletonMessages bounds a skeleton, which types that refer to each other
// can make exponentially large. Later messages are left empty.
const maxSkeletonMessages = 2000

// Skeleton returns JSON for a message of type md that can be edited and sent. It
// has every field, with one element in each list and map, and the first of each
// oneof. A message inside one of its own type is left empty.
func Skeleton(md protoreflect.MessageDescriptor, style Style) string {
	n := (&sketch{style: style}).message(md)
	return n.JSON()
}

type sketch struct {
	style Style
	open  []protoreflect.FullName
	count int
}

func (s *sketch) message(md protoreflect.MessageDescriptor) tree.Node {
	n := tree.Node{Kind: tree.Object}
	switch form := formOf(md); {
	case form == wrapperForm:
		return s.value(md.Fields().Get(0))
	case form == textForm:
		examples := map[protoreflect.Name]string{"Timestamp": "1970-01-01T00:00:00Z", "Duration": "0s"}
		return tree.Node{Kind: tree.String, Text: examples[md.Name()]}
	case form == anyForm:
		n.Kids = []tree.Node{{Kind: tree.String, Key: "@type", Text: "type.googleapis.com/google.protobuf.Empty"}}
		return n
	case form == dynamicForm && md.Name() == "ListValue":
		return tree.Node{Kind: tree.Array}
	case form == dynamicForm:
		return n
	}
	s.count++
	onlyRequired := slices.Contains(s.open, md.FullName()) || s.count > maxSkeletonMessages
	s.open = append(s.open, md.FullName())
	for i := range md.Fields().Len() {
		fd := md.Fields().Get(i)
		laterChoice := fd.ContainingOneof() != nil && fd.ContainingOneof().Fields().Get(0) != fd
		requiredScalar := fd.Cardinality() == protoreflect.Required && fd.Message() == nil
		if laterChoice || onlyRequired && !requiredScalar {
			continue
		}
		name := fd.JSONName()
		if s.style.ProtoNames {
			name = fd.TextName()
		}
		n.Kids = append(n.Kids, keyed(name, s.field(fd)))
	}
	s.open = s.open[:len(s.open)-1]
	return n
}

func (s *sketch) field(fd protoreflect.FieldDescriptor) tree.Node {
	switch {
	case fd.IsMap():
		return tree.Node{Kind: tree.Object, Kids: []tree.Node{keyed(s.value(fd.MapKey()).Text, s.value(fd.MapValue()))}}
	case fd.IsList():
		return tree.Node{Kind: tree.Array, Kids: []tree.Node{s.value(fd)}}
	}
	return s.value(fd)
}

func (s *sketch) value(fd protoreflect.FieldDescriptor) tree.Node {
	switch fd.Kind() {
	case protoreflect.MessageKind, protoreflect.GroupKind:
		return s.message(fd.Message())
	case protoreflect.StringKind, protoreflect.BytesKind:
		return tree.Node{Kind: tree.String}
	case protoreflect.BoolKind:
		return tree.Node{Kind: tree.Bool, Text: "false"}
	case protoreflect.EnumKind:
		if values := fd.Enum().Values(); values.Len() > 0 {
			return tree.Node{Kind: tree.String, Text: string(values.Get(0).Name())}
		}
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind, protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return tree.Node{Kind: tree.String, Text: "0"}
	}
	return tree.Node{Kind: tree.Number, Text: "0"}
}
