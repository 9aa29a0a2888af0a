//go:build !purego

package fastpb

import (
	"encoding/binary"
	"reflect"
	"strconv"
	"strings"
	"unsafe"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/protoadapt"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/runtime/protoimpl"
)

const wordSize = 8

// machineFits reports whether words, strings, slices and interfaces are laid out
// as this package assumes.
var machineFits = func() bool {
	if unsafe.Sizeof(uintptr(0)) != wordSize || binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		return false
	}
	slice := make([]byte, 2, 3)
	text := unsafe.String(&slice[0], 2)
	first := unsafe.Pointer(&slice[0])
	return *(*cell)(unsafe.Pointer(&slice)) == cell{first, 2, 3} &&
		*(*unsafe.Pointer)(unsafe.Pointer(&text)) == first &&
		wordAt(unsafe.Pointer(&text), wordSize) == 2 &&
		wordsOf(&slice[0]).data == first
}()

func wordAt(p unsafe.Pointer, offset uint32) uint64 { return *(*uint64)(unsafe.Add(p, offset)) }

// A layout is a generated struct's members, by what they are for.
type layout struct {
	typ  reflect.Type
	info *protoimpl.MessageInfo

	opaque     bool
	fields     map[protoreflect.FieldNumber]reflect.StructField
	oneofs     map[protoreflect.Name]reflect.StructField
	unknown    uint32
	extensions uint32
	presence   reflect.StructField
}

// layoutOf returns nil unless pointer is a type that protoc-gen-go generated and
// every member of its struct is one that this package knows.
func layoutOf(pointer reflect.Type) *layout {
	if !machineFits || pointer.Kind() != reflect.Pointer || pointer.Elem().Kind() != reflect.Struct {
		return nil
	}
	typ := pointer.Elem()
	if typ.NumField() == 0 || typ.Field(0).Type != reflect.TypeFor[protoimpl.MessageState]() {
		return nil
	}
	m, ok := reflect.New(typ).Interface().(proto.Message)
	if !ok {
		return nil
	}
	// Some generators bring reflection of their own, and with it their own codec.
	view := m.ProtoReflect()
	info, ok := view.Type().(*protoimpl.MessageInfo)
	isStockView := reflect.TypeOf(view) == reflect.TypeOf(protoimpl.X.MessageStateOf(nil))
	if !ok || !isStockView || info.GoReflectType != pointer || isMessageSet(info.Desc) {
		return nil
	}
	l := &layout{
		typ:    typ,
		info:   info,
		fields: map[protoreflect.FieldNumber]reflect.StructField{},
		oneofs: map[protoreflect.Name]reflect.StructField{},
	}
	switch typ.Field(0).Tag.Get("protogen") {
	case "", "open.v1", "hybrid.v1":
	case "opaque.v1":
		l.opaque = true
	default:
		return nil
	}
	for i := 1; i < typ.NumField(); i++ {
		if !l.add(typ.Field(i)) {
			return nil
		}
	}
	if l.unknown == 0 {
		return nil
	}
	return l
}

func isMessageSet(md protoreflect.MessageDescriptor) bool {
	set, ok := md.(interface{ IsMessageSet() bool })
	return ok && set.IsMessageSet()
}

// add reports whether it knows the member. It does not know the one that holds
// lazily decoded fields.
func (l *layout) add(member reflect.StructField) bool {
	if number, ok := numberOf(member); ok {
		l.fields[number] = member
		return true
	}
	if name := member.Tag.Get("protobuf_oneof"); name != "" {
		l.oneofs[protoreflect.Name(name)] = member
		return member.Type.Kind() == reflect.Interface && member.Type.NumMethod() > 0
	}
	switch member.Name {
	case "sizeCache", "XXX_raceDetectHookData":
		return true
	case "unknownFields":
		l.unknown = uint32(member.Offset)
		return member.Type == reflect.TypeFor[[]byte]()
	case "extensionFields":
		l.extensions = uint32(member.Offset)
		return member.Type == reflect.TypeFor[protoimpl.ExtensionFields]()
	case "XXX_presence":
		l.presence = member
		return l.opaque && member.Type.Kind() == reflect.Array && member.Type.Elem().Kind() == reflect.Uint32
	}
	return false
}

// numberOf reads a field's number from a tag such as `protobuf:"bytes,3,opt"`.
func numberOf(member reflect.StructField) (protoreflect.FieldNumber, bool) {
	parts := strings.Split(member.Tag.Get("protobuf"), ",")
	if len(parts) < 2 {
		return 0, false
	}
	number, err := strconv.ParseInt(parts[1], 10, 32)
	return protoreflect.FieldNumber(number), err == nil
}

// presenceBit returns the offset and the mask of the uint32 in which the opaque API
// says that a scalar is set. It sets the field in a new message and looks.
func (l *layout) presenceBit(fd protoreflect.FieldDescriptor) (offset, mask uint32, ok bool) {
	if l.presence.Type == nil {
		return 0, 0, false
	}
	m := l.info.New()
	m.Set(fd, m.NewField(fd))
	p := wordsOf(m.Interface()).data
	for i, word := range unsafe.Slice((*uint32)(unsafe.Add(p, l.presence.Offset)), l.presence.Type.Len()) {
		if word != 0 {
			return uint32(l.presence.Offset) + 4*uint32(i), word, word&(word-1) == 0
		}
	}
	return 0, 0, false
}

// wrapper returns the type of the value in a oneof's case, and the first word of
// an interface that holds the case. The type is nil if there is no such case.
func (l *layout) wrapper(oneof reflect.Type, number protoreflect.FieldNumber) (reflect.Type, uintptr) {
	for _, wrapper := range l.info.OneofWrappers {
		pointer := reflect.TypeOf(wrapper)
		if pointer.Kind() != reflect.Pointer || pointer.Elem().Kind() != reflect.Struct || pointer.Elem().NumField() != 1 {
			continue
		}
		member := pointer.Elem().Field(0)
		if found, _ := numberOf(member); found != number || !pointer.Implements(oneof) {
			continue
		}
		holder := reflect.New(oneof)
		holder.Elem().Set(reflect.Zero(pointer))
		return member.Type, (*words)(holder.UnsafePointer()).typ
	}
	return nil, 0
}

// scalars has, for each of protobuf's kinds but messages, this package's and Go's.
var scalars = map[protoreflect.Kind]struct {
	kind   kind
	stored reflect.Kind
}{
	protoreflect.BoolKind:     {kindBool, reflect.Bool},
	protoreflect.EnumKind:     {kindInt32, reflect.Int32},
	protoreflect.Int32Kind:    {kindInt32, reflect.Int32},
	protoreflect.Uint32Kind:   {kindUint32, reflect.Uint32},
	protoreflect.Sint32Kind:   {kindSint32, reflect.Int32},
	protoreflect.Int64Kind:    {kindVarint64, reflect.Int64},
	protoreflect.Uint64Kind:   {kindVarint64, reflect.Uint64},
	protoreflect.Sint64Kind:   {kindSint64, reflect.Int64},
	protoreflect.Fixed32Kind:  {kindFixed32, reflect.Uint32},
	protoreflect.Sfixed32Kind: {kindFixed32, reflect.Int32},
	protoreflect.FloatKind:    {kindFixed32, reflect.Float32},
	protoreflect.Fixed64Kind:  {kindFixed64, reflect.Uint64},
	protoreflect.Sfixed64Kind: {kindFixed64, reflect.Int64},
	protoreflect.DoubleKind:   {kindFixed64, reflect.Float64},
	protoreflect.StringKind:   {kindString, reflect.String},
	protoreflect.BytesKind:    {kindBytes, reflect.Slice},
}

// kindOf returns the kind of one of a field's values, and whether typ is how such
// a value is stored.
func kindOf(fd protoreflect.FieldDescriptor, typ reflect.Type) (kind, bool) {
	if fd.Message() == nil {
		scalar, ok := scalars[fd.Kind()]
		ok = ok && typ.Kind() == scalar.stored
		if scalar.kind == kindBytes {
			ok = ok && typ.Elem().Kind() == reflect.Uint8
		}
		return scalar.kind, ok
	}
	isMessage := typ.Implements(reflect.TypeFor[proto.Message]()) || typ.Implements(reflect.TypeFor[protoadapt.MessageV1]())
	ok := isMessage && typ.Kind() == reflect.Pointer && typ.Elem().Kind() == reflect.Struct
	if fd.Kind() == protoreflect.GroupKind {
		return kindGroup, ok
	}
	return kindMessage, ok
}

// size returns how many bytes a number of this kind takes in a struct.
func (k kind) size() uint32 {
	switch k {
	case kindBool:
		return 1
	case kindInt32, kindUint32, kindSint32, kindFixed32:
		return 4
	default:
		return 8
	}
}

func (k kind) isNumber() bool { return k < kindString }
