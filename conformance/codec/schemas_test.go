package codec

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	_ "google.golang.org/protobuf/godwitschemas"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/godwit/godwit/internal/codec/fastpb"
)

// richNames are the types with the most kinds of field. They get most of the tests,
// and the codec must understand them all.
var richNames = []protoreflect.FullName{
	"goproto.proto.test.TestAllTypes",
	"goproto.proto.test3.TestAllTypes",
	"goproto.proto.testeditions.TestAllTypes",
	"hybrid.goproto.proto.test3.TestAllTypes",
	"opaque.goproto.proto.test3.TestAllTypes",
	"protobuf_test_messages.proto2.TestAllTypesProto2",
	"protobuf_test_messages.proto2.TestAllRequiredTypesProto2",
	"protobuf_test_messages.proto3.TestAllTypesProto3",
	"protobuf_test_messages.editions.TestAllTypesEdition2023",
	"goproto.proto.test.TestAllExtensions",
	"goproto.proto.test.TestRequiredForeign",
	"opaque.goproto.proto.testeditions.TestRequiredForeign",
	"opaque.goproto.proto.testeditions.TestManyMessageFieldsMessage",
	"opaque.pbeditions.Nests",
	"opaque.pbeditions.Scalars",
	"google.golang.org.Legacy",
	"google.protobuf.Struct",
	"google.protobuf.FileDescriptorSet",
}

// allTypes has every registered message type, by name.
var allTypes = sync.OnceValue(func() []protoreflect.MessageType {
	var types []protoreflect.MessageType
	protoregistry.GlobalTypes.RangeMessages(func(mt protoreflect.MessageType) bool {
		types = append(types, mt)
		return true
	})
	slices.SortFunc(types, func(a, b protoreflect.MessageType) int { return cmp.Compare(nameOf(a), nameOf(b)) })
	return types
})

// typeAt returns a rich type for an even index, and any type for an odd one.
func typeAt(index int) protoreflect.MessageType {
	if index%2 == 0 {
		return typeNamed(richNames[index/2%len(richNames)])
	}
	return allTypes()[index/2%len(allTypes())]
}

func typeNamed(name protoreflect.FullName) protoreflect.MessageType {
	mt, err := protoregistry.GlobalTypes.FindMessageByName(name)
	if err != nil {
		panic(string(name) + ": " + err.Error())
	}
	return mt
}

func nameOf(mt protoreflect.MessageType) protoreflect.FullName { return mt.Descriptor().FullName() }

var fieldLists sync.Map // protoreflect.FullName to []protoreflect.FieldDescriptor

// fieldsOf returns a type's fields and its registered extensions, by number.
func fieldsOf(md protoreflect.MessageDescriptor) []protoreflect.FieldDescriptor {
	if found, ok := fieldLists.Load(md.FullName()); ok {
		return found.([]protoreflect.FieldDescriptor)
	}
	var fields []protoreflect.FieldDescriptor
	for i := range md.Fields().Len() {
		fields = append(fields, md.Fields().Get(i))
	}
	protoregistry.GlobalTypes.RangeExtensionsByMessage(md.FullName(), func(xt protoreflect.ExtensionType) bool {
		fields = append(fields, xt.TypeDescriptor())
		return true
	})
	slices.SortFunc(fields, func(a, b protoreflect.FieldDescriptor) int { return cmp.Compare(a.Number(), b.Number()) })
	fieldLists.Store(md.FullName(), fields)
	return fields
}

// Without this test, the others could pass by comparing package proto with itself.
func TestEveryGeneratedTypeTakesTheFastPath(t *testing.T) {
	understood := 0
	for _, mt := range allTypes() {
		m := mt.New().Interface()
		excuse := excuseFor(m)
		if excuse == "" {
			understood++
		}
		if slices.Contains(richNames, nameOf(mt)) && excuse != "" {
			t.Errorf("%s is among the rich types, but %s", nameOf(mt), excuse)
		}
		if got, want := fastpb.Understands(m), hasFastPath && excuse == ""; got != want {
			t.Errorf("Understands(%s) = %t, want %t (%s)", nameOf(mt), got, want, excuse)
		}
	}
	t.Logf("%d of %d types have a fast path", understood, len(allTypes()))
}

// excuseFor returns why a type is left to package proto, if it is.
func excuseFor(m proto.Message) string {
	typ := reflect.TypeOf(m).Elem()
	set, _ := m.ProtoReflect().Descriptor().(interface{ IsMessageSet() bool })
	switch {
	case !strings.Contains(typ.PkgPath(), "/testprotos/") && !strings.Contains(typ.PkgPath(), "/types/"):
		return "it is a wrapper around an old struct"
	case isIrregular(m):
		return "it holds messages that are not structs"
	case shapeOf(typ).lazy:
		return "it has lazy fields"
	case set != nil && set.IsMessageSet():
		return "it is a message set"
	}
	return ""
}

func isIrregular(m proto.Message) bool {
	return m.ProtoReflect().Descriptor().FullName() == "goproto.proto.irregular.Message"
}
