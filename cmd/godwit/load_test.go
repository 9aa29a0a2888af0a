package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/internal/demo"
	"github.com/godwit/godwit/internal/demo/echopb"
)

const echoUnary = "godwit.echo.v1.Echo/Unary"

func loadProcess(t *testing.T, server *loadtest.Server, flags ...string) *process {
	t.Helper()
	return newProcess(t, append(append([]string{"load", "--insecure", "--call", echoUnary}, flags...), server.Address)...)
}

func parseResult(t *testing.T, text string) *result.Result {
	t.Helper()
	res, err := result.Parse("the output", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return res
}

func readText(t *testing.T, path string) string {
	t.Helper()
	raw, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(raw)
}

// The study's config and command line, with a hundredth of its 101,000 calls.
func TestGoGRPCBenchRunsUnchanged(t *testing.T) {
	t.Parallel()
	for scenario, data := range map[string]string{"complex": readText(t, "../../bench/suites/complex.json"), "empty": "{}"} {
		server := loadtest.Start(t, loadtest.Options{})
		_, port, _ := net.SplitHostPort(server.Address)
		root := t.TempDir()
		for name, content := range map[string]string{
			"proto/flex.proto": readText(t, "../../internal/demo/flexpb/flex.proto"),
			"scenarios/" + scenario + ".json": `{"proto": "proto/flex.proto", "call": "flex.FlexService/NormalRPC",
				"total": 1010, "skipFirst": 10, "concurrency": 50, "connections": 20, "data": ` + data + `,
				"max-duration": "300s", "host": "0.0.0.0:` + port + `", "insecure": true}`,
		} {
			path := filepath.Join(root, name)
			if err := os.Mkdir(filepath.Dir(path), 0o700); err != nil {
				t.Fatal(err)
			}
			if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		p := newProcess(t, "load", "--config", "./scenarios/"+scenario+".json", "-o", "out.json", "-O", "json")
		p.Dir = root
		if stdout, stderr := p.exits(0); stdout != "" || strings.Contains(stderr, "unknown key") {
			t.Errorf("printed %q and %q", stdout, stderr)
		}
		var got struct {
			Count, Average, Slowest, Fastest int64
			RPS                              float64
			Details                          []json.RawMessage
		}
		if err := json.Unmarshal([]byte(readText(t, filepath.Join(root, "out.json"))), &got); err != nil {
			t.Fatal(err)
		}
		if got.Count != 1000 || len(got.Details) != 1000 || got.RPS <= 0 || got.Fastest <= 0 || got.Average < got.Fastest || got.Slowest < got.Average {
			t.Errorf("%s: count %d, %d details, %v/s, %d <= %d <= %d", scenario, got.Count, len(got.Details), got.RPS, got.Fastest, got.Average, got.Slowest)
		}
		if calls, connections := server.Finish(); calls != 1010 || connections != 20 {
			t.Errorf("%s: the server saw %d calls on %d connections", scenario, calls, connections)
		}
		if request := server.Calls()[0].Messages[0]; proto.Equal(request, demo.ComplexRequest()) != (scenario == "complex") {
			t.Errorf("%s: the server got %v", scenario, request)
		}
	}
}

// The study's command line, for 2 of its 20 seconds, and its way of reading the output.
func TestGRPCBenchRunsUnchanged(t *testing.T) {
	t.Parallel()
	var answered atomic.Int64
	server := loadtest.Start(t, loadtest.Options{CountOnly: true, Server: []grpc.ServerOption{
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			var request echopb.Message
			if method, _ := grpc.MethodFromServerStream(stream); method != "/helloworld.Greeter/SayHello" {
				return status.Error(codes.Unimplemented, method)
			}
			if err := stream.RecvMsg(&request); err != nil {
				return err
			}
			if string(request.GetPayload()) != "{{literal}}" {
				return status.Error(codes.InvalidArgument, request.String())
			}
			answered.Add(1)
			return stream.SendMsg(&request)
		}),
	}})
	schema := loadtest.File(t, "helloworld.proto", `syntax = "proto3"; package helloworld;
		service Greeter { rpc SayHello(Hello) returns (Hello); } message Hello { string name = 1; }`)
	stdout, _ := newProcess(t, "load", "--proto="+schema, "--call=helloworld.Greeter.SayHello",
		"--disable-template-functions", "--disable-template-data", "--insecure", "--concurrency=1000", "--connections=50", "--rps=0",
		"--duration", "2s", "--data-file", loadtest.File(t, "payload", `{"name": "{{literal}}"}`), server.Address).exits(0)
	scrape := func(pattern string) float64 {
		match := regexp.MustCompile(pattern).FindStringSubmatch(stdout)
		if match == nil {
			t.Fatalf("nothing matches %s in:\n%s", pattern, stdout)
		}
		value, _ := strconv.ParseFloat(match[1], 64)
		return value
	}
	for _, label := range []string{`Average:\s*`, ` 90 % in `, ` 95 % in `, ` 99 % in `} {
		scrape(label + `([\d.]+) [mn]?s`)
	}
	seconds, ok := scrape(`Total:\s*([\d.]+) s\n`), int64(scrape(`\[OK\]\s*(\d+)`))
	if _, connections := server.Finish(); seconds < 2 || ok > answered.Load() || ok < answered.Load()-1000 || connections != 50 || strings.Contains(stdout, "Error") {
		t.Errorf("the server answered %d calls on %d connections:\n%s", answered.Load(), connections, stdout)
	}
}

func TestLoadExitCodes(t *testing.T) {
	t.Parallel()
	healthy := loadtest.Start(t, loadtest.Options{})
	failing := loadtest.Start(t, loadtest.Options{Before: func(context.Context) error { return status.Error(codes.Aborted, "no") }})
	for _, tt := range []struct {
		server         *loadtest.Server
		flags          string
		code           int
		stdout, stderr string
	}{
		{healthy, "-n5 -ec1 --threshold p99<1h --threshold errors<0.1%", 0, "pass  errors<0.1% (0%)", ""},
		{healthy, "-n5 --threshold p99<1ns", 2, "FAIL  p99<1ns", "godwit: missed p99<1ns"},
		{failing, "-n5", 0, "[5]   rpc error: code = Aborted desc = no", ""},
		{failing, "-n5 --threshold errors<0.1%", 2, "[Aborted]   5 responses", "errors<0.1% (100%)"},
		{healthy, "-n5 -d@ --load-start 5", 0, "Count:\t5", "step or line\nwarning: stdin is empty"},
		{healthy, "-n5 --stream-call-count 3", 0, "Count:\t5", "Unary is unary, so stream-call-count"},
		{healthy, "-n5 --concurrency-schedule line --concurrency-start 5 --concurrency-end 2", 0, "Count:\t5", "leads away from concurrency-end"},
		{healthy, "-v", 0, "load version", ""},
		{healthy, "-h", 0, "--skipFirst", ""},
		{healthy, "--concurency 3", 1, "", "unknown flag: --concurency"},
		{healthy, `-m{"a":"1"} -m{"b":"2"}`, 1, "", `cannot be repeated, and is already "{\"a\":\"1\"}"`},
		{healthy, "--call a.B/C", 1, "", "cannot be repeated"},
		{healthy, "-o a -o b", 1, "", "cannot be repeated"},
		{healthy, "--config a --config b", 1, "", "cannot be repeated"},
		{healthy, "-n5 --timeout=-1s --lb-strategy ROUND_ROBIN", 0, "[OK]   5 responses", "warning: --timeout: -1s is negative"},
		{healthy, "--lb-strategy nonesuch", 1, "", `"nonesuch" is not one of pick_first, round_robin`},
		{healthy, "-z 5", 1, "", `"5" is not a duration`},
		{healthy, "-c 2 --connections 3", 1, "", "cannot exceed concurrency"},
		{healthy, "--no-insecure", 1, "", "add --insecure"},
		{healthy, "-o missing/report.txt", 1, "", "cannot write missing/report.txt"},
	} {
		stdout, stderr := loadProcess(t, tt.server, strings.Fields(tt.flags)...).exits(tt.code)
		loadtest.WantText(t, stdout, tt.stdout)
		loadtest.WantText(t, stderr, tt.stderr)
		if tt.code == 1 && (stdout != "" || strings.Count(stderr, "\n") != 1) {
			t.Errorf("%s: want one line of error, got %q and %q", tt.flags, stdout, stderr)
		}
	}
	if calls, _ := healthy.Finish(); calls != 30 {
		t.Errorf("the server saw %d calls, want 30: a run that exits with 1 sends none", calls)
	}
}

func TestLoadReadsStandardInput(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	for flag, stdin := range map[string]string{"-d@": "\ufeff\r\n[{\"text\": \"hi\"}]\r\n", "-b": "\x12\x02hi"} {
		stdout, _ := loadProcess(t, server, "-n1", "-Opretty", flag).reading(stdin).exits(0)
		if res := parseResult(t, stdout); res.Reply.Sample != `{"text":"hi"}` || res.Options.Binary != (flag == "-b") {
			t.Errorf("%s: reply %+v, binary %t", flag, res.Reply, res.Options.Binary)
		}
	}
}

func TestInterruptedLoadStillReports(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt to one process")
	}
	t.Parallel()
	var calls atomic.Int64
	stuck := make(chan struct{})
	server := loadtest.Start(t, loadtest.Options{Before: func(ctx context.Context) error {
		if calls.Add(1) <= 10 {
			return nil
		}
		close(stuck)
		<-ctx.Done()
		return ctx.Err()
	}})
	output := filepath.Join(t.TempDir(), "result.json")
	p := loadProcess(t, server, "-c1", "-z1h", "-t0", "-Ojson", "-o", output).start()
	<-stuck
	if err := p.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	p.exits(0)
	if res := parseResult(t, readText(t, output)); res.Count != 10 || res.CutOff != 1 || res.Errors() != 0 || res.EndReason != "cancel" {
		t.Errorf("count %d, cut off %d, errors %v, ended %s", res.Count, res.CutOff, res.ErrorDistribution, res.EndReason)
	}
}

func TestInterruptEndsAWaitForStandardInput(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows cannot send an interrupt to one process")
	}
	t.Parallel()
	p := loadProcess(t, loadtest.Start(t, loadtest.Options{}), "-d@")
	stdin, err := p.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	p.start()
	// This is more than a pipe holds, so the process is reading when it returns.
	if _, err := stdin.Write([]byte(strings.Repeat(" ", 2<<20))); err != nil {
		t.Fatal(err)
	}
	if err := p.Process.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	_, stderr := p.exits(1)
	loadtest.WantText(t, stderr, "stopped while reading standard input")
}

func TestReportThatCannotBeSavedGoesToStandardOutput(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := loadtest.Start(t, loadtest.Options{Before: func(context.Context) error { return os.Remove(dir) }})
	stdout, stderr := loadProcess(t, server, "-n1", "-o", filepath.Join(dir, "report.txt")).exits(1)
	loadtest.WantText(t, stdout, "[OK]   1 responses")
	loadtest.WantText(t, stderr, "cannot write", "went to standard output")
}

func TestLoadJSONHasTheFieldsOfGhz(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	stdout, _ := loadProcess(t, server, "-Ojson", "-c2", "-z1s", "-r20", "--duration-stop=wait", "--name=n", `--tags={"a":"b"}`,
		`-d{"count":1}`, `-m{"k":"v"}`, "--proto=../../internal/demo/echopb/echo.proto").exits(0)
	loadtest.WantText(t, stdout,
		`"name":"n","endReason":"timeout"`, `"errorDistribution":{},"statusCodeDistribution":{"OK":`, `"tags":{"a":"b"}`,
		`"import-paths":["../../internal/demo/echopb","."],"insecure":true,"rps":20,"load-schedule":"const","load-start":0`,
		`"total":2147483647,"connections":1,"duration":1000000000,"timeout":20000000000,"dial-timeout":10000000000`,
		`"data":{"count":1},"binary":false,"metadata":{"k":"v"},"CPUs":`, `,"error":"","status":"OK"}`)
	res := parseResult(t, stdout)
	var percentages []int
	for _, p := range res.LatencyDistribution {
		percentages = append(percentages, p.Percentage)
	}
	if fmt.Sprint(percentages) != "[10 25 50 75 90 95 99]" || len(res.Histogram) != 11 || strings.Count(stdout, "\n") != 1 {
		t.Errorf("percentages %v, %d bars, %d lines", percentages, len(res.Histogram), strings.Count(stdout, "\n"))
	}
}
