package schema

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// Sources names the files of a schema. Where two define a symbol, the earlier
// wins, and Protos come before Protosets.
type Sources struct {
	Protos      []string // .proto files, directories, and buf.yaml or buf.work.yaml files
	Protosets   []string
	ImportPaths []string
}

// Read loads every source, with its comments. With no source it returns nil:
// the schema is then the server's to give.
func Read(ctx context.Context, sources Sources) (*Schema, error) {
	if len(sources.Protos)+len(sources.Protosets) == 0 {
		return nil, nil
	}
	s := &Schema{origin: strings.Join(slices.Concat(sources.Protos, sources.Protosets), " + ")}
	sets, spare, err := s.readSets(sources)
	if err != nil {
		return nil, err
	}
	for _, source := range sources.Protos {
		u, err := s.plan(source, sources.ImportPaths)
		if err != nil {
			return nil, err
		}
		files, err := u.compile(ctx, spare)
		if err != nil {
			return nil, err
		}
		compiled := new(layer)
		if err := compiled.link(files, nil); err != nil {
			return nil, fmt.Errorf("%s: %w", source, err)
		}
		s.layers = append(s.layers, compiled)
	}
	s.layers = append(s.layers, sets...)
	return s, nil
}

// readSets also returns the files of all sets, which supply any source's imports.
func (s *Schema) readSets(sources Sources) (layers []*layer, all filesByPath, err error) {
	// ghz never opens a set beside a .proto file, so its configs may name a bad one.
	excuse := func(err error) error {
		if len(sources.Protos) == 0 {
			return err
		}
		s.warnings = append(s.warnings, "a protoset is not used: "+err.Error())
		return nil
	}
	all = filesByPath{}
	sets := make([][]*descriptorpb.FileDescriptorProto, len(sources.Protosets))
	for i, path := range slices.Backward(sources.Protosets) {
		sets[i], err = readSet(path)
		if err != nil && excuse(err) != nil {
			return nil, nil, err
		}
		for _, file := range sets[i] {
			all[file.GetName()] = file
		}
	}
	for i, path := range sources.Protosets {
		linked := new(layer)
		if err := linked.link(sets[i], all); err == nil {
			layers = append(layers, linked)
		} else if err := excuse(fmt.Errorf("%s: %w", path, err)); err != nil {
			return nil, nil, err
		}
	}
	return layers, all, nil
}

// ImportRoots returns the directories that ghz searches for a source file and
// its imports, in order.
func ImportRoots(source string, importPaths []string) []string {
	roots := []string{"."}
	if dir := filepath.Dir(source); dir != "." {
		roots = []string{dir, "."}
	}
	return append(roots, importPaths...)
}

func readSet(path string) ([]*descriptorpb.FileDescriptorProto, error) {
	raw, err := textfile.ReadBytes(path)
	if err != nil {
		return nil, err
	}
	var set descriptorpb.FileDescriptorSet
	if err := proto.Unmarshal(raw, &set); err != nil || len(set.GetFile()) == 0 {
		return nil, fmt.Errorf("%s: not a descriptor set; make one with protoc --include_imports -o, or give a source file with --proto", path)
	}
	return set.GetFile(), nil
}
