//go:build !purego

package fastpb

import (
	"reflect"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/runtime/protoiface"
)

// Package proto is given the fields that the decoder does not understand, never
// what has been decoded already. So no input is decoded twice at each of its levels.

// undeclared handles the field at b[start], whose tag is not in the table, and
// returns the index after it.
func (d *decoder) undeclared(t *table, p unsafe.Pointer, b []byte, start int) int {
	number, wire, tagSize := protowire.ConsumeTag(b[start:])
	if tagSize < 0 || number > protowire.MaxValidNumber || t.extensions != 0 {
		return d.delegate(t, p, b, start)
	}
	// Package proto makes a map, or an old kind of message, even for the wrong wire type.
	isMistyped := t.find(protowire.EncodeTag(number, protowire.BytesType)) != nil ||
		t.find(protowire.EncodeTag(number, protowire.StartGroupType)) != nil
	if isMistyped {
		return d.delegate(t, p, b, start)
	}
	value := b[start+tagSize:]
	size := protowire.ConsumeFieldValue(number, wire, value)
	if size < 0 {
		return d.delegate(t, p, b, start)
	}
	unknown := (*[]byte)(unsafe.Add(p, t.unknown))
	*unknown = protowire.AppendTag(*unknown, number, wire)
	*unknown = append(*unknown, value[:size]...)
	return start + tagSize + size
}

// delegate has package proto merge the field at b[start] into the struct at p, with
// those after it that it would be given too, and returns the index after them. A field
// without an end takes the rest of b.
func (d *decoder) delegate(t *table, p unsafe.Pointer, b []byte, start int) int {
	end := endOfDelegated(t, b, start)
	view := t.message(p).ProtoReflect()
	// This is proto.Unmarshal's own call. AllowPartial would leave lazy fields marked
	// as unchecked, and checking those later takes time in the square of their depth.
	out, err := view.ProtoMethods().Unmarshal(protoiface.UnmarshalInput{
		Message:  view,
		Buf:      b[start:end],
		Flags:    protoiface.UnmarshalCheckRequired,
		Resolver: protoregistry.GlobalTypes,
		Depth:    d.depthLeft,
	})
	if err != nil {
		d.err = err
		return stop
	}
	d.doubtful = d.doubtful || out.Flags&protoiface.UnmarshalInitialized == 0
	return end
}

func endOfDelegated(t *table, b []byte, start int) int {
	for end := start; ; {
		_, _, size := protowire.ConsumeField(b[end:])
		if size < 0 {
			return len(b)
		}
		end += size
		tag, _ := protowire.ConsumeVarint(b[end:])
		f := t.find(tag)
		isExtension := f == nil && t.extensions != 0 && tag != 0 && tag&7 != uint64(protowire.EndGroupType)
		isStockElement := f != nil && f.kind == kindList && f.child != nil && f.child.stock
		if !isExtension && !isStockElement {
			return end
		}
	}
}

// malformed ends decoding with package proto's error for bytes that it cannot parse.
func (d *decoder) malformed(t *table) int {
	fieldZero := []byte{0}
	d.err = proto.Unmarshal(fieldZero, t.message(reflect.New(t.class.typ).UnsafePointer()))
	return stop
}
