package unlinked

import (
	"maps"
	"testing"
	"unicode/utf8"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/runtime/protoimpl"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/anypb"
)

// shopFile has two services, whose methods are named after their idempotency levels.
func shopFile() *descriptorpb.FileDescriptorProto {
	file := &descriptorpb.FileDescriptorProto{Name: new("shop.proto"), MessageType: []*descriptorpb.DescriptorProto{{Name: new("M")}}}
	for name, methods := range map[string][]string{"A": {"Plain", "NO_SIDE_EFFECTS", "IDEMPOTENT"}, "B": {"NO_SIDE_EFFECTS", "IDEMPOTENCY_UNKNOWN"}} {
		service := &descriptorpb.ServiceDescriptorProto{Name: &name}
		for _, name := range methods {
			method := &descriptorpb.MethodDescriptorProto{Name: &name, InputType: new(".M"), OutputType: new(".M")}
			if level, ok := descriptorpb.MethodOptions_IdempotencyLevel_value[name]; ok {
				method.Options = &descriptorpb.MethodOptions{Deprecated: new(true), IdempotencyLevel: new(descriptorpb.MethodOptions_IdempotencyLevel(level))}
			}
			service.Method = append(service.Method, method)
		}
		file.Service = append(file.Service, service)
	}
	return file
}

func TestBothWaysToAMethodsOptionsAgree(t *testing.T) {
	raw, err := proto.Marshal(shopFile())
	if err != nil {
		t.Fatal(err)
	}
	generated := protoimpl.DescBuilder{RawDescriptor: raw, FileRegistry: new(protoregistry.Files)}.Build().File
	dynamic, err := protodesc.NewFile(shopFile(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range []protoreflect.FileDescriptor{generated, dynamic} {
		for i := range file.Services().Len() {
			methods := file.Services().Get(i).Methods()
			for j := range methods.Len() {
				method := methods.Get(j)
				want := method.Name() == "NO_SIDE_EFFECTS"
				if got := NoSideEffects(method); got != want {
					t.Errorf("%s: NoSideEffects is %v", method.FullName(), got)
				}
				// A file that was not generated has no embedded bytes.
				if got := embeddedIdempotency(method); (got == noSideEffects) != (want && file == generated) {
					t.Errorf("%s: the embedded level is %d", method.FullName(), got)
				}
			}
		}
	}
}

func TestHealthIsNamedAsInItsEnum(t *testing.T) {
	for n := range 7 {
		if got, want := Health(n-1).String(), healthpb.HealthCheckResponse_ServingStatus(n-1).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func FuzzErrorInfoAgreesWithItsPackage(f *testing.F) {
	f.Add([]byte("\x0a\x01r\x1a\x06\x0a\x01k\x12\x01v\x1a\x03\x0a\x01k\x18\x01"), "key", "")
	f.Fuzz(func(t *testing.T, raw []byte, key, value string) {
		st := status.FromProto(&spb.Status{Code: int32(codes.Aborted), Details: []*anypb.Any{
			{TypeUrl: "type.googleapis.com/google.rpc.DebugInfo", Value: raw},
			{TypeUrl: "example.test/google.rpc.ErrorInfo", Value: raw},
		}})
		got := ErrorMetadata(st)
		var info errdetails.ErrorInfo
		if proto.Unmarshal(raw, &info) == nil && !maps.Equal(got, info.GetMetadata()) {
			t.Errorf("read %q, want %q", got, info.GetMetadata())
		}

		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return
		}
		want := &errdetails.ErrorInfo{Reason: value, Domain: key, Metadata: map[string]string{key: value, "other": "entry"}}
		details := WithErrorInfo(status.New(codes.Aborted, ""), value, key, want.GetMetadata()).Details()
		if written, _ := details[0].(*errdetails.ErrorInfo); !proto.Equal(written, want) {
			t.Errorf("wrote %v, want %v", details, want)
		}
	})
}
