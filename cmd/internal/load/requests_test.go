package load_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/threshold"
	"github.com/godwit/godwit/internal/demo/echopb"
)

func texts(call *loadtest.Call) []string {
	var all []string
	for _, message := range call.Messages {
		all = append(all, message.(*echopb.Message).GetText())
	}
	return all
}

func TestMessagesOfEachCall(t *testing.T) {
	const list = ` -d [{"text":"a"},{"text":"b"},{"text":"{{.RequestNumber}}"}]`
	for _, tt := range []struct{ kind, flags, want string }{
		{"Unary", "-n 2", "[[] []]"},
		{"Unary", "-n 6" + list, "[[a] [b] [2] [a] [b] [5]]"},
		{"ServerStream", "-n 3" + list, "[[a] [b] [2]]"},
		{"ClientStream", "-n 2" + list, "[[a b 0] [a b 1]]"},
		{"Bidi", "-n 1 --stream-call-count 7" + list, "[[a b 0 a b 0 a]]"},
		{"Bidi", "-n 1 --stream-call-count 2" + list, "[[a b]]"},
		{"ClientStream", "-n 1 --stream-call-duration 1h" + list, "[[a b 0]]"},
		{"ClientStream", "-n 1 --stream-call-duration 30ms --stream-interval 1h" + list, "[[a]]"},
		{"Unary", "-n 3 --disable-template-data" + list, "[[a] [b] [{{.RequestNumber}}]]"},
		{"Unary", `-n 1 --name x -d {"text":"{{.WorkerID}}"}`, "[[x:g0c0]]"},
	} {
		t.Run(tt.kind+" "+tt.flags, func(t *testing.T) {
			t.Parallel()
			server := loadtest.Start(t, loadtest.Options{})
			res := run(t, server.Address, "-c 1 --call "+echo+tt.kind+" "+tt.flags)
			var got [][]string
			var sent int64
			for _, call := range server.Calls() {
				got, sent = append(got, texts(call)), sent+int64(len(call.Messages))
			}
			if fmt.Sprint(got) != tt.want || res.Errors() > 0 {
				t.Errorf("the server got %v, want %s; errors %v", got, tt.want, res.ErrorDistribution)
			}
			if tt.kind != "Unary" && res.Messages.Sent != sent {
				t.Errorf("reported %d messages sent, the server got %d", res.Messages.Sent, sent)
			}
		})
	}
}

func TestDynamicMessagesRefreshTheUUID(t *testing.T) {
	for flag, distinct := range map[string]int{"--stream-dynamic-messages": 4, "": 1} {
		server := loadtest.Start(t, loadtest.Options{})
		res := run(t, server.Address, "-n 1 --call "+echo+`Bidi --stream-call-count 4 --stream-interval 10ms -d {"text":"{{.UUID}}"} -m {"id":"{{.UUID}}"} `+flag)
		call := server.Calls()[0]
		got := texts(call)
		if got[0] != call.Metadata["id"][0] || len(slices.Compact(got)) != distinct || res.Fastest < 30*time.Millisecond {
			t.Errorf("%q: messages %q, metadata %q, took %v", flag, texts(call), call.Metadata["id"], res.Fastest)
		}
	}
}

func TestServerStreamThatReachesItsLimitHasSucceeded(t *testing.T) {
	for _, limit := range []string{"--stream-call-count 5", "--stream-call-duration 1s"} {
		server := loadtest.Start(t, loadtest.Options{CountOnly: true})
		res := run(t, server.Address, "-n 2 --call "+echo+`ServerStream -d {"count":4000000000} `+limit+
			" --threshold errors=0 --threshold p99<1h --threshold first.max<1h --threshold gap.p50<1h --expect reply.count>0u&&size(headers)>0")
		if res.StatusCodeDistribution["OK"] != 2 || threshold.Failures(res.Thresholds) != "" || res.Messages.First.Count != 2 {
			t.Errorf("%s: statuses %v, verdicts %v, messages %+v", limit, res.StatusCodeDistribution, res.Thresholds, res.Messages)
		}
		if strings.Contains(limit, "count") && (res.Messages.Received != 10 || res.Messages.Gap.Count != 8) {
			t.Errorf("%s: messages %+v with %d gaps", limit, res.Messages, res.Messages.Gap.Count)
		}
	}
	silent := loadtest.Start(t, loadtest.Options{Before: hang})
	res := run(t, silent.Address, "-n 2 --stream-call-duration 50ms --call "+echo+"ServerStream")
	loadtest.WantText(t, fmt.Sprint(res.ErrorDistribution), "no message came within stream-call-duration:2")
}

func TestBidiLargerThanEveryWindow(t *testing.T) {
	server := loadtest.Start(t, loadtest.Options{CountOnly: true})
	res := run(t, server.Address, "-n 1 -t 0 --call "+echo+`Bidi --stream-call-count 200 -d {"text":"`+strings.Repeat("x", 200_000)+`"}`)
	if res.Errors() > 0 || res.Messages.Received != 200 || len(res.Reply.Sample) != 1024 {
		t.Errorf("errors %v, messages %+v, a sample of %d bytes", res.ErrorDistribution, res.Messages, len(res.Reply.Sample))
	}
}

func TestConnectionSettingsReachTheServer(t *testing.T) {
	server := loadtest.Start(t, loadtest.Options{})
	debug := filepath.Join(t.TempDir(), "debug.jsonl")
	res := run(t, server.Address, `-n 3 -c 1 -e --authority api.test --keepalive 1m --lb-strategy round_robin --debug `+debug+
		` -d {"text":"hello"} -m [{"Tenant":"a","raw-bin":"AAE="},{"tenant":"b"}]`)
	var got []string
	for _, call := range server.Calls() {
		got = append(got, fmt.Sprintf("%s %s %s %x", call.Compression, call.Metadata[":authority"], call.Metadata["tenant"], call.Metadata["raw-bin"]))
	}
	if want := []string{"gzip [api.test] [a] [0001]", "gzip [api.test] [b] []", "gzip [api.test] [a] [0001]"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if res.Reply.Sample != `{"text":"hello"}` || res.Generator.CPU <= 0 {
		t.Errorf("reply %+v, generator %+v", res.Reply, res.Generator)
	}
	if log, err := os.ReadFile(debug); err != nil || strings.Count(string(log), `"status":"OK"`) != 3 {
		t.Errorf("debug log %s, %v", log, err)
	}
}

func TestSizeLimitsAreIndependent(t *testing.T) {
	server := loadtest.Start(t, loadtest.Options{})
	data := ` -n 1 --proto ../../../internal/demo/echopb/echo.proto -d {"text":"` + strings.Repeat("x", 1010) + `"}`
	for flags, want := range map[string]string{
		"--max-send-message-size 1kb --max-recv-message-size 1mb":   "ResourceExhausted",
		"--max-recv-message-size 1kb --max-send-message-size 1mb":   "ResourceExhausted",
		"--max-recv-message-size 1KiB --max-send-message-size 1KiB": "OK",
	} {
		if res := run(t, server.Address, flags+data); res.StatusCodeDistribution[want] != 1 {
			t.Errorf("%s: %v, want %s", flags, res.ErrorDistribution, want)
		}
	}
}

func TestTemplateFailingLaterKeepsWhatWasMeasured(t *testing.T) {
	server := loadtest.Start(t, loadtest.Options{})
	c := configure(t, server.Address, "-n 100 -c 1")
	c.Data.Origin, c.Data.Text = "data.json", `{"count": "{{sub 4 .RequestNumber}}"}`
	res, err := tryRun(t.Context(), c, nil)
	loadtest.WantError(t, err, "request 5", "data.json:1", "field count")
	if res.Count != 5 {
		t.Errorf("count %d, want 5", res.Count)
	}
}

func TestDebugLogHasRequestsAndReplies(t *testing.T) {
	server := loadtest.Start(t, loadtest.Options{})
	for kind, want := range map[string][]string{
		"Unary":        {`"input":{"text":"a"},"response":{"text":"a"}`, `"metadata":{"k-bin":["AAE="]}`},
		"ClientStream": {`"input":[{"text":"a"},{"text":"b"}],"response":{"text":"b","count":2}`},
		"Bidi":         {`"response":{"text":"a"}`, `"response":{"text":"b"}`},
	} {
		debug := filepath.Join(t.TempDir(), "debug.jsonl")
		run(t, server.Address, `-n 1 -c 1 -d [{"text":"a"},{"text":"b"}] -m {"k-bin":"AAE="} --debug `+debug+" --call "+echo+kind)
		log, err := os.ReadFile(debug)
		if err != nil {
			t.Fatal(err)
		}
		loadtest.WantText(t, string(log), want...)
	}
}

func TestEmptyInputFilesAreWarnedOf(t *testing.T) {
	server := loadtest.Start(t, loadtest.Options{})
	for flag, content := range map[string]string{"-D": "\n", "-M": " \n", "-B": ""} {
		res := run(t, server.Address, "-n 1 "+flag+" "+loadtest.File(t, "nothing.json", content))
		loadtest.WantText(t, fmt.Sprint(res.Warnings), "nothing.json is empty")
	}
}

func TestEachRowIsARequest(t *testing.T) {
	const want = `[[a "b" {{.UUID}}] [c;d] [a "b" {{.UUID}}]]`
	for name, content := range map[string]string{
		"rows.csv":   "text,count\n\"a \"\"b\"\" {{.UUID}}\",1\nc;d,\n",
		"excel.csv":  "\ufeffAll rows;\r\n;\r\nCount;Text\r\n1;\"a \"\"b\"\" {{.UUID}}\"\r\n;\"c;d\"\r\n",
		"rows.jsonl": `{"text":"a \"b\" {{.UUID}}","count":1}` + "\r\n\r\n" + `{"text":"c;d"}`,
	} {
		server := loadtest.Start(t, loadtest.Options{})
		run(t, server.Address, "-n 3 -c 1 -D "+loadtest.File(t, name, content))
		var got [][]string
		for _, call := range server.Calls() {
			got = append(got, texts(call))
		}
		if count := server.Calls()[0].Messages[0].(*echopb.Message).GetCount(); fmt.Sprint(got) != want || count != 1 {
			t.Errorf("%s: the server got %v, the first with the count %d", name, got, count)
		}
	}
	server := loadtest.Start(t, loadtest.Options{})
	for content, want := range map[string]string{
		"text,cuont\na,1\n":      `rows.csv:1: column "cuont"`,
		"text,count\na,1\nb,x\n": "rows.csv:3: field count",
		"text,\na,b\n":           "rows.csv:2: column 2 has a value but no heading",
		"text\n":                 "the file has no rows",
	} {
		_, err := tryRun(t.Context(), configure(t, server.Address, "-D "+loadtest.File(t, "rows.csv", content)), nil)
		loadtest.WantError(t, err, want)
	}
}
