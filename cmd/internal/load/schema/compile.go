package schema

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/experimental/fdp"
	"github.com/bufbuild/protocompile/experimental/incremental"
	"github.com/bufbuild/protocompile/experimental/incremental/queries"
	"github.com/bufbuild/protocompile/experimental/ir"
	"github.com/bufbuild/protocompile/experimental/report"
	"github.com/bufbuild/protocompile/experimental/source"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

var edition2024 = regexp.MustCompile(`\bedition\s*=\s*["']2024["']`)

// compile returns the unit's files and all that they import. An import that no
// root has is taken from spare, or else from the built-in files.
func (u *unit) compile(ctx context.Context, spare filesByPath) ([]*descriptorpb.FileDescriptorProto, error) {
	var met2024 atomic.Bool
	find := func(name string) (protocompile.SearchResult, error) {
		if path := u.locate(name); path != "" {
			text, err := textfile.Read(path)
			if edition2024.MatchString(text) {
				met2024.Store(true)
			}
			return protocompile.SearchResult{Source: strings.NewReader(text)}, err
		}
		if file := spare[name]; file != nil {
			return protocompile.SearchResult{Proto: proto.CloneOf(file)}, nil
		}
		if file := builtInFile(name); file != nil {
			return protocompile.SearchResult{Proto: file}, nil
		}
		return protocompile.SearchResult{}, u.missing(name)
	}
	compiler := protocompile.Compiler{
		Resolver:       protocompile.WithStandardImports(protocompile.ResolverFunc(find)),
		SourceInfoMode: protocompile.SourceInfoStandard,
	}
	compiled, err := compiler.Compile(ctx, u.names()...)
	if err != nil && met2024.Load() {
		return u.compile2024(ctx, spare)
	}
	if err != nil {
		return nil, err
	}
	// The caller links these again, for the runtime's descriptors, whose lookups are indexed.
	var files []*descriptorpb.FileDescriptorProto
	for _, file := range withImports(compiled) {
		files = append(files, protodesc.ToFileDescriptorProto(file))
	}
	return files, nil
}

func (u *unit) missing(name string) error {
	return fmt.Errorf("%s is not under any import root (%s); add one with --import-paths%s", name, strings.Join(u.roots, ", "), u.advice)
}

// withImports returns files and all that they import, each after its imports.
func withImports[F protoreflect.FileDescriptor](files []F) (all []protoreflect.FileDescriptor) {
	seen := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] || file.IsPlaceholder() {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		all = append(all, file)
	}
	for _, file := range files {
		add(file)
	}
	return all
}

// compile2024 uses protocompile's newer compiler, which alone reads edition
// 2024. It is still called experimental, so other schemas are kept from it.
func (u *unit) compile2024(ctx context.Context, spare filesByPath) ([]*descriptorpb.FileDescriptorProto, error) {
	opener, session := &textOpener{u, spare}, new(ir.Session)
	var wanted []incremental.Query[*ir.File]
	for _, name := range u.names() {
		wanted = append(wanted, queries.IR{Opener: opener, Session: session, Path: name})
	}
	results, diagnostics, err := incremental.Run(ctx, incremental.New(), wanted...)
	if err != nil {
		return nil, err
	}
	for _, d := range diagnostics.Diagnostics {
		if d.Level() != report.Error && d.Level() != report.ICE {
			continue
		}
		if at := d.Primary(); !at.IsZero() {
			return nil, fmt.Errorf("%s:%d:%d: %s", at.Path(), at.StartLoc().Line, at.StartLoc().Column, d.Message())
		}
		return nil, errors.New(d.Message())
	}
	compiled := make([]*ir.File, len(results))
	for i, result := range results {
		if result.Fatal != nil {
			return nil, result.Fatal
		}
		compiled[i] = result.Value
	}
	raw, err := fdp.DescriptorSetBytes(compiled, fdp.IncludeSourceCodeInfo(true))
	if err != nil {
		return nil, err
	}
	var set descriptorpb.FileDescriptorSet
	err = proto.Unmarshal(raw, &set)
	return set.GetFile(), err
}

// textOpener supplies every import as source text, which is all that the newer
// compiler takes.
type textOpener struct {
	unit  *unit
	spare filesByPath
}

func (o *textOpener) Open(name string) (*source.File, error) {
	if path := o.unit.locate(name); path != "" {
		text, err := textfile.Read(path)
		return source.NewFile(name, text), err
	}
	if file, err := source.WKTs().Open(name); !errors.Is(err, fs.ErrNotExist) {
		return file, err
	}
	file := o.spare[name]
	if file == nil {
		file = builtInFile(name)
	}
	if file == nil {
		return nil, o.unit.missing(name)
	}
	var linked layer
	if err := linked.link([]*descriptorpb.FileDescriptorProto{file}, o.spare); err != nil {
		return nil, err
	}
	text, err := Source(linked.ordered[len(linked.ordered)-1])
	return source.NewFile(name, text), err
}
