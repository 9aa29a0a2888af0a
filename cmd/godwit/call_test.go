package main

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"strings"
	"testing"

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
		{"--config " + config, "", 0, `"text": "saved"`, ""},
		{"HOST ECHO/Unary --protocol lean", "", 0, "{}\n", "warning: the server does not speak the lean transport"},
		{`HOST ECHO/Unary -m {"refuse":"1"}`, "", 2, "", `NotFound: gone\x1b[2J` + "\n" + `  detail: {"@type":"type.googleapis.com/google.rpc.ErrorInfo","reason":"WHY"}`},
		{"HOST ECHO/Bidi -d @", "{}\n{\"txt\":1}", 1, "", "stdin, value 2:1: field txt"},
		{"HOST ECHO/Unery", "", 1, "", `did you mean "Unary"?`},
		{"HOST ECHO/Unary {}", "", 1, "", "request data goes after -d"},
		{"list", "", 1, "", "no host"},
	} {
		stdout, stderr := newProcess(t, strings.Fields("call --insecure "+replacer.Replace(tt.args))...).reading(tt.stdin).exits(tt.code)
		loadtest.WantText(t, stdout, replacer.Replace(tt.stdout))
		loadtest.WantText(t, stderr, tt.stderr)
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
