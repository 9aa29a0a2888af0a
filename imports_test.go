package godwit_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/godwit/godwit"

// importRule limits what some packages may depend on. Paths that start with
// "./" are in this repository. A path stands for itself and every package below
// it, except ".", which is the root package alone.
type importRule struct {
	reason string
	from   []string
	direct bool     // look at the packages' own imports, not at all they link
	deny   []string // paths that must not appear
	allow  []string // if set, the only paths outside the standard library that may
}

var importRules = []importRule{
	{
		reason: "the library links only grpc, protobuf, genproto's rpc and golang.org/x",
		from:   []string{"."},
		allow: []string{
			"./internal", "google.golang.org/grpc", "google.golang.org/protobuf",
			"google.golang.org/genproto/googleapis/rpc", "golang.org/x",
		},
	},
	{
		reason: "the library links none of the tools",
		from:   []string{"."},
		deny:   []string{"./cmd", "./internal/arkepb", "./internal/demo", "./internal/test", "testing"},
	},
	{
		reason: "only package rest links REST",
		from:   []string{".", "./http3", "./compress", "./connectadapter", "./debugpage", "./otelmetrics", "./otelrpc"},
		deny: []string{
			"./rest", "./internal/protocol/rest", "./internal/httprule", "./internal/openapi",
			"google.golang.org/genproto/googleapis/api", "go.yaml.in/yaml",
		},
	},
	{
		reason: "HTTP rules and their OpenAPI document need no server",
		from:   []string{"./internal/httprule", "./internal/openapi"},
		deny:   []string{".", "./internal/protocol", "./internal/stream", "./internal/codec"},
	},
	{
		reason: "a protocol runs on any transport",
		from:   []string{"./internal/protocol"},
		deny:   []string{".", "./internal/transport", "./internal/server", "./internal/client"},
	},
	{
		reason: "a transport carries any protocol",
		from:   []string{"./internal/transport"},
		deny:   []string{".", "./internal/protocol", "./internal/server", "./internal/client"},
	},
	{
		reason: "the seam knows neither of its sides",
		from:   []string{"./internal/stream"},
		deny:   []string{".", "./internal/protocol", "./internal/transport", "./internal/server", "./internal/client"},
	},
	{
		reason: "the limits know nothing of what they limit",
		from:   []string{"./internal/quota"},
		allow:  []string{"./internal/quota"},
	},
	{
		reason: "a call reaches its transport only through the seam",
		from:   []string{"./internal/server/call", "./internal/client"},
		deny:   []string{".", "./internal/transport"},
	},
	{
		reason: "the tools use the public API, as any user would",
		from:   []string{"./cmd", "./internal/arkepb", "./examples"},
		direct: true,
		deny: []string{
			"./internal/buffer", "./internal/server", "./internal/client", "./internal/codec",
			"./internal/envelope", "./internal/h2wire", "./internal/protocol", "./internal/stream", "./internal/transport",
			"./internal/worker",
		},
	},
}

func TestImportsPointOneWay(t *testing.T) {
	packages := listPackages(t)
	for _, rule := range importRules {
		t.Run(rule.reason, func(t *testing.T) {
			for _, from := range rule.from {
				matches := func(pkg listedPackage) bool { return matchesPath(pkg.path, []string{from}) }
				if !slices.ContainsFunc(packages, matches) {
					t.Errorf("no package matches %q; was one renamed?", from)
				}
			}
			for _, pkg := range packages {
				if !matchesPath(pkg.path, rule.from) {
					continue
				}
				used := pkg.deps
				if rule.direct {
					used = pkg.imports
				}
				for _, path := range used {
					if rule.forbids(path) {
						t.Errorf("%s depends on %s", pkg.path, path)
					}
				}
			}
		})
	}
}

// Every module that the library's go.mod names, even as indirect, enters the
// module graph of each user and may force an upgrade there.
func TestLibraryRequiresNoHeavyModule(t *testing.T) {
	heavy := []string{"nats", "rabbitmq", "cobra", "sprig", "prometheus", "protocompile"}
	for _, required := range readModFile(t, "go.mod").Require {
		if slices.ContainsFunc(heavy, func(name string) bool { return strings.Contains(required.Path, name) }) {
			t.Errorf("go.mod requires %s; move what needs it to a module of its own", required.Path)
		}
	}
}

// go install refuses a module that replaces another.
func TestModulesHaveNoReplace(t *testing.T) {
	for _, path := range workspaceModFiles(t) {
		for _, replace := range readModFile(t, path).Replace {
			t.Errorf("%s replaces %s", path, replace.Old.Path)
		}
	}
}

// Go would try to fetch a pinned version of the library that go.work does not
// replace, and only a machine that had never fetched it would notice.
func TestWorkspaceReplacesEveryPin(t *testing.T) {
	var workspace modFile
	if err := json.Unmarshal([]byte(runGo(t, "work", "edit", "-json")), &workspace); err != nil {
		t.Fatal(err)
	}
	for _, path := range workspaceModFiles(t) {
		for _, required := range readModFile(t, path).Require {
			if required.Path == module && !slices.Contains(workspace.Replace, replacement{Old: required}) {
				t.Errorf("%s pins %s, which go.work does not replace; run \"make pin\"", path, required.Version)
			}
		}
	}
}

// modFile is the part of a go.mod or go.work file that these tests read.
type modFile struct {
	Require []moduleVersion
	Replace []replacement
}

type moduleVersion struct{ Path, Version string }

type replacement struct{ Old moduleVersion }

func readModFile(t *testing.T, path string) modFile {
	t.Helper()
	var file modFile
	if err := json.Unmarshal([]byte(runGo(t, "mod", "edit", "-json", path)), &file); err != nil {
		t.Fatal(err)
	}
	return file
}

func workspaceModFiles(t *testing.T) []string {
	t.Helper()
	return strings.Split(runGo(t, "list", "-m", "-f", "{{.GoMod}}"), "\n")
}

func (r importRule) forbids(path string) bool {
	host, _, _ := strings.Cut(path, "/")
	standard := !strings.Contains(host, ".")
	return matchesPath(path, r.deny) || r.allow != nil && !standard && !matchesPath(path, r.allow)
}

func matchesPath(path string, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		if pattern == "." {
			return path == module
		}
		if rest, ok := strings.CutPrefix(pattern, "./"); ok {
			pattern = module + "/" + rest
		}
		return path == pattern || strings.HasPrefix(path, pattern+"/")
	})
}

type listedPackage struct {
	path          string
	imports, deps []string
}

func listPackages(t *testing.T) []listedPackage {
	var packages []listedPackage
	for line := range strings.Lines(runGo(t, "list", "-f", `{{.ImportPath}}|{{join .Imports " "}}|{{join .Deps " "}}`, "work")) {
		fields := strings.Split(line, "|")
		packages = append(packages, listedPackage{fields[0], strings.Fields(fields[1]), strings.Fields(fields[2])})
	}
	return packages
}

// runGo always runs in the repository's workspace, so that the rules cover every
// module even when the library is tested alone.
func runGo(t *testing.T, args ...string) string {
	t.Helper()
	workspace, err := filepath.Abs("go.work")
	if err != nil {
		t.Fatal(err)
	}
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "go", args...)
	// GOFLAGS may hold -modfile, which a workspace refuses.
	cmd.Env = append(os.Environ(), "GOWORK="+workspace, "GOFLAGS=")
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", args[0], err, &stderr)
	}
	return strings.TrimSpace(string(out))
}
