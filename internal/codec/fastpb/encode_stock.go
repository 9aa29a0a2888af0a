//go:build !purego

package fastpb

import (
	"math"
	"unsafe"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/runtime/protoiface"
)

// stockMessage has package proto write a part of the message.
func (e *encoder) stockMessage(t *table, p unsafe.Pointer, n int) int {
	if e.depthLeft <= 0 {
		e.fail()
		return n
	}
	if p == nil && t.plain {
		return n
	}
	view := t.message(p).ProtoReflect()
	methods := e.methodsOf(view)
	flags := protoiface.MarshalInputFlags(0)
	if e.sorted {
		flags = protoiface.MarshalDeterministic
	}
	size := methods.Size(protoiface.SizeInput{Message: view, Flags: flags}).Size
	if uint(size) > math.MaxInt32 {
		e.fail()
		return n
	}
	if n+size > e.limit {
		e.grow(n, size)
	}
	room := e.written(n + size)[:size:size]
	out, err := methods.Marshal(protoiface.MarshalInput{Message: view, Buf: room[:0], Flags: flags | protoiface.MarshalUseCachedSize})
	if err == nil {
		_, err = methods.CheckInitialized(protoiface.CheckInitializedInput{Message: view})
	}
	// Package proto refuses a part that is not of the size that it announced, such as
	// a message set with unknown fields.
	if err != nil || len(out.Buf) != size {
		e.fail()
		return n
	}
	if unsafe.SliceData(out.Buf) != unsafe.SliceData(room) {
		copy(room, out.Buf)
	}
	return n + size
}

// methodsOf returns the functions to which package proto would pass a message. Going
// through package proto itself doubles the cost of a small one.
func (e *encoder) methodsOf(view protoreflect.Message) *protoiface.Methods {
	m := view.ProtoMethods()
	complete := m != nil && m.Size != nil && m.Marshal != nil && m.CheckInitialized != nil
	if complete && (!e.sorted || m.Flags&protoiface.SupportMarshalDeterministic != 0) {
		return m
	}
	return &generalMethods
}

var generalMethods = protoiface.Methods{
	Size: func(in protoiface.SizeInput) protoiface.SizeOutput {
		return protoiface.SizeOutput{Size: optionsOf(in.Flags).Size(in.Message.Interface())}
	},
	Marshal: func(in protoiface.MarshalInput) (protoiface.MarshalOutput, error) {
		return optionsOf(in.Flags).MarshalState(in)
	},
	CheckInitialized: func(protoiface.CheckInitializedInput) (protoiface.CheckInitializedOutput, error) {
		return protoiface.CheckInitializedOutput{}, nil // MarshalState has checked.
	},
}

func optionsOf(flags protoiface.MarshalInputFlags) proto.MarshalOptions {
	return proto.MarshalOptions{Deterministic: flags&protoiface.MarshalDeterministic != 0}
}
