package schema

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

// inDirectoryOf makes the files and enters their directory. A .proto file is
// proto3 unless it says otherwise.
func inDirectoryOf(t *testing.T, files map[string]string) {
	t.Helper()
	t.Chdir(t.TempDir())
	for path, content := range files {
		if strings.HasSuffix(path, ".proto") && !strings.HasPrefix(content, "edition") && !strings.HasPrefix(content, "syntax") {
			content = `syntax = "proto3"; ` + content
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func mustRead(t *testing.T, sources Sources, services string) *Schema {
	t.Helper()
	s, err := Read(t.Context(), sources)
	if err != nil {
		t.Fatal(err)
	}
	if got := strings.Join(s.Services(), " "); got != services {
		t.Fatalf("%v has the services %q, want %q", sources, got, services)
	}
	return s
}

func mustFind(t *testing.T, s *Schema, symbol string) protoreflect.Descriptor {
	t.Helper()
	d, err := s.Find(symbol)
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestCommonImportsAreBuiltInForEveryEdition(t *testing.T) {
	const body = `package a;
		import "google/api/annotations.proto"; import "google/api/field_behavior.proto"; import "google/rpc/status.proto";
		import "google/type/money.proto"; import "validate/validate.proto"; import "protoc-gen-openapiv2/options/annotations.proto";
		%import "buf/validate/validate.proto";
		%message M { string id = 1 [(buf.validate.field).string.min_len = 1, (google.api.field_behavior) = REQUIRED]; google.rpc.Status s = 2; google.type.Money m = 3; }
		service S {
			// U is documented.
			rpc U(M) returns (M) { option (google.api.http) = { get: "/u" }; }
		}`
	for header, words := range map[string]*strings.Replacer{
		`syntax = "proto3";`: strings.NewReplacer("%", ""),
		`edition = "2023";`:  strings.NewReplacer("%", ""),
		`edition = "2024";`:  strings.NewReplacer("%import", "import option", "%", "export "),
	} {
		inDirectoryOf(t, map[string]string{"a.proto": header + words.Replace(body)})
		method := mustFind(t, mustRead(t, Sources{Protos: []string{"a.proto"}}, "a.S"), "a.S/U")
		loadtest.WantText(t, Describe(method), "// U is documented.", "int64 units = 2;")
		text, err := Source(method.ParentFile())
		if err != nil {
			t.Fatal(err)
		}
		loadtest.WantText(t, text, header, `get: "/u"`, "min_len: 1")
		inDirectoryOf(t, map[string]string{"printed.proto": text})
		mustRead(t, Sources{Protos: []string{"printed.proto"}}, "a.S")
	}
}

func TestFaultsInEdition2024AreNamed(t *testing.T) {
	for body, want := range map[string]string{"message M { Nope n = 1; }": "e.proto:2:13: ", `import "gone.proto";`: "gone.proto is not under any import root"} {
		inDirectoryOf(t, map[string]string{"e.proto": "edition = \"2024\";\n" + body})
		_, err := Read(t.Context(), Sources{Protos: []string{"e.proto"}})
		loadtest.WantError(t, err, want)
	}
}

func TestBufWorkspaces(t *testing.T) {
	const lock = "deps: [{name: buf.build/acme/units, commit: c1}, {remote: buf.build, owner: acme, repository: far, commit: c2}]"
	for version, files := range map[string]map[string]string{
		"v2": {"buf.yaml": "version: v2\nmodules: [{path: api, excludes: [api/old]}, {path: lib}]", "buf.lock": lock},
		"v1": {"buf.work.yaml": "version: v1\ndirectories: [api, lib]", "api/buf.yaml": "version: v1\nbuild: {excludes: [old]}", "api/buf.lock": lock},
	} {
		t.Run(version, func(t *testing.T) {
			files["api/shop/v1/shop.proto"] = `import "shop/v1/item.proto"; service Shop { rpc Get(Item) returns (Item); }`
			files["api/shop/v1/item.proto"] = `import "money.proto"; import "units.proto"; message Item { Money price = 1; Unit unit = 2; }`
			files["api/old/shop.proto"] = "not compiled"
			files["lib/money.proto"] = "message Money {} service Bank {}"
			files[".cache/v3/modules/b5/buf.build/acme/units/c1/files/units.proto"] = "message Unit {}"
			inDirectoryOf(t, files)
			t.Setenv("BUF_CACHE_DIR", absolute(".cache"))
			config := map[string]string{"v1": "buf.work.yaml", "v2": "buf.yaml"}[version]
			for _, source := range []string{".", config, "api", "api/shop/v1", "api/shop/v1/shop.proto", absolute("api/shop/v1/shop.proto")} {
				mustRead(t, Sources{Protos: []string{source}}, "Bank Shop")
			}
			t.Setenv("BUF_CACHE_DIR", t.TempDir())
			_, err := Read(t.Context(), Sources{Protos: []string{"."}})
			loadtest.WantError(t, err, "units.proto is not under", "buf.build/acme/units or buf.build/acme/far", "buf build -o")
		})
	}
}

func TestSeveralSourcesMakeOneSchema(t *testing.T) {
	inDirectoryOf(t, map[string]string{
		"a/s.proto":      `import "common/m.proto"; service A { rpc U(M) returns (M); }`,
		"b/s.proto":      `import "m.proto"; service B { rpc U(M) returns (M); }`,
		"common/m.proto": `syntax = "proto2"; message M { extensions 10 to 20; }`,
		"common/x.proto": `syntax = "proto2"; import "common/m.proto"; extend M { optional int32 x = 10; } service C {}`,
		"a/buf.yaml":     "modules: {",
	})
	s := mustRead(t, Sources{Protos: []string{"a/s.proto", "b/s.proto", "common"}, Protosets: []string{"gone.pb"}, ImportPaths: []string{"common"}}, "A B C")
	if _, err := s.FindExtensionByNumber("M", 10); err != nil {
		t.Errorf("the extension from another source: %v", err)
	}
	loadtest.WantText(t, strings.Join(s.Warnings(), "\n"), "a protoset is not used: open gone.pb", "the buf workspace is not used")

	// Sets without their imports complete each other, and a .proto file's.
	files := FilesOf(mustFind(t, s, "A"))
	for i, name := range []string{"m.pb", "a.pb"} {
		raw, err := Set(files[i : i+1])
		if err == nil {
			err = os.WriteFile(name, raw, 0o600)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := os.Remove("common/m.proto"); err != nil {
		t.Fatal(err)
	}
	mustRead(t, Sources{Protosets: []string{"a.pb", "m.pb"}}, "A")
	mustRead(t, Sources{Protos: []string{"common/x.proto"}, Protosets: []string{"a.pb", "m.pb"}}, "A C")
	_, err := Read(t.Context(), Sources{Protosets: []string{"a.pb"}})
	loadtest.WantError(t, err, `a.pb: the import "common/m.proto" is missing`)
}
