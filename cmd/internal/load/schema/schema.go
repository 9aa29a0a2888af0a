// Package schema finds protobuf descriptors in .proto files, in descriptor
// sets or by server reflection, and prints them.
package schema

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/godwit/godwit/cmd/internal/load/tree"

	// Servers put these in error details without their schema importing them.
	_ "google.golang.org/genproto/googleapis/rpc/errdetails"
)

// Schema is a set of descriptors. It is a resolver for protojson and proto,
// and is safe for concurrent use.
type Schema struct {
	origin string     // what errors call the source
	remote *reflector // nil unless descriptors come from the server

	mu    sync.RWMutex // guards files, which reflection extends on demand
	files protoregistry.Files
}

// Services returns the full names of all services, sorted.
func (s *Schema) Services() []string {
	var names []string
	if s.remote != nil {
		names = slices.Clone(s.remote.services)
	} else {
		for file := range s.files.RangeFiles {
			for i := range file.Services().Len() {
				names = append(names, string(file.Services().Get(i).FullName()))
			}
		}
	}
	slices.Sort(names)
	return names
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
	d, err := s.files.FindDescriptorByName(name)
	s.mu.RUnlock()
	if err == nil {
		return d, nil
	}
	if strings.HasPrefix(string(name), "google.") {
		if d, err := protoregistry.GlobalFiles.FindDescriptorByName(name); err == nil {
			return d, nil
		}
	}
	if s.remote == nil {
		return nil, protoregistry.NotFound
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	files, err := s.remote.filesFor(name)
	if err != nil {
		return nil, err
	}
	// Servers often cannot supply imports that only declare options.
	if err := s.link(files, protodesc.FileOptions{AllowUnresolvable: true}); err != nil {
		return nil, err
	}
	return s.files.FindDescriptorByName(name)
}

// link registers files, which may come in any order, after their imports.
func (s *Schema) link(files []*descriptorpb.FileDescriptorProto, options protodesc.FileOptions) error {
	pending := map[string]*descriptorpb.FileDescriptorProto{}
	for _, file := range files {
		pending[file.GetName()] = file
	}
	var add func(path string) error
	add = func(path string) error {
		if _, err := s.files.FindFileByPath(path); err == nil {
			return nil
		}
		file := pending[path]
		delete(pending, path) // ends an import cycle
		if file == nil {
			builtIn, err := protoregistry.GlobalFiles.FindFileByPath(path)
			switch {
			case err == nil && strings.HasPrefix(path, "google/"):
				file = protodesc.ToFileDescriptorProto(builtIn)
			case options.AllowUnresolvable:
				return nil
			default:
				return fmt.Errorf("the import %q is missing; build the set with protoc --include_imports", path)
			}
		}
		for _, imported := range file.GetDependency() {
			if err := add(imported); err != nil {
				return err
			}
		}
		linked, err := options.New(file, &s.files)
		if err != nil {
			return err
		}
		return s.files.RegisterFile(linked)
	}
	for _, file := range files {
		if err := add(file.GetName()); err != nil {
			return fmt.Errorf("%s: %s: %w", s.origin, file.GetName(), err)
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
	s.mu.RLock()
	defer s.mu.RUnlock()
	return dynamicpb.NewTypes(&s.files).FindExtensionByNumber(message, field)
}
