package schema

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/reflection"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

type billsOnly struct{}

func (billsOnly) GetServiceInfo() map[string]grpc.ServiceInfo {
	return map[string]grpc.ServiceInfo{"Bills": {}}
}

// reflectBills returns the schema of a grpc-go server that knows money.proto
// under another path than its importer uses, or not at all if that is "".
func reflectBills(t *testing.T, moneyPath string, local *Schema) *Schema {
	t.Helper()
	inDirectoryOf(t, map[string]string{
		"common/money.proto": `message Money { int64 cents = 1; }`,
		"bill.proto":         `syntax = "proto2"; import "common/money.proto"; message Bill { optional Money total = 1; extensions 10 to 20; } service Bills { rpc Get(Bill) returns (Bill); }`,
		"note.proto":         `syntax = "proto2"; import "bill.proto"; extend Bill { optional string note = 10; }`,
	})
	var files protoregistry.Files
	var extensions protoregistry.Types
	for _, file := range FilesOf(mustFind(t, mustRead(t, Sources{Protos: []string{"note.proto"}}, "Bills"), "note")) {
		described := protodesc.ToFileDescriptorProto(file)
		if file.Path() == "common/money.proto" {
			// It is registered last, so that its importer keeps a placeholder.
			described.Name = &moneyPath
			defer func() {
				if linked, err := protodesc.NewFile(described, nil); err == nil && files.RegisterFile(linked) != nil {
					t.Error("money.proto was not registered")
				}
			}()
			continue
		}
		linked, err := protodesc.FileOptions{AllowUnresolvable: true}.New(described, &files)
		if err == nil {
			err = files.RegisterFile(linked)
		}
		if err == nil && linked.Extensions().Len() > 0 {
			err = extensions.RegisterExtension(dynamicpb.NewExtensionType(linked.Extensions().Get(0)))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	server := loadtest.Start(t, loadtest.Options{Register: func(s *grpc.Server) {
		reflectionpb.RegisterServerReflectionServer(s, reflection.NewServerV1(reflection.ServerOptions{Services: billsOnly{}, DescriptorResolver: &files, ExtensionResolver: &extensions}))
	}})
	conn, err := grpc.NewClient(server.Address, grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	s, err := FromReflection(t.Context(), conn, local, time.Minute)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestReflectionFindsWhatNoImportLeadsTo(t *testing.T) {
	s := reflectBills(t, "money.proto", nil)
	loadtest.WantText(t, Describe(mustFind(t, s, "Bills/Get")), "int64 cents = 1;")
	if extension, err := s.FindExtensionByNumber("Bill", 10); err != nil || extension.TypeDescriptor().FullName() != "note" {
		t.Errorf("extension 10 is %v, %v", extension, err)
	}
	if _, err := s.FindExtensionByNumber("Bill", 11); err != protoregistry.NotFound {
		t.Errorf("extension 11 gave %v", err)
	}

	files, err := reflectBills(t, "money.proto", nil).Files()
	var paths []string
	for _, file := range files {
		paths = append(paths, file.Path())
	}
	if got := strings.Join(paths, " "); err != nil || got != "money.proto bill.proto note.proto" {
		t.Errorf("the files are %q, %v", got, err)
	}
}

func TestReflectionNamesATypeThatTheServerLacks(t *testing.T) {
	method := mustFind(t, reflectBills(t, "", nil), "Bills/Get")
	loadtest.WantText(t, Describe(method), "Money total = 1;", "does not supply the definition of Money")
	text, err := Source(method.ParentFile())
	if err != nil {
		t.Fatal(err)
	}
	loadtest.WantText(t, text, "Money total = 1;")
}

func TestFilesSupplyATypeThatTheServerLacks(t *testing.T) {
	inDirectoryOf(t, map[string]string{"mine.proto": "message Money { int64 cents = 1; } service Mine {}"})
	s := reflectBills(t, "", mustRead(t, Sources{Protos: []string{"mine.proto"}}, "Mine"))
	loadtest.WantText(t, Describe(mustFind(t, s, "Bills/Get")), "int64 cents = 1;")
	loadtest.WantText(t, strings.Join(s.Services(), " "), "Bills Mine")
}
