package unlinked

import (
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
)

// The way from a FileDescriptorProto to a method's idempotency_level.
const serviceField, methodField, optionsField, idempotencyField = 6, 2, 4, 34

const noSideEffects = 1

// NoSideEffects reports whether a method has idempotency_level = NO_SIDE_EFFECTS.
func NoSideEffects(method protoreflect.MethodDescriptor) bool {
	// Options panics in a program without package descriptorpb.
	if _, err := protoregistry.GlobalTypes.FindMessageByName("google.protobuf.MethodOptions"); err != nil {
		return embeddedIdempotency(method) == noSideEffects
	}
	options := method.Options().ProtoReflect()
	return options.Get(options.Descriptor().Fields().ByNumber(idempotencyField)).Enum() == noSideEffects
}

// embeddedIdempotency reads the level from the bytes in generated code.
func embeddedIdempotency(method protoreflect.MethodDescriptor) uint64 {
	service := nth(embeddedFile(method.ParentFile()), serviceField, method.Parent().Index())
	var level uint64
	for options := range fields(nth(service, methodField, method.Index()), optionsField, protowire.BytesType) {
		for value := range fields(options, idempotencyField, protowire.VarintType) {
			level, _ = protowire.ConsumeVarint(value)
		}
	}
	return level
}

// embeddedFile returns the FileDescriptorProto that generated code registered.
// Package protobuf has no method for it, so this reads an unexported field, and
// returns nil should that have moved: no method is then taken for safe.
func embeddedFile(file protoreflect.FileDescriptor) []byte {
	v := reflect.Indirect(reflect.ValueOf(file))
	for _, name := range []string{"builder", "RawDescriptor"} {
		if v.Kind() != reflect.Struct {
			return nil
		}
		v = v.FieldByName(name)
	}
	if !v.IsValid() || v.Type() != reflect.TypeFor[[]byte]() {
		return nil
	}
	return v.Bytes()
}

func nth(message []byte, number protowire.Number, index int) []byte {
	for value := range fields(message, number, protowire.BytesType) {
		if index--; index < 0 {
			return value
		}
	}
	return nil
}
