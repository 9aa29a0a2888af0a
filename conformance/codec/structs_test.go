package codec

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// This file looks at messages as Go values, for what protoreflect cannot show.

// A shape says which members of a struct hold what a user can see.
type shape struct {
	visible []int
	lazy    bool // Which members are filled depends on which have been read.
}

var shapes sync.Map // reflect.Type to shape

func shapeOf(typ reflect.Type) shape {
	if found, ok := shapes.Load(typ); ok {
		return found.(shape)
	}
	var s shape
	for i := range typ.NumField() {
		member := typ.Field(i)
		isField := strings.Contains(string(member.Tag), "protobuf")
		if isField || member.Name == "unknownFields" || member.Name == "XXX_presence" {
			s.visible = append(s.visible, i)
		}
		s.lazy = s.lazy || member.Name == "XXX_lazyUnmarshalInfo"
	}
	if s.lazy {
		s.visible = nil
	}
	shapes.Store(typ, s)
	return s
}

// memberOf returns a member of a struct that can be set, even if it is not exported.
func memberOf(v reflect.Value, i int) reflect.Value {
	member := v.Field(i)
	if member.CanSet() {
		return member
	}
	return reflect.NewAt(member.Type(), member.Addr().UnsafePointer()).Elem()
}

// difference returns the path to where two values differ, or "". Unless emptyIsNil,
// it tells an empty slice from a nil one.
func difference(got, want reflect.Value, emptyIsNil bool) string {
	switch got.Kind() {
	case reflect.Pointer, reflect.Interface:
		if got.IsNil() || want.IsNil() {
			return differsIf(got.IsNil() != want.IsNil(), "only one is nil")
		}
		if got.Elem().Type() != want.Elem().Type() {
			return ": the types differ"
		}
		return difference(got.Elem(), want.Elem(), emptyIsNil)
	case reflect.Struct:
		for _, i := range shapeOf(got.Type()).visible {
			if d := difference(got.Field(i), want.Field(i), emptyIsNil); d != "" {
				return "." + got.Type().Field(i).Name + d
			}
		}
		return ""
	case reflect.Slice:
		return sliceDifference(got, want, emptyIsNil)
	case reflect.Map:
		if got.IsNil() != want.IsNil() || got.Len() != want.Len() {
			return ": the maps differ in length, or only one is nil"
		}
		for key, value := range want.Seq2() {
			found := got.MapIndex(key)
			if !found.IsValid() {
				return fmt.Sprintf("[%v]: missing", key)
			}
			if d := difference(found, value, emptyIsNil); d != "" {
				return fmt.Sprintf("[%v]%s", key, d)
			}
		}
		return ""
	case reflect.Float32, reflect.Float64:
		return differsIf(math.Float64bits(got.Float()) != math.Float64bits(want.Float()), "the bits differ")
	default:
		return differsIf(!got.Equal(want), "the values differ")
	}
}

func sliceDifference(got, want reflect.Value, emptyIsNil bool) string {
	switch {
	case got.Len() != want.Len():
		return fmt.Sprintf(": length %d, want %d", got.Len(), want.Len())
	case got.IsNil() != want.IsNil() && !emptyIsNil:
		return fmt.Sprintf(": nil is %t, want %t", got.IsNil(), want.IsNil())
	case got.Type().Elem().Kind() == reflect.Uint8:
		return differsIf(!bytes.Equal(got.Bytes(), want.Bytes()), "the bytes differ")
	}
	for i := range got.Len() {
		if d := difference(got.Index(i), want.Index(i), emptyIsNil); d != "" {
			return fmt.Sprintf("[%d]%s", i, d)
		}
	}
	return ""
}

func differsIf(differs bool, how string) string {
	if differs {
		return ": " + how
	}
	return ""
}

// walk visits a value and then all that it holds, but for the elements of bytes.
func walk(v reflect.Value, visit func(reflect.Value)) {
	visit(v)
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if !v.IsNil() {
			walk(v.Elem(), visit)
		}
	case reflect.Struct:
		for _, i := range shapeOf(v.Type()).visible {
			walk(memberOf(v, i), visit)
		}
	case reflect.Slice:
		if isBytes(v) {
			return
		}
		for i := range v.Len() {
			walk(v.Index(i), visit)
		}
	case reflect.Map:
		for _, key := range sortedKeys(v) {
			walk(key, visit)
			walk(v.MapIndex(key), visit)
		}
	}
}

func isBytes(v reflect.Value) bool {
	return v.Kind() == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8
}

// sortedKeys keeps a seeded test from depending on the order of a map.
func sortedKeys(m reflect.Value) []reflect.Value {
	keys := m.MapKeys()
	slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(fmt.Sprint(a), fmt.Sprint(b)) })
	return keys
}

// A span is the memory that a string, a pointer or a slice's capacity reaches.
type span struct {
	start, end uintptr
	value      reflect.Value
}

func spanOf(v reflect.Value) span {
	var size uintptr
	switch {
	case v.Kind() == reflect.String:
		size = uintptr(v.Len())
	case v.Kind() == reflect.Slice:
		size = uintptr(v.Cap()) * v.Type().Elem().Size()
	case v.Kind() == reflect.Pointer && !v.IsNil():
		size = v.Type().Elem().Size()
	default:
		return span{}
	}
	return span{v.Pointer(), v.Pointer() + size, v}
}

func (s span) overlaps(other span) bool { return s.start < other.end && other.start < s.end }

// spansOf returns all the memory of a message, by address.
func spansOf(message any) []span {
	var spans []span
	walk(reflect.ValueOf(message), func(v reflect.Value) {
		if s := spanOf(v); s.end > s.start {
			spans = append(spans, s)
		}
	})
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	return spans
}

// overlap names two values of which one changes if the other is set or appended
// to, or returns "". Only strings may share memory.
func overlap(spans []span) string {
	var furthest, furthestWritable span
	for _, s := range spans {
		writable := s.value.Kind() != reflect.String
		earlier := furthestWritable
		if writable {
			earlier = furthest
			furthestWritable = s
		}
		if s.overlaps(earlier) {
			return fmt.Sprintf("a %s and a %s", earlier.value.Type(), s.value.Type())
		}
		if s.end > furthest.end {
			furthest = s
		}
	}
	return ""
}
