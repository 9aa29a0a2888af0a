package load_test

import (
	"crypto/tls"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/reflection/grpc_reflection_v1alpha"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/testcert"
)

func TestBadInputSendsNoLoad(t *testing.T) {
	server := loadtest.Start(t, loadtest.Options{})
	for flags, want := range map[string]string{
		"--call godwit.echo.v1.Ecko/Unary":         `the server has no service "godwit.echo.v1.Ecko"; did you mean "godwit.echo.v1.Echo"?`,
		"--call .godwit.echo.v1.Echo.Unery":        `has no method "Unery"; did you mean "Unary"?`,
		"--call Echo/Unary":                        `has no service "Echo"; did you mean "godwit.echo.v1.Echo"?`,
		"--call godwit.echo.v1.Echo":               "godwit.echo.v1.Echo is a service; name one of its methods",
		"--call Unary":                             "not a method name",
		`-d [{},{"txt":"a"}]`:                      `--data:1: field txt: godwit.echo.v1.Message has no such field; did you mean "text"?`,
		`-d [{},{"text":"{{.Nope}}"}]`:             "--data:1: template: ",
		`-d []`:                                    "--data: the list is empty",
		`-m {"a-bin":"!"}`:                         `--metadata:1: metadata key "a-bin"`,
		"-d request.json":                          "--data takes JSON, not a file's name; use --data-file request.json",
		"-m metadata.json":                         "use --metadata-file metadata.json",
		"-D missing.json":                          "missing.json",
		"--proto missing.proto":                    "missing.proto is not under any import root",
		"--protoset load.go":                       "load.go: not a descriptor set",
		"--threshold p99<fast":                     `"fast" is not a duration`,
		"--find-max-rate":                          "needs a latency to keep",
		"--no-insecure --cacert load.go":           "holds no PEM certificate",
		"--protocol twirp --call " + echo + "Bidi": "Twirp has only unary calls",
		`-d {"text":"{{newUUID}}"} --disable-template-functions`:                                       `function "newUUID" not defined`,
		"--proto " + loadtest.File(t, "bad.proto", "syntax = \"proto3\";\nmessage M { strng a = 1; }"): "bad.proto:2:13: field M.a: unknown type strng",
	} {
		t.Run(flags, func(t *testing.T) {
			_, err := tryRun(t.Context(), configure(t, server.Address, flags), nil)
			loadtest.WantError(t, err, want)
		})
	}
	if calls, _ := server.Finish(); calls > 0 {
		t.Errorf("the server got %d calls", calls)
	}
}

func TestConnectionFailuresAreExplainedInOneLine(t *testing.T) {
	id := testcert.New(t)
	plain := loadtest.Start(t, loadtest.Options{})
	secure := loadtest.Start(t, loadtest.Options{Server: []grpc.ServerOption{grpc.Creds(credentials.NewTLS(id.Server()))}})
	strict := id.Server()
	strict.ClientAuth, strict.ClientCAs = tls.RequireAndVerifyClientCert, id.Pool
	mutual := loadtest.Start(t, loadtest.Options{Server: []grpc.ServerOption{grpc.Creds(credentials.NewTLS(strict))}})
	listen := func() net.Listener {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		return listener
	}
	mute, gone := listen(), listen()
	defer mute.Close()
	gone.Close()

	trusting := "--no-insecure --cacert " + id.CertFile
	for _, tt := range []struct{ host, flags, want string }{
		{gone.Addr().String(), "", "connection refused"},
		{mute.Addr().String(), "--connect-timeout 200ms", "no answer within"},
		{plain.Address, "--no-insecure", "add --insecure"},
		{secure.Address, "", "may expect TLS"},
		{secure.Address, "--no-insecure", "--cacert"},
		{secure.Address, trusting + " --cname other.test", "--cname"},
		{mutual.Address, trusting, "--cert and --key"},
		{secure.Address, "--no-insecure --skipTLS", ""},
		{secure.Address, trusting + " --cname localhost", ""},
		{secure.Address, trusting + " --cname localhost --authority api.test", ""},
		{mutual.Address, trusting + " --cert " + id.CertFile + " --key " + id.KeyFile, ""},
	} {
		res, err := tryRun(t.Context(), configure(t, tt.host, "-n 1 "+tt.flags), nil)
		if tt.want == "" {
			if err != nil || res.Errors() > 0 {
				t.Errorf("%s: %v", tt.flags, err)
			}
			continue
		}
		loadtest.WantError(t, err, "cannot connect to "+tt.host, tt.want)
		if strings.Contains(err.Error(), "\n") {
			t.Errorf("more than one line: %v", err)
		}
	}
}

func TestSchemaSources(t *testing.T) {
	bare := loadtest.Start(t, loadtest.Options{Register: func(*grpc.Server) {}})
	_, err := tryRun(t.Context(), configure(t, bare.Address, ""), nil)
	loadtest.WantError(t, err, "no reflection", "--proto")

	set, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: []*descriptorpb.FileDescriptorProto{
		protodesc.ToFileDescriptorProto(new(echopb.Message).ProtoReflect().Descriptor().ParentFile()),
	}})
	if err != nil {
		t.Fatal(err)
	}
	guarded := loadtest.Start(t, loadtest.Options{
		Register: func(s *grpc.Server) {
			grpc_reflection_v1alpha.RegisterServerReflectionServer(s, reflection.NewServer(reflection.ServerOptions{Services: s}))
		},
		Server: []grpc.ServerOption{grpc.StreamInterceptor(func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if len(metadata.ValueFromIncomingContext(stream.Context(), "token")) == 0 {
				return status.Error(codes.Unauthenticated, "no token")
			}
			return next(service, stream)
		})},
	})
	_, err = tryRun(t.Context(), configure(t, guarded.Address, ""), nil)
	loadtest.WantError(t, err, "--reflect-metadata")

	for flags, host := range map[string]string{
		"--protoset " + loadtest.File(t, "echo.protoset", string(set)):        bare.Address,
		"--proto ../../../internal/demo/echopb/echo.proto --protoset ignored": bare.Address,
		"--proto echopb/echo.proto -i nowhere,../../../internal/demo":         "dns:///" + bare.Address,
		`--reflect-metadata {"token":"t"}`:                                    guarded.Address,
	} {
		if res := run(t, host, `-n 1 -d {"count":7} `+flags); res.Reply.Sample != `{"count":7}` {
			t.Errorf("%s: reply %+v", flags, res.Reply)
		}
	}
	if md := guarded.Calls()[0].Metadata; len(md["token"]) > 0 {
		t.Errorf("reflection's metadata went with the load: %v", md)
	}
}
