package httprule

import (
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A FieldPath leads from a message, through single messages, to a field.
type FieldPath []protoreflect.FieldDescriptor

// Last returns the field that a path leads to. The path must not be empty.
func (p FieldPath) Last() protoreflect.FieldDescriptor { return p[len(p)-1] }

// Message returns the type of the single message that the path leads to from root, or nil.
func (p FieldPath) Message(root protoreflect.MessageDescriptor) protoreflect.MessageDescriptor {
	if len(p) == 0 {
		return root
	}
	return SingleMessage(p.Last())
}

// String returns the fields' names in the schema, joined by dots.
func (p FieldPath) String() string {
	if len(p) == 1 {
		return string(p[0].Name())
	}
	names := make([]string, len(p))
	for i, field := range p {
		names[i] = string(field.Name())
	}
	return strings.Join(names, ".")
}

func (p FieldPath) equal(other FieldPath) bool { return slices.Equal(p, other) }

func (p FieldPath) overlaps(other FieldPath) bool {
	n := min(len(p), len(other))
	return p[:n].equal(other[:n])
}

// SingleMessage returns the type of a field that holds one message, or nil.
func SingleMessage(field protoreflect.FieldDescriptor) protoreflect.MessageDescriptor {
	if field.Cardinality() == protoreflect.Repeated {
		return nil
	}
	return field.Message()
}

// HasTextForm reports whether one value of a field can be written in a URL.
func HasTextForm(field protoreflect.FieldDescriptor) bool {
	message := field.Message()
	if message == nil || IsWrapper(message) {
		return true
	}
	switch message.FullName() {
	case "google.protobuf.Timestamp", "google.protobuf.Duration", "google.protobuf.FieldMask",
		"google.protobuf.Struct", "google.protobuf.Value", "google.protobuf.Empty":
		return true
	}
	return false
}

// IsWrapper reports whether a message is one such as google.protobuf.Int32Value.
func IsWrapper(message protoreflect.MessageDescriptor) bool {
	switch message.FullName() {
	case "google.protobuf.DoubleValue", "google.protobuf.FloatValue", "google.protobuf.Int64Value",
		"google.protobuf.UInt64Value", "google.protobuf.Int32Value", "google.protobuf.UInt32Value",
		"google.protobuf.BoolValue", "google.protobuf.StringValue", "google.protobuf.BytesValue":
		return true
	}
	return false
}
