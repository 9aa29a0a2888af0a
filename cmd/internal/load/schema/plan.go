package schema

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/parser/fastscan"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// unit is the .proto files of one source, which are compiled together.
type unit struct {
	targets map[string]string // where each file is, by the name that imports give it
	roots   []string
	advice  string // what else may supply a missing import
}

// plan works out which files a source stands for, and where their imports are.
func (s *Schema) plan(source string, importPaths []string) (*unit, error) {
	if name := filepath.Base(source); name == bufConfig || name == bufWorkConfig {
		if _, err := os.Stat(source); err != nil {
			return nil, err
		}
		return planDirectory(filepath.Dir(source), importPaths)
	}
	if info, err := os.Stat(source); err == nil && info.IsDir() {
		return planDirectory(source, importPaths)
	}
	u := &unit{roots: ImportRoots(source, importPaths)}
	name := filepath.ToSlash(filepath.Clean(source))
	if filepath.IsAbs(source) {
		name = filepath.Base(source)
	}
	path := u.locate(name)
	u.targets = map[string]string{name: path}
	if path == "" {
		return u, nil // it may be built in, or in a descriptor set
	}
	w, err := findWorkspace(filepath.Dir(path))
	if err != nil {
		s.warnings = append(s.warnings, "the buf workspace is not used: "+err.Error())
	}
	if name, ok := w.nameOf(path); ok {
		u.targets = map[string]string{name: path}
		u.roots, u.advice = slices.Concat(w.roots(), u.roots, w.cached), w.advice()
	}
	return u, nil
}

func planDirectory(dir string, importPaths []string) (*unit, error) {
	w, err := findWorkspace(dir)
	if err != nil {
		return nil, err
	}
	paths, err := protoFilesUnder(dir)
	if err != nil {
		return nil, err
	}
	u := &unit{targets: map[string]string{}, roots: slices.Concat(w.roots(), importPaths, w.cached), advice: w.advice()}
	for _, path := range paths {
		name, ok := w.nameOf(path)
		if !ok {
			continue
		}
		if other, taken := u.targets[name]; taken {
			return nil, fmt.Errorf("%s is in two modules: %s and %s", name, other, path)
		}
		u.targets[name] = path
	}
	if len(u.targets) == 0 {
		u = &unit{roots: slices.Concat([]string{dir, "."}, importPaths)}
		u.nameAsImported(dir, paths)
	}
	if len(u.targets) == 0 {
		return nil, fmt.Errorf("%s holds no .proto file", dir)
	}
	return u, nil
}

// nameAsImported names each file as the others import it, and otherwise by its
// place under dir. A file that had two names would define everything twice.
func (u *unit) nameAsImported(dir string, paths []string) {
	names := map[string]string{}
	for _, path := range paths {
		names[path], _ = relative(absolute(dir), path)
	}
	for _, path := range paths {
		// The compiler reports whatever is wrong with the file.
		text, _ := textfile.Read(path)
		scanned, _ := fastscan.Scan(path, strings.NewReader(text))
		for _, imported := range scanned.Imports {
			if found := absolute(u.locate(imported.Path)); names[found] != "" {
				names[found] = imported.Path
			}
		}
	}
	u.targets = map[string]string{}
	for path, name := range names {
		u.targets[name] = path
	}
}

func (u *unit) names() []string { return slices.Sorted(maps.Keys(u.targets)) }

// locate returns the path of the file that an import names, or "".
func (u *unit) locate(name string) string {
	if path := u.targets[name]; path != "" {
		return path
	}
	for _, root := range u.roots {
		path := filepath.Join(root, name)
		if _, err := os.Stat(path); err == nil || os.IsPermission(err) {
			return path
		}
	}
	return ""
}

// protoFilesUnder returns absolute paths. It leaves out hidden directories and
// node_modules, which hold other people's copies.
func protoFilesUnder(dir string) (paths []string, err error) {
	dir = absolute(dir)
	err = fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return fmt.Errorf("%s: %w", dir, err)
		case entry.IsDir() && path != "." && (strings.HasPrefix(entry.Name(), ".") || entry.Name() == "node_modules"):
			return fs.SkipDir
		case !entry.IsDir() && filepath.Ext(path) == ".proto":
			paths = append(paths, filepath.Join(dir, path))
		}
		return nil
	})
	return paths, err
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil {
		return full
	}
	return path
}

// relative returns path as an import under dir would name it, if it is there.
func relative(dir, path string) (string, bool) {
	name, err := filepath.Rel(dir, path)
	return filepath.ToSlash(name), err == nil && filepath.IsLocal(name)
}
