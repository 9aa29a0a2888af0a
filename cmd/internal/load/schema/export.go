package schema

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/jhump/protoreflect/v2/protoprint"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
)

// Files returns the whole schema, each file after its imports. The error names
// what a server could not supply; the files beside it are the rest.
func (s *Schema) Files() ([]protoreflect.FileDescriptor, error) {
	var failures []error
	for _, service := range s.Services() {
		_, err := s.Find(service)
		failures = append(failures, err)
	}
	if s.remote != nil {
		for _, file := range s.linked() {
			s.reflectExtensions(file)
		}
	}
	var files []protoreflect.FileDescriptor
	byPath := map[string]protoreflect.FileDescriptor{}
	for _, file := range s.linked() {
		earlier := byPath[file.Path()]
		switch {
		case earlier == nil:
			byPath[file.Path()] = file
			files = append(files, file)
		case !IsBuiltIn(file.Path()) && !sameSymbols(earlier, file):
			failures = append(failures, fmt.Errorf("two sources have different files called %s; the first is used", file.Path()))
		}
	}
	return files, errors.Join(failures...)
}

// FilesOf returns the file that defines d, after all that it imports.
func FilesOf(d protoreflect.Descriptor) []protoreflect.FileDescriptor {
	return withImports([]protoreflect.FileDescriptor{d.ParentFile()})
}

func (s *Schema) linked() (files []protoreflect.FileDescriptor) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	for _, l := range s.layers {
		files = append(files, l.ordered...)
	}
	return files
}

func sameSymbols(a, b protoreflect.FileDescriptor) bool {
	x, y := symbolsOf(protodesc.ToFileDescriptorProto(a)), symbolsOf(protodesc.ToFileDescriptorProto(b))
	return slices.Equal(x.defined, y.defined) && slices.Equal(x.used, y.used)
}

// reflectExtensions fetches the files that extend the messages in a scope. No
// import leads to them.
func (s *Schema) reflectExtensions(in scope) {
	for i := range in.Messages().Len() {
		message := in.Messages().Get(i)
		if message.ExtensionRanges().Len() > 0 && !IsBuiltIn(message.ParentFile().Path()) {
			for _, number := range s.remote.extensionNumbers(message.FullName()) {
				_, _ = s.FindExtensionByNumber(message.FullName(), number) // it is wanted only for what it loads
			}
		}
		s.reflectExtensions(message)
	}
}

// Source returns a file as .proto text, with its options and comments.
func Source(file protoreflect.FileDescriptor) (string, error) {
	text, err := new(protoprint.Printer).PrintProtoToString(file)
	optionImports := protodesc.ToFileDescriptorProto(file).GetOptionDependency()
	if err != nil || len(optionImports) == 0 {
		return text, err
	}
	// The printer does not know edition 2024's "import option", which follows the other imports.
	at := 0
	for _, match := range preamble.FindAllStringIndex(text, -1) {
		at = match[1]
	}
	var lines strings.Builder
	for _, path := range optionImports {
		fmt.Fprintf(&lines, "\nimport option %q;\n", path)
	}
	return text[:at] + lines.String() + text[at:], nil
}

var preamble = regexp.MustCompile(`(?m)^(edition|package|import) .*\n`)

// Set returns files as an encoded descriptor set.
func Set(files []protoreflect.FileDescriptor) ([]byte, error) {
	var set descriptorpb.FileDescriptorSet
	for _, file := range files {
		set.File = append(set.File, protodesc.ToFileDescriptorProto(file))
	}
	return proto.MarshalOptions{Deterministic: true}.Marshal(&set)
}
