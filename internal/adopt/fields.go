package adopt

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"google.golang.org/grpc"
)

// ErrLayout is wrapped by the errors for a grpc-go whose private structures are
// not those that this package knows.
var ErrLayout = errors.New("Godwit does not know the private layout of grpc-go " + grpc.Version) //nolint:staticcheck // It begins with a name.

// A survey collects what was wrong with the structs that were read.
type survey struct {
	err error // the first fault
	// unknown lists the option fields that nobody asked for, set or not.
	unknown []string
}

func (s *survey) fail(err error) {
	if s.err == nil {
		s.err = err
	}
}

// A fields gives access to the fields of one struct. After a fault, lookups go
// on with harmless results, so that a caller checks the error only at the end.
type fields struct {
	*survey
	value reflect.Value // It is not valid if the struct itself was not found.
	asked map[string]bool
}

// open starts a survey of the struct that pointer points to.
func open(pointer reflect.Value) *fields { return new(survey).open(pointer) }

func (s *survey) open(value reflect.Value) *fields {
	if value.Kind() == reflect.Pointer {
		value = value.Elem()
	}
	if value.Kind() != reflect.Struct || !value.CanAddr() {
		s.fail(fmt.Errorf("%w: a struct is missing", ErrLayout))
		value = reflect.Value{}
	}
	return &fields{survey: s, value: value, asked: map[string]bool{}}
}

func (f *fields) mismatch(name, how string) {
	if f.value.IsValid() {
		f.fail(fmt.Errorf("%w: %v.%s %s", ErrLayout, f.value.Type(), name, how))
	}
}

// has reports whether a field exists, as some do only in certain versions.
func (f *fields) has(name string) bool {
	return f.value.IsValid() && f.value.FieldByName(name).IsValid()
}

// field returns a field that can be read and set, or an invalid value.
func (f *fields) field(name string) reflect.Value {
	f.asked[name] = true
	if !f.has(name) {
		f.mismatch(name, "is missing")
		return reflect.Value{}
	}
	field := f.value.FieldByName(name)
	return reflect.NewAt(field.Type(), unsafe.Pointer(field.UnsafeAddr())).Elem()
}

// inner opens a field that is a struct, or a pointer to one.
func (f *fields) inner(name string) *fields { return f.open(f.field(name)) }

// at returns the address of a field whose type is exactly T.
func at[T any](f *fields, name string) *T {
	field := f.field(name)
	if !field.IsValid() {
		return new(T)
	}
	address, ok := reflect.TypeAssert[*T](field.Addr())
	if !ok {
		f.mismatch(name, "is a "+field.Type().String())
		return new(T)
	}
	return address
}

// as returns a field, whose own type may have no public name, as a T. A nil
// interface gives the zero T.
func as[T any](f *fields, name string) T {
	var zero T
	field := f.field(name)
	if !field.IsValid() || field.Kind() == reflect.Interface && field.IsNil() {
		return zero
	}
	value, ok := field.Interface().(T)
	if !ok {
		f.mismatch(name, "is not a "+reflect.TypeFor[T]().String())
	}
	return value
}

// skip marks fields whose values make no difference to behaviour.
func (f *fields) skip(names ...string) {
	for _, name := range names {
		f.asked[name] = true
	}
}

// refuse fails the survey if a field exists and is set.
func (f *fields) refuse(name, feature string) {
	if f.has(name) && !f.field(name).IsZero() {
		f.fail(unsupported(feature))
	}
}

func unsupported(feature string) error {
	return fmt.Errorf("Godwit's engine does not support %s", feature) //nolint:staticcheck // It begins with a name.
}

// refuseRest fails the survey if a field that nobody asked for is set. It may be
// a credential or a limit, and must not be dropped.
func (f *fields) refuseRest() {
	if !f.value.IsValid() {
		return
	}
	for field, value := range f.value.Fields() {
		if f.asked[field.Name] {
			continue
		}
		name := f.value.Type().String() + "." + field.Name
		f.unknown = append(f.unknown, name)
		if !value.IsZero() {
			f.fail(unsupported("the option that sets " + name))
		}
	}
}

// plain returns a public struct of settings, of which only the named fields may be set.
func plain[T any](f *fields, name string, known ...string) T {
	settings := at[T](f, name)
	inner := f.open(reflect.ValueOf(settings))
	inner.skip(known...)
	inner.refuseRest()
	return *settings
}
