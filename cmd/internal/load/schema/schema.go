// Package schema finds protobuf descriptors in .proto files, in descriptor
// sets or by server reflection, and prints them.
package schema

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// Schema is a set of descriptors. It is a resolver for protojson and proto,
// and is safe for concurrent use.
type Schema struct {
	origin   string     // what errors call the source
	remote   *reflector // nil unless descriptors come from the server
	warnings []string

	mu     sync.RWMutex // guards the last layer and remote's memory, which reflection extends on demand
	layers []*layer     // in order of precedence; the server's is the last
}

// Warnings describes the sources that were passed over.
func (s *Schema) Warnings() []string { return s.warnings }

// Services returns the full names of all services, sorted.
func (s *Schema) Services() []string {
	var names []string
	local := s.layers
	if s.remote != nil {
		names, local = slices.Clone(s.remote.services), local[:len(local)-1]
	}
	for _, l := range local {
		for _, file := range l.ordered {
			for i := range file.Services().Len() {
				names = append(names, string(file.Services().Get(i).FullName()))
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Find returns the service, method, message or other symbol of that name. A
// method may follow its service after a dot or a slash.
func (s *Schema) Find(symbol string) (protoreflect.Descriptor, error) {
	name := fullName(symbol)
	// Not every server's reflection finds a method by its own name.
	if slices.Contains(s.Services(), string(name.Parent())) {
		return s.Method(symbol)
	}
	d, err := s.lookup(name)
	if err == protoregistry.NotFound {
		return nil, fmt.Errorf("%s has no %q%s", s.origin, name, hint(string(name), s.Services(), "services"))
	}
	return d, err
}

// Method returns the method named pkg.Service/Method or pkg.Service.Method.
func (s *Schema) Method(call string) (protoreflect.MethodDescriptor, error) {
	name := fullName(call)
	if slices.Contains(s.Services(), string(name)) {
		return nil, fmt.Errorf("%[1]s is a service; name one of its methods, as in %[1]s/Method", name)
	}
	if name.Parent() == "" || !name.IsValid() {
		return nil, fmt.Errorf("%q is not a method name such as pkg.Service/Method", call)
	}
	d, err := s.lookup(name.Parent())
	if err != nil && err != protoregistry.NotFound {
		return nil, err
	}
	service, ok := d.(protoreflect.ServiceDescriptor)
	if !ok {
		return nil, fmt.Errorf("%s has no service %q%s", s.origin, name.Parent(), hint(string(name.Parent()), s.Services(), "services"))
	}
	if method := service.Methods().ByName(name.Name()); method != nil {
		return method, nil
	}
	methods := make([]string, service.Methods().Len())
	for i := range methods {
		methods[i] = string(service.Methods().Get(i).Name())
	}
	return nil, fmt.Errorf("service %s has no method %q%s", service.FullName(), name.Name(), hint(string(name.Name()), methods, "methods"))
}

// Path returns the name under which a method is called: /pkg.Service/Method.
func Path(method protoreflect.MethodDescriptor) string {
	return "/" + string(method.Parent().FullName()) + "/" + string(method.Name())
}

func fullName(symbol string) protoreflect.FullName {
	return protoreflect.FullName(strings.TrimLeft(strings.ReplaceAll(strings.TrimSpace(symbol), "/", "."), "."))
}

func hint(name string, known []string, plural string) string {
	const mostListed = 12
	// The commonest slip is to leave out the package.
	inPackage := slices.DeleteFunc(slices.Clone(known), func(full string) bool { return !strings.HasSuffix(full, "."+name) })
	if len(inPackage) == 1 {
		return fmt.Sprintf("; did you mean %q?", inPackage[0])
	}
	if suggestion := tree.Suggest(name, known); suggestion != "" || len(known) > mostListed {
		return suggestion
	}
	if len(known) == 0 {
		return "; it has no " + plural
	}
	return "; its " + plural + " are " + strings.Join(known, ", ")
}

func (s *Schema) lookup(name protoreflect.FullName) (protoreflect.Descriptor, error) {
	s.mu.RLock()
	d := s.findLocked(name)
	s.mu.RUnlock()
	if d == nil {
		d = builtInSymbol(name)
	}
	if d != nil {
		return d, nil
	}
	if s.remote == nil {
		return nil, protoregistry.NotFound
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	err := s.remote.loadSymbolLocked(name)
	// A fault in another of the files does not matter to this symbol.
	if d := s.findLocked(name); d != nil {
		return d, nil
	}
	if err != nil {
		return nil, fmt.Errorf("reflection of %s failed: %w", name, err)
	}
	return nil, protoregistry.NotFound
}

func (s *Schema) findLocked(name protoreflect.FullName) protoreflect.Descriptor {
	for _, l := range s.layers {
		if d, err := l.files.FindDescriptorByName(name); err == nil {
			return d
		}
	}
	return nil
}

// FindMessageByName implements protoregistry.MessageTypeResolver.
func (s *Schema) FindMessageByName(name protoreflect.FullName) (protoreflect.MessageType, error) {
	d, err := s.lookup(name)
	if err != nil {
		return nil, err
	}
	if message, ok := d.(protoreflect.MessageDescriptor); ok {
		return dynamicpb.NewMessageType(message), nil
	}
	return nil, protoregistry.NotFound
}

// FindMessageByURL implements protoregistry.MessageTypeResolver.
func (s *Schema) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	return s.FindMessageByName(protoreflect.FullName(url[strings.LastIndexByte(url, '/')+1:]))
}

// FindExtensionByName implements protoregistry.ExtensionTypeResolver.
func (s *Schema) FindExtensionByName(name protoreflect.FullName) (protoreflect.ExtensionType, error) {
	d, err := s.lookup(name)
	if err != nil {
		return nil, err
	}
	if field, ok := d.(protoreflect.FieldDescriptor); ok && field.IsExtension() {
		return dynamicpb.NewExtensionType(field), nil
	}
	return nil, protoregistry.NotFound
}

// FindExtensionByNumber implements protoregistry.ExtensionTypeResolver.
func (s *Schema) FindExtensionByNumber(message protoreflect.FullName, field protoreflect.FieldNumber) (protoreflect.ExtensionType, error) {
	key := extensionKey{message, field}
	s.mu.RLock()
	d := s.extensionLocked(key)
	s.mu.RUnlock()
	if d == nil && s.remote != nil {
		s.mu.Lock()
		// Any error but NotFound would fail the whole message, where this leaves one unknown field.
		_ = s.remote.loadExtensionLocked(key)
		d = s.extensionLocked(key)
		s.mu.Unlock()
	}
	if d == nil {
		return nil, protoregistry.NotFound
	}
	return dynamicpb.NewExtensionType(d), nil
}

func (s *Schema) extensionLocked(key extensionKey) protoreflect.FieldDescriptor {
	for _, l := range s.layers {
		if d := l.extensions[key]; d != nil {
			return d
		}
	}
	return nil
}
