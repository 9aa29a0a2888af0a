package schema

import (
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/internal/demo/flexpb"
)

func TestImportRootsAreTriedInOrder(t *testing.T) {
	t.Chdir(t.TempDir())
	const header = "\ufeffsyntax = \"proto3\";\r\n"
	for path, content := range map[string]string{
		"api/s.proto": `import "near.proto"; import "here.proto"; import "far.proto"; import "google/protobuf/empty.proto";
			service S { rpc M(Near) returns (google.protobuf.Empty); } message All { Here here = 1; Far far = 2; }`,
		"api/near.proto": "message Near {}", "near.proto": "shadowed",
		"here.proto": "message Here {}", "extra/here.proto": "shadowed",
		"extra/far.proto": "message Far {}",
	} {
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(header+content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s, err := Read(t.Context(), Sources{Protos: []string{"api/s.proto"}, ImportPaths: []string{"extra"}})
	if err != nil {
		t.Fatal(err)
	}
	if method, err := s.Method(".S.M"); err != nil || Path(method) != "/S/M" {
		t.Errorf("found %v, %v", method, err)
	}
	_, err = Read(t.Context(), Sources{Protos: []string{"api/s.proto"}})
	loadtest.WantError(t, err, "api/s.proto:2:", "far.proto is not under any import root")
}

// FuzzDescriptors holds that whatever a descriptor set or a server's
// reflection supplies is either refused or can be described.
func FuzzDescriptors(f *testing.F) {
	file := protodesc.ToFileDescriptorProto(new(flexpb.FlexRequest).ProtoReflect().Descriptor().ParentFile())
	seed, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{file}})
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed, true)
	f.Fuzz(func(t *testing.T, raw []byte, lenient bool) {
		var set descriptorpb.FileDescriptorSet
		if proto.Unmarshal(raw, &set) != nil {
			return
		}
		s := &Schema{layers: []*layer{{}}}
		if lenient {
			_ = s.layers[0].linkReflected(set.GetFile()) // the files that did link remain
		} else if s.layers[0].link(set.GetFile(), nil) != nil {
			return
		}
		for _, name := range s.Services() {
			if service, err := s.Find(name); err == nil {
				loadtest.WantText(t, Describe(service), string(service.Name()))
			}
		}
	})
}
