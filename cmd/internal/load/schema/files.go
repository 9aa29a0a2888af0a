package schema

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// FromFiles reads the .proto source or, without one, the descriptor set. With
// neither it returns nil: the schema is then the server's to give.
func FromFiles(ctx context.Context, source, set string, importPaths []string) (*Schema, error) {
	switch {
	case source != "":
		return compile(ctx, source, ImportRoots(source, importPaths))
	case set != "":
		return readSet(set)
	}
	return nil, nil
}

// ImportRoots returns the directories that are searched for a source file and
// its imports, in order.
func ImportRoots(source string, importPaths []string) []string {
	roots := []string{"."}
	if dir := filepath.Dir(source); dir != "." {
		roots = []string{dir, "."}
	}
	return append(roots, importPaths...)
}

func compile(ctx context.Context, source string, roots []string) (*Schema, error) {
	find := func(name string) (protocompile.SearchResult, error) {
		for _, root := range roots {
			text, err := textfile.Read(filepath.Join(root, name))
			if !errors.Is(err, fs.ErrNotExist) {
				return protocompile.SearchResult{Source: strings.NewReader(text)}, err
			}
		}
		return protocompile.SearchResult{}, fmt.Errorf("%s is not under any import root (%s); add one with --import-paths", name, strings.Join(roots, ", "))
	}
	name := filepath.ToSlash(filepath.Clean(source))
	if filepath.IsAbs(source) {
		name = filepath.Base(source)
	}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(protocompile.ResolverFunc(find)),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	compiled, err := compiler.Compile(ctx, name)
	if err != nil {
		return nil, err
	}
	// Relinking gives the runtime's descriptors, whose lookups are indexed.
	var files []*descriptorpb.FileDescriptorProto
	seen := map[string]bool{}
	var collect func(protoreflect.FileDescriptor)
	collect = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] {
			return
		}
		seen[file.Path()] = true
		files = append(files, protodesc.ToFileDescriptorProto(file))
		for i := range file.Imports().Len() {
			collect(file.Imports().Get(i).FileDescriptor)
		}
	}
	collect(compiled[0])
	s := &Schema{origin: source}
	return s, s.link(files, protodesc.FileOptions{})
}

func readSet(path string) (*Schema, error) {
	raw, err := textfile.ReadBytes(path)
	if err != nil {
		return nil, err
	}
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(raw, &set); err != nil || len(set.GetFile()) == 0 {
		return nil, fmt.Errorf("%s: not a descriptor set; make one with protoc --include_imports -o, or give a source file with --proto", path)
	}
	s := &Schema{origin: path}
	return s, s.link(set.GetFile(), protodesc.FileOptions{})
}
