package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

func TestCallListsDescribesAndCalls(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{Before: func(ctx context.Context) error {
		if len(metadata.ValueFromIncomingContext(ctx, "refuse")) == 0 {
			return grpc.SetTrailer(ctx, metadata.Pairs("raw-bin", "\x00\x01"))
		}
		s, err := status.New(codes.NotFound, "gone\x1b[2J").WithDetails(&errdetails.ErrorInfo{Reason: "WHY"})
		if err != nil {
			return err
		}
		return s.Err()
	}})
	config := loadtest.File(t, "load.toml", "host = '"+server.Address+"'\ncall = '"+echoUnary+"'\ntotal = 9\ndata = {text = 'saved'}")
	feed := loadtest.File(t, "users.csv", "user\nann\nbob\n")
	fed := loadtest.File(t, "load.yaml", "call: "+echoUnary+"\nfeed: "+feed+"\ndata: {text: '{{.Row.user}}'}\nexpect: 'true'")
	arguments := loadtest.File(t, "args", "# A comment\r\n"+server.Address+"\r\n\r\n--call\r\n"+echoUnary+"\r\n")
	data := loadtest.File(t, "data.json", "{\n\"text\": \"@filed\"\n}\n")
	replacer := strings.NewReplacer("HOST", server.Address, "ECHO", "godwit.echo.v1.Echo")
	for _, tt := range []struct {
		args, stdin    string
		code           int
		stdout, stderr string
	}{
		{"HOST", "", 0, "flex.FlexService\nECHO\n", ""},
		{"HOST list ECHO", "", 0, "ECHO/Unary\nECHO/Get\n", ""},
		{"HOST describe ECHO/Bidi", "", 0, "uint32 count = 3;", ""},
		{"--proto ../../internal/demo/echopb/echo.proto describe", "", 0, "// Bidi returns each request as it arrives.", ""},
		{`HOST ECHO/Unary -v -d {"text":"hi"}`, "", 0, "{\n  \"text\": \"hi\"\n}\n", "trailer raw-bin: AAE=\n"},
		{`HOST ECHO.ServerStream -d {"count":2}`, "", 0, "{\n  \"count\": 2\n}\n{\n  \"count\": 2\n}\n", ""},
		{"HOST ECHO/ClientStream -d @", "{}\n[{},{}]\n", 0, `"count": 3`, ""},
		{"HOST ECHO/Unary -d @", "\n", 0, "{}\n", "warning: stdin is empty"},
		{"--config " + fed + " HOST", "", 0, `"text": "ann"`, "expect are not used here"},
		{`HOST ECHO/Unary -d [{"text":"a"},{}]`, "", 0, `"text": "a"`, "only the first of --data is sent"},
		{"--config " + config, "", 0, `"text": "saved"`, ""},
		{"HOST ECHO/Unary --protocol lean", "", 0, "{}\n", "warning: the server does not speak the lean transport"},
		{`HOST ECHO/Unary -m {"refuse":"1"}`, "", 2, "", `NotFound: gone\x1b[2J` + "\n" + `  detail: {"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"WHY"}`},
		{"HOST ECHO/Bidi -d @", "{}\n{\"txt\":1}", 1, "", "stdin, value 2:1: field txt"},
		{"HOST ECHO/Unery", "", 1, "", `did you mean "Unary"?`},
		{"HOST ECHO/Unary {}", "", 1, "", "request data goes after -d"},
		{"http://HOST/ ECHO/Unary --emit-defaults", "", 0, `"text": ""`, ""},
		{"HOST/api ECHO/Unary", "", 2, "", "there is no reflection under /api"},
		{"https://HOST list", "", 1, "", "--skipTLS"},
		{"HOST skeleton flex.FlexService/NormalRPC --proto-names", "", 0, `"double_field": 0`, ""},
		{"HOST schema ECHO", "", 0, "package godwit.echo.v1;", ""},
		{"HOST list --protoset-out x", "", 1, "", "go with schema"},
		{"HOST ECHO/Unary --call ECHO/Get", "", 1, "", "two methods are named"},
		{"HOST ECHO/Unary -H token", "", 1, "", "expected 'name: value'"},
		{`HOST ECHO/Unary -d {"text":"a","text":"b"}`, "", 0, `"text": "b"`, "is given twice"},
		{"@" + arguments + " -d @" + data, "", 0, `"text": "@filed"`, ""},
		{"@no-such-file", "", 1, "", "reading arguments from @no-such-file"},
		{"list", "", 1, "", "no host"},
	} {
		stdout, stderr := newProcess(t, strings.Fields("call --insecure "+replacer.Replace(tt.args))...).reading(tt.stdin).exits(tt.code)
		loadtest.WantText(t, stdout, replacer.Replace(tt.stdout))
		loadtest.WantText(t, stderr, tt.stderr)
	}
}

func TestHeadersReachCallsAndReflection(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{Server: []grpc.ServerOption{grpc.StreamInterceptor(
		func(service any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, next grpc.StreamHandler) error {
			if !slices.Equal(metadata.ValueFromIncomingContext(stream.Context(), "authorization"), []string{"Bearer 1"}) {
				return status.Error(codes.Unauthenticated, "log in first")
			}
			return next(service, stream)
		})}})
	const token = "Bearer {{env `" + asCommand + "`}}"
	run := func(code int, args ...string) (stdout, stderr string) {
		return newProcess(t, append(args, "--insecure")...).exits(code)
	}
	_, stderr := run(1, "call", server.Address)
	loadtest.WantText(t, stderr, "pass credentials with -H")
	run(0, "call", server.Address, "--reflect-metadata", `{"Authorization":"`+token+`"}`, "-H", "authorization: replaced")
	headers := []string{"-H", "Authorization: " + token, "-H", "x: a", "-H", "x: b", "-H", "raw-bin: AAE=", "-m", `{"x":"c"}`}
	run(0, append([]string{"call", server.Address, echoUnary}, headers...)...)
	run(0, append([]string{"load", server.Address, "--call", echoUnary, "-n1", "-c1"}, headers...)...)
	calls := server.Calls()
	if len(calls) != 2 {
		t.Fatalf("%d calls, want 2", len(calls))
	}
	for _, call := range calls {
		md := call.Metadata
		if got := strings.Join(slices.Concat(md["authorization"], md["x"], md["raw-bin"]), ","); got != "Bearer 1,c,a,b,\x00\x01" {
			t.Errorf("the metadata is %q", got)
		}
	}
}

func TestAnExportedSchemaCanBeRead(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	dir, set := filepath.Join(t.TempDir(), "protos"), filepath.Join(t.TempDir(), "set.binpb")
	newProcess(t, "call", "http://"+server.Address, "schema", "--proto-out-dir", dir, "--protoset-out", set).exits(0)
	want, _ := newProcess(t, "call", "http://"+server.Address, "describe").exits(0)
	for _, source := range []string{"--proto=" + dir, "--protoset=" + set} {
		if got, _ := newProcess(t, "call", source, "describe").exits(0); got != want {
			t.Errorf("%s describes\n%s\nand the server\n%s", source, got, want)
		}
	}
}

func TestNoCommandDropsARepeatedFlag(t *testing.T) {
	t.Parallel()
	for _, cmd := range newRootCommand().Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			for _, values := range [][2]string{{"1", "2"}, {"1s", "2s"}} {
				if flag.NoOptDefVal != "" || flag.Value.Set(values[0]) != nil {
					continue
				}
				refused := flag.Value.Set(values[1]) != nil
				if now := flag.Value.String(); !refused && !(strings.Contains(now, values[0]) && strings.Contains(now, values[1])) {
					t.Errorf("%s --%s dropped a value and is %s", cmd.Name(), flag.Name, now)
				}
			}
		})
	}
}

func TestCallAnswersEachLineBeforeTheNext(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	p := newProcess(t, "call", "--insecure", "-t1m", "-d@", server.Address, "godwit.echo.v1.Echo/Bidi")
	p.Stdout = nil
	stdin, err := p.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	stdout, err := p.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	p.start()
	replies := json.NewDecoder(bufio.NewReader(stdout))
	for _, text := range []string{"one", "two"} {
		if _, err := io.WriteString(stdin, `{"text":"`+text+"\"}\n"); err != nil {
			t.Fatal(err)
		}
		var reply struct{ Text string }
		if err := replies.Decode(&reply); err != nil || reply.Text != text {
			t.Fatalf("reply %+v, %v; want %s", reply, err, text)
		}
	}
	stdin.Close()
	p.exits(0)
}
