package probe

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/schema"
)

// Export is where a schema goes instead of standard output.
type Export struct {
	ProtoDir string // a .proto file for each file
	Protoset string // one descriptor set
}

// Schema prints or saves the whole schema or, given a symbol, its file and the
// imports of that. Source text leaves out the built-in files.
func (p *Probe) Schema(ctx context.Context, symbol string, to Export) error {
	return p.print(ctx, func(types *schema.Schema) ([]string, error) {
		files, err := p.files(types, symbol)
		if err != nil {
			return nil, err
		}
		if to.Protoset != "" {
			if err := saveSet(to.Protoset, files); err != nil {
				return nil, err
			}
			if to.ProtoDir == "" {
				return nil, nil
			}
		}
		var texts []string
		for _, file := range files {
			if schema.IsBuiltIn(file.Path()) && (symbol == "" || file != files[len(files)-1]) {
				continue
			}
			text, err := schema.Source(file)
			if err != nil {
				return texts, fmt.Errorf("%s: %w", file.Path(), err)
			}
			if to.ProtoDir == "" {
				texts = append(texts, fmt.Sprintf("// File %q\n%s\n", file.Path(), strings.TrimSpace(text)))
			} else if err := saveSource(to.ProtoDir, file.Path(), text); err != nil {
				return nil, err
			}
		}
		return texts, nil
	})
}

func (p *Probe) files(types *schema.Schema, symbol string) ([]protoreflect.FileDescriptor, error) {
	if symbol != "" {
		d, err := types.Find(symbol)
		if err != nil {
			return nil, err
		}
		return schema.FilesOf(d), nil
	}
	files, err := types.Files()
	if err != nil && len(files) > 0 {
		p.warn(strings.Split(err.Error(), "\n")...)
		return files, nil
	}
	return files, err
}

func saveSet(path string, files []protoreflect.FileDescriptor) error {
	raw, err := schema.Set(files)
	if err != nil {
		return err
	}
	return os.WriteFile(path, raw, 0o666)
}

// saveSource keeps within dir, whatever name a server gives the file.
func saveSource(dir, name, text string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }() // nothing is written to the directory's own handle
	if err := root.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	return root.WriteFile(name, []byte(text), 0o666)
}
