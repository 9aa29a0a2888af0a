//go:build !purego

package fastpb

import (
	"reflect"
	"unsafe"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// Package proto is given the one field that the decoder does not understand, never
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

// delegate has package proto merge the field at b[start] into the struct at p, and
// returns the index after it. A field without an end takes the rest of b.
func (d *decoder) delegate(t *table, p unsafe.Pointer, b []byte, start int) int {
	end := len(b)
	if _, _, size := protowire.ConsumeField(b[start:]); size > 0 {
		end = start + size
	}
	options := proto.UnmarshalOptions{Merge: true, AllowPartial: true, RecursionLimit: d.depthLeft}
	d.err = options.Unmarshal(b[start:end], t.message(p))
	if d.err != nil {
		return stop
	}
	d.doubtful = d.doubtful || t.mayBePartial
	return end
}

// malformed ends decoding with package proto's error for bytes that it cannot parse.
func (d *decoder) malformed(t *table) int {
	fieldZero := []byte{0}
	d.err = proto.Unmarshal(fieldZero, t.message(reflect.New(t.class.typ).UnsafePointer()))
	return stop
}
