package schema

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
)

// layer is the descriptors of one source. Sources are linked apart because
// they often hold the same file under different paths.
type layer struct {
	files      protoregistry.Files
	ordered    []protoreflect.FileDescriptor // each after its imports
	extensions map[extensionKey]protoreflect.FieldDescriptor
}

type extensionKey struct {
	message protoreflect.FullName
	number  protoreflect.FieldNumber
}

// filesByPath is descriptors that are not linked yet.
type filesByPath map[string]*descriptorpb.FileDescriptorProto

// linker adds files to a layer, each after its imports.
type linker struct {
	*layer
	given, spare filesByPath
	visited      map[string]bool
	// owners is set for the files of a server, whose imports cannot be trusted.
	// It names the file that defines each type.
	owners   map[protoreflect.FullName]string
	failures []error
}

// link registers files, which may come in any order. An import that is not
// among them is taken from spare, or else from the built-in files.
func (l *layer) link(files []*descriptorpb.FileDescriptorProto, spare filesByPath) error {
	return (&linker{layer: l, spare: spare}).addAll(files)
}

// linkReflected registers as many of a server's files as it can, and leaves a
// placeholder for each type that none defines. Servers often cannot supply
// imports that only declare options, or know a file under another path than
// its importers use.
func (l *layer) linkReflected(files []*descriptorpb.FileDescriptorProto) error {
	k := &linker{layer: l, owners: map[protoreflect.FullName]string{}}
	for _, file := range slices.Backward(files) {
		for _, name := range symbolsOf(file).defined {
			k.owners[name] = file.GetName()
		}
	}
	return k.addAll(files)
}

func (k *linker) addAll(files []*descriptorpb.FileDescriptorProto) error {
	k.given, k.visited = filesByPath{}, map[string]bool{}
	for _, file := range files {
		k.given[file.GetName()] = file
	}
	for _, file := range files {
		k.add(file.GetName())
	}
	if k.owners == nil && len(k.failures) > 0 {
		return k.failures[0] // the others follow from it
	}
	return errors.Join(k.failures...)
}

func (k *linker) add(path string) {
	if _, err := k.files.FindFileByPath(path); err == nil || k.visited[path] {
		return
	}
	k.visited[path] = true
	reflected := k.owners != nil
	file := k.given[path]
	if file == nil {
		file = k.spare[path]
	}
	if file == nil {
		file = builtInFile(path)
	}
	if file == nil {
		if !reflected {
			k.failures = append(k.failures, fmt.Errorf("the import %q is missing; build the set with protoc --include_imports", path))
		}
		return
	}
	for _, imported := range file.GetDependency() {
		k.add(imported)
	}
	if reflected {
		file = k.withTrueImports(file)
	}
	linked, err := protodesc.FileOptions{AllowUnresolvable: reflected}.New(file, &k.files)
	if err == nil {
		err = k.files.RegisterFile(linked)
	}
	if err != nil {
		k.failures = append(k.failures, fmt.Errorf("%s: %w", path, err))
		return
	}
	k.ordered = append(k.ordered, linked)
	k.indexExtensions(linked)
}

// withTrueImports makes a file import whichever files define the types it uses,
// and none that the server lacks.
func (k *linker) withTrueImports(file *descriptorpb.FileDescriptorProto) *descriptorpb.FileDescriptorProto {
	var imports []string
	var public []int32
	for i, path := range file.GetDependency() {
		if _, err := k.files.FindFileByPath(path); err != nil || slices.Contains(imports, path) {
			continue
		}
		if slices.Contains(file.GetPublicDependency(), int32(i)) {
			public = append(public, int32(len(imports)))
		}
		imports = append(imports, path)
	}
	for _, name := range symbolsOf(file).used {
		if owner, ok := k.owners[name]; ok {
			k.add(owner)
		} else if d := builtInSymbol(name); d != nil {
			k.add(d.ParentFile().Path())
		}
		if d, err := k.files.FindDescriptorByName(name); err == nil && !slices.Contains(imports, d.ParentFile().Path()) {
			imports = append(imports, d.ParentFile().Path())
		}
	}
	file = proto.CloneOf(file)
	file.Dependency, file.PublicDependency, file.WeakDependency = imports, public, nil
	return file
}

// scope is a file or a message.
type scope interface {
	Messages() protoreflect.MessageDescriptors
	Extensions() protoreflect.ExtensionDescriptors
}

func (l *layer) indexExtensions(s scope) {
	if l.extensions == nil {
		l.extensions = map[extensionKey]protoreflect.FieldDescriptor{}
	}
	for i := range s.Extensions().Len() {
		field := s.Extensions().Get(i)
		l.extensions[extensionKey{field.ContainingMessage().FullName(), field.Number()}] = field
	}
	for i := range s.Messages().Len() {
		l.indexExtensions(s.Messages().Get(i))
	}
}

// symbols is the types that a file defines, and those it names in full.
type symbols struct{ defined, used []protoreflect.FullName }

func symbolsOf(file *descriptorpb.FileDescriptorProto) symbols {
	var s symbols
	s.addScope(protoreflect.FullName(file.GetPackage()), &descriptorpb.DescriptorProto{
		NestedType: file.GetMessageType(), EnumType: file.GetEnumType(), Extension: file.GetExtension(),
	})
	for _, service := range file.GetService() {
		for _, method := range service.GetMethod() {
			s.use(method.GetInputType())
			s.use(method.GetOutputType())
		}
	}
	return s
}

func (s *symbols) addScope(name protoreflect.FullName, message *descriptorpb.DescriptorProto) {
	for _, field := range slices.Concat(message.GetField(), message.GetExtension()) {
		s.use(field.GetTypeName())
		s.use(field.GetExtendee())
	}
	for _, enum := range message.GetEnumType() {
		s.defined = append(s.defined, name.Append(protoreflect.Name(enum.GetName())))
	}
	for _, nested := range message.GetNestedType() {
		inner := name.Append(protoreflect.Name(nested.GetName()))
		s.defined = append(s.defined, inner)
		s.addScope(inner, nested)
	}
}

func (s *symbols) use(reference string) {
	if name, full := strings.CutPrefix(reference, "."); full {
		s.used = append(s.used, protoreflect.FullName(name))
	}
}
