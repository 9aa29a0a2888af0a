package conformance_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/h2test"
)

// These tests hold the migration guides to what they say.

func TestMigrationGuidesNameEveryOption(t *testing.T) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/grpc").Output()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		guide, source, option string
		least                 int
	}{
		{"migration.md", "server.go", "ServerOption", 30},
		{"migration-client.md", "dialoptions.go", "DialOption", 40},
		{"migration-client.md", "rpc_util.go", "CallOption", 15},
	} {
		guide, err := os.ReadFile("../docs/" + c.guide)
		if err != nil {
			t.Fatal(err)
		}
		names := makersOf(t, filepath.Join(strings.TrimSpace(string(dir)), c.source), c.option)
		if len(names) < c.least {
			t.Errorf("found only %d options in grpc-go's %s", len(names), c.source)
		}
		for _, name := range names {
			if !strings.Contains(string(guide), "`"+name+"`") {
				t.Errorf("%s does not mention %s", c.guide, name)
			}
		}
	}
}

// makersOf returns the exported functions of a file that return only the named type.
func makersOf(t *testing.T, path, typeName string) (names []string) {
	t.Helper()
	file, err := parser.ParseFile(token.NewFileSet(), path, nil, 0)
	if err != nil {
		t.Fatal(err)
	}
	for _, declaration := range file.Decls {
		f, ok := declaration.(*ast.FuncDecl)
		if !ok || !f.Name.IsExported() || f.Type.Results.NumFields() != 1 {
			continue
		}
		if result, ok := f.Type.Results.List[0].Type.(*ast.Ident); ok && result.Name == typeName {
			names = append(names, f.Name.Name)
		}
	}
	return names
}

// serveEcho serves Echo on s, and returns grpc-go's client of it.
func serveEcho(t *testing.T, s server) echopb.EchoClient {
	t.Helper()
	demo.Register(s)
	return echopb.NewEchoClient(dialStock(t, serve(t, s), plaintext))
}

func TestOnlyNewServerRefusesConnectionSpecificRequestMetadata(t *testing.T) {
	stock, dropIn, native := serveEcho(t, grpc.NewServer()), serveEcho(t, newDropInServer(t)), serveEcho(t, godwit.NewServer())
	for _, name := range []string{"keep-alive", "proxy-connection", "transfer-encoding", "upgrade", "content-length"} {
		ctx := metadata.AppendToOutgoingContext(testContext(t), name, "1")
		if _, err := stock.Unary(ctx, hello); err != nil {
			t.Errorf("%s on grpc-go: %v", name, err)
		}
		if _, err := dropIn.Unary(ctx, hello); err != nil {
			t.Errorf("%s under Serve: %v", name, err)
		}
		if _, err := native.Unary(ctx, hello); status.Code(err) != codes.Internal {
			t.Errorf("%s: got %v, want Internal", name, err)
		}
	}
}

func TestJSONSubtypeNeedsACodecOrAWebProtocol(t *testing.T) {
	stock, dropIn, plain := serveEcho(t, grpc.NewServer()), serveEcho(t, newDropInServer(t)), serveEcho(t, godwit.NewServer())
	web := serveEcho(t, godwit.NewServer(godwit.Protocols(godwit.Connect)))
	request, asJSON := &message{Payload: []byte(`{"text":"hi"}`)}, grpc.ForceCodec(rawCodec{"json"})
	if _, err := stock.Unary(testContext(t), request, asJSON); status.Code(err) != codes.Internal {
		t.Errorf("grpc-go gave %v, want Internal", err)
	}
	if _, err := dropIn.Unary(testContext(t), request, asJSON); status.Code(err) != codes.Internal {
		t.Errorf("Serve gave %v, want Internal", err)
	}
	if _, err := plain.Unary(testContext(t), request, asJSON); status.Code(err) != codes.Internal {
		t.Errorf("a server of gRPC alone gave %v, want Internal", err)
	}
	if reply, err := web.Unary(testContext(t), request, asJSON); err != nil || !strings.Contains(string(reply.GetPayload()), `"hi"`) {
		t.Errorf("got %q, %v; want the JSON back", reply.GetPayload(), err)
	}
}

// The guide's table of metadata, from a peer that can send anything.
func TestMetadataDifferences(t *testing.T) {
	addresses := make([]string, 3)
	for i, s := range []server{grpc.NewServer(), newDropInServer(t), godwit.NewServer()} {
		demo.Register(s)
		addresses[i] = serve(t, s)
	}
	with := func(name, value string) []string {
		fields := h2test.Request(unaryMethod)
		fields[slices.Index(fields, name)+1] = value
		return fields
	}
	for name, c := range map[string]struct {
		fields []string
		served [3]bool // by grpc-go, Serve and NewServer
	}{
		"te":                {with("te", "gzip"), [3]bool{true, true, false}},
		"2,048 fields":      {h2test.Request(unaryMethod, slices.Repeat([]string{"a", "1"}, 2042)...), [3]bool{true, true, true}},
		"2,049 fields":      {h2test.Request(unaryMethod, slices.Repeat([]string{"a", "1"}, 2043)...), [3]bool{true, true, false}},
		"joined binary":     {h2test.Request(unaryMethod, "a-bin", "AA,AQ"), [3]bool{false, true, true}},
		"upper-case type":   {with("content-type", "APPLICATION/GRPC"), [3]bool{false, true, true}},
		"host that differs": {h2test.Request(unaryMethod, "host", "other"), [3]bool{true, true, true}},
	} {
		for i, address := range addresses {
			peer := h2test.Dial(t, address)
			peer.Headers(1, false, c.fields...)
			peer.Data(1, true, h2test.Envelope(0, nil))
			if f := peer.Next(1); (f.Get(":status") == "200" && !f.End) != c.served[i] {
				t.Errorf("%s: server %d answered %v", name, i, f)
			}
		}
	}
}
