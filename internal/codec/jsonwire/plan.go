// Package jsonwire translates between protobuf's JSON and its wire format.
// Together with the table-driven binary codec that is several times faster than
// protojson, which reaches every field by reflection (BenchmarkJSON).
//
// It handles only the usual spellings and reports no errors. For anything else
// it says no, and the caller asks protojson, which so remains the judge of what
// is valid. Tests and a fuzz target hold the two to the same results.
//
// The load generator has a translator of its own, package payload, which takes
// loose spellings, explains its errors and works on types that are not linked
// in. The two share package wirevalue.
package jsonwire

import (
	"strings"
	"sync"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/godwit/godwit/internal/wirevalue"
)

// Beyond these, messages are left to protojson.
const (
	maxDepth  = 32
	maxFields = 256
	maxOneofs = 64
)

// A Plan is what translation needs to know of one message type.
type Plan struct {
	fields   []field // as declared, which is the order of the JSON
	byName   map[string]*field
	byNumber map[protowire.Number]*field
	// special is set for the well-known types with a JSON form of their own, such
	// as Timestamp. protojson translates their values one by one.
	special   protoreflect.MessageType
	timestamp bool // The special type is that one.
}

type field struct {
	index        int
	oneof        uint64 // the bit of its oneof, or 0
	kind         protoreflect.Kind
	wireType     protowire.Type
	tag          []byte
	list, mapped bool
	message      *Plan // also of a map's entries
	enum         protoreflect.EnumValueDescriptors

	// The key in each style, with its quotes and colon, and the value that
	// stands for an unset field, if one does.
	jsonKey, protoKey, unset string
}

var plans sync.Map // by descriptor; a nil *Plan for a type that has none

// For returns the plan of a message type that is linked into the program, or nil
// if the type is better left to protojson.
func For(md protoreflect.MessageDescriptor) *Plan {
	known, ok := plans.Load(md)
	if !ok {
		// Programs may make descriptors without end, so those are not kept.
		if linked, _ := protoregistry.GlobalFiles.FindDescriptorByName(md.FullName()); linked != md {
			return nil
		}
		known, _ = plans.LoadOrStore(md, compile(md))
	}
	plan, _ := known.(*Plan)
	return plan
}

func compile(md protoreflect.MessageDescriptor) *Plan {
	if p := (compiler{}).message(md); p != nil && p.special == nil {
		return p
	}
	return nil
}

// A compiler remembers the plans that it has begun, as types may be recursive.
type compiler map[protoreflect.MessageDescriptor]*Plan

func (c compiler) message(md protoreflect.MessageDescriptor) *Plan {
	if p := c[md]; p != nil {
		return p
	}
	fields := md.Fields()
	if md.FullName().Parent() == "google.protobuf" && md.Name() != "Empty" {
		return specialPlan(md)
	}
	if md.IsPlaceholder() || md.ExtensionRanges().Len() > 0 || fields.Len() > maxFields || md.Oneofs().Len() > maxOneofs {
		return nil
	}
	p := &Plan{fields: make([]field, fields.Len()), byName: map[string]*field{}, byNumber: map[protowire.Number]*field{}}
	c[md] = p
	for i := range p.fields {
		fd, f := fields.Get(i), &p.fields[i]
		if !c.field(f, fd) {
			return nil
		}
		p.byNumber[fd.Number()] = f
		for _, name := range []string{fd.JSONName(), fd.TextName()} {
			if other := p.byName[name]; other != nil && other != f || strings.HasPrefix(name, "[") {
				return nil
			}
			p.byName[name] = f
		}
	}
	return p
}

func specialPlan(md protoreflect.MessageDescriptor) *Plan {
	switch md.ParentFile().Path() {
	case "google/protobuf/any.proto", "google/protobuf/duration.proto", "google/protobuf/field_mask.proto",
		"google/protobuf/timestamp.proto", "google/protobuf/wrappers.proto":
		if t, err := protoregistry.GlobalTypes.FindMessageByName(md.FullName()); err == nil {
			return &Plan{special: t, timestamp: md.Name() == "Timestamp"}
		}
	}
	return nil // Struct and its kin would only be slower for a trip through the wire format
}

func (c compiler) field(f *field, fd protoreflect.FieldDescriptor) bool {
	*f = field{index: fd.Index(), kind: fd.Kind(), list: fd.IsList(), mapped: fd.IsMap(), wireType: wirevalue.TypeOf(fd.Kind())}
	f.tag = protowire.AppendTag(nil, fd.Number(), f.wireType)
	switch f.kind {
	case protoreflect.GroupKind:
		return false
	case protoreflect.MessageKind:
		f.message = c.message(fd.Message())
		if f.message == nil {
			return false
		}
	case protoreflect.EnumKind:
		ed := fd.Enum()
		f.enum = ed.Values()
		if ed.IsPlaceholder() || ed.IsClosed() || ed.FullName() == "google.protobuf.NullValue" {
			return false
		}
	}
	switch oneof := fd.ContainingOneof(); {
	case oneof != nil:
		f.oneof = 1 << oneof.Index()
	case fd.HasPresence():
		f.unset = "null"
	case f.list:
		f.unset = "[]"
	case f.mapped:
		f.unset = "{}"
	default:
		var e encoder
		e.value(f, make([]byte, 8), f.wireType, 0) // zeros are the zero value of every wire type
		f.unset = string(e.out)
	}
	jsonKey, ok := appendString(nil, []byte(fd.JSONName()))
	f.jsonKey, f.protoKey = string(jsonKey)+":", `"`+fd.TextName()+`":`
	return ok
}
