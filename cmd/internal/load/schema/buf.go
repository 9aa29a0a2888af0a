package schema

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

const (
	bufConfig     = "buf.yaml"
	bufWorkConfig = "buf.work.yaml"
	bufLock       = "buf.lock"
)

// workspace is the modules that buf would build together. All paths are
// absolute. The zero value stands for no workspace.
type workspace struct {
	modules  []module
	cached   []string // the roots of the dependencies that buf has downloaded
	uncached []string // the names of the others
}

type module struct {
	root               string
	includes, excludes []string
}

// bufFile has the keys that matter here of every version of buf.yaml and buf.work.yaml.
type bufFile struct {
	Version     string
	Directories []string
	Deps        []string
	Build       struct{ Roots, Excludes []string }
	Modules     []struct {
		Path               string
		Includes, Excludes []string
	}
}

type bufLockFile struct {
	Deps []struct{ Name, Remote, Owner, Repository, Commit string }
}

// findWorkspace looks in dir and above it. A module of version 1 may belong to
// a buf.work.yaml further up, so the search goes on past one.
func findWorkspace(dir string) (workspace, error) {
	var nearest workspace
	for dir = absolute(dir); ; dir = filepath.Dir(dir) {
		var work, config bufFile
		isWork, workErr := readYAML(filepath.Join(dir, bufWorkConfig), &work)
		isModule, configErr := readYAML(filepath.Join(dir, bufConfig), &config)
		if err := cmp.Or(workErr, configErr); err != nil {
			return workspace{}, err
		}
		switch {
		case isWork:
			var w workspace
			for _, member := range under(dir, work.Directories) {
				if err := w.add(member); err != nil {
					return workspace{}, err
				}
			}
			if len(nearest.modules) == 0 || slices.Contains(w.roots(), nearest.modules[0].root) {
				return w, nil
			}
			return nearest, nil
		case isModule && len(nearest.modules) == 0:
			if err := nearest.add(dir); err != nil {
				return workspace{}, err
			}
		}
		if config.Version == "v2" || dir == filepath.Dir(dir) {
			return nearest, nil
		}
	}
}

// add takes in the modules of dir's buf.yaml, or dir itself if it has none.
func (w *workspace) add(dir string) error {
	var config bufFile
	if _, err := readYAML(filepath.Join(dir, bufConfig), &config); err != nil {
		return err
	}
	for _, m := range config.Modules {
		w.modules = append(w.modules, module{filepath.Join(dir, m.Path), under(dir, m.Includes), under(dir, m.Excludes)})
	}
	if len(config.Modules) == 0 && len(config.Build.Roots) == 0 {
		config.Build.Roots = []string{"."}
	}
	for _, root := range under(dir, config.Build.Roots) {
		w.modules = append(w.modules, module{root: root, excludes: under(dir, config.Build.Excludes)})
	}
	return w.addDependencies(dir, config.Deps)
}

func (w *workspace) addDependencies(dir string, declared []string) error {
	var lock bufLockFile
	locked, err := readYAML(filepath.Join(dir, bufLock), &lock)
	if !locked {
		w.uncached = append(w.uncached, declared...)
	}
	for _, dep := range lock.Deps {
		name := cmp.Or(dep.Name, dep.Remote+"/"+dep.Owner+"/"+dep.Repository)
		root := filepath.Join(bufCache(), "v3", "modules", "b5", name, dep.Commit, "files")
		if _, err := os.Stat(root); err == nil {
			w.cached = append(w.cached, root)
		} else {
			w.uncached = append(w.uncached, name)
		}
	}
	return err
}

func bufCache() string {
	home, _ := os.UserHomeDir() // without one, nothing is found in the cache
	base := filepath.Join(home, ".cache")
	if runtime.GOOS == "windows" {
		base = os.Getenv("LOCALAPPDATA")
	}
	return cmp.Or(os.Getenv("BUF_CACHE_DIR"), filepath.Join(cmp.Or(os.Getenv("XDG_CACHE_HOME"), base), "buf"))
}

func (w *workspace) roots() []string {
	roots := make([]string, len(w.modules))
	for i, m := range w.modules {
		roots[i] = m.root
	}
	return roots
}

// nameOf returns the name under which a file is imported, if a module has it.
func (w *workspace) nameOf(path string) (string, bool) {
	path = absolute(path)
	holds := func(dir string) bool {
		_, inside := relative(dir, path)
		return inside
	}
	for _, m := range w.modules {
		included := len(m.includes) == 0 || slices.ContainsFunc(m.includes, holds)
		if name, inside := relative(m.root, path); inside && included && !slices.ContainsFunc(m.excludes, holds) {
			return name, true
		}
	}
	return "", false
}

func (w *workspace) advice() string {
	if len(w.uncached) == 0 {
		return ""
	}
	return fmt.Sprintf(", or, if it belongs to %s, run buf build -o set.binpb and give that to --protoset", strings.Join(w.uncached, " or "))
}

func under(dir string, paths []string) []string {
	joined := make([]string, len(paths))
	for i, path := range paths {
		joined[i] = filepath.Join(dir, path)
	}
	return joined
}

func readYAML[T bufFile | bufLockFile](path string, to *T) (found bool, err error) {
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return true, err
	}
	if err := yaml.Unmarshal([]byte(text), to); err != nil {
		return true, fmt.Errorf("%s: %w", path, err)
	}
	return true, nil
}
