package load_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/load"
	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/threshold"
)

// configFlag writes a config in which Echo/ stands for the echo service.
func configFlag(t *testing.T, yaml string) string {
	t.Helper()
	return " --config " + loadtest.File(t, "load.yaml", strings.ReplaceAll(yaml, " Echo/", " "+echo))
}

func counts(parts []result.Part) string {
	var all []string
	for _, p := range parts {
		all = append(all, fmt.Sprintf("%s=%d/%d/%d", p.Name, p.Count, p.Errors, p.Unmet))
	}
	return strings.Join(all, " ")
}

// mixed has a login, all four kinds of call, a pause and both kinds of feed.
func mixed(t *testing.T) string {
	t.Helper()
	return configFlag(t, `
feed: `+loadtest.File(t, "users.csv", "user\nann\n\"b\"\",\"\"count\"\":9,\"\"x\\{{\"\n")+`
metadata: {authorization: "Bearer {{.Vars.token}}", tenant: t}
setup:
  - call: Echo/Unary
    data: {text: "{{.Row.user}}"}
    save: {token: reply.text + "!"}
scenarios:
  - name: read
    weight: 0.75
    steps:
      - call: Echo/Unary
        data: {text: "{{.Vars.token}}", count: 2}
        expect: [reply.text == row.user + "!", reply.count == 2u]
        save: {whole: reply, n: reply.count}
      - call: Echo/ServerStream
        data: '{{.Vars.whole}}'
        metadata: {Tenant: own}
        expect: [reply == vars.whole, size(replies) == int(vars.n)]
  - name: write
    weight: 0.25
    steps:
      - pause: 1ms
      - call: Echo/ClientStream
        feed: `+loadtest.File(t, "notes.jsonl", `{"note":{"text":"x"}}`+"\n"+`{"note":{"text":"y"}}`)+`
        data: {text: "{{.Row.note.text}}"}
        stream-call-count: 3
        expect: reply.count == 3u && reply.text == row.note.text
        pause: 1ms-2ms
      - call: Echo/Bidi
      - call: Echo/Bidi
`)
}

func TestScenariosUnderEverySchedule(t *testing.T) {
	for _, flags := range []string{
		"", "-r 2000", "--async --max-in-flight 5", "--warm-up 30ms", "--skipFirst 8",
		"-r 400 --concurrency-schedule step --concurrency-start 1 --concurrency-step 1 --concurrency-end 4 --concurrency-step-duration 5ms",
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			server := loadtest.Start(t, loadtest.Options{})
			total := 40
			if strings.Contains(flags, "skipFirst") {
				total = 48
			}
			res := run(t, server.Address, fmt.Sprintf("-n %d -c 4 -O json %s", total, flags)+mixed(t))
			const want = "read=30/0/0 write=10/0/0 read/Unary=30/0/0 read/ServerStream=30/0/0 write/ClientStream=10/0/0 write/Bidi=10/0/0 write/Bidi#2=10/0/0"
			if got := counts(slices.Concat(res.Scenarios, res.Steps)); got != want || res.Count != 90 || res.Latency.Count != 90 {
				t.Errorf("%d calls: %s; expectations %+v, errors %v", res.Count, got, res.Expectations, res.ErrorDistribution)
			}
			calls := server.Calls()
			var logins int64
			for _, call := range calls {
				if call.Metadata["authorization"] == nil {
					logins++
				} else if token := call.Metadata["authorization"][0]; token != "Bearer ann!" && token != `Bearer b","count":9,"x\{{!` {
					t.Errorf("the token is %q", token)
				}
				if len(call.Metadata["tenant"]) != 1 {
					t.Errorf("the metadata is %v", call.Metadata)
				}
			}
			ramps := strings.Contains(flags, "schedule")
			if int64(len(calls)) != res.Count+res.Skipped+res.Setup || logins != res.Setup || logins > 4 || logins < 4 && !ramps {
				t.Errorf("the server saw %d calls and %d logins; reported %d, skipped %d, setup %d", len(calls), logins, res.Count, res.Skipped, res.Setup)
			}
		})
	}
}

func TestStoppedScenariosAreAccountedFor(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{Before: hang})
	res := run(t, server.Address, "-r 100 -z 1s -c 2"+configFlag(t, `
scenarios:
  - {name: a, weight: 3, steps: [{call: Echo/Unary}, {call: Echo/Get}]}
  - {name: b, steps: [{call: Echo/Unary}]}`))
	a, b := res.Scenarios[0], res.Scenarios[1]
	if a.CutOff != 2 || res.Unsent != 98 || a.DueLatency.Count != 75 || b.DueLatency.Count != 25 || res.Steps[1].DueLatency != nil {
		t.Errorf("unsent %d, scenarios %+v", res.Unsent, res.Scenarios)
	}

	ctx, interrupt := context.WithCancel(t.Context())
	test, err := load.Prepare(ctx, configure(t, loadtest.Start(t, loadtest.Options{}).Address, "-n 0 -c 1"+configFlag(t, `
scenarios: [{steps: [{call: Echo/Unary, pause: 1h}, {call: Echo/Get}]}]`)), load.Env{OnReply: func(int, []byte) { interrupt() }})
	if err != nil {
		t.Fatal(err)
	}
	defer test.Close()
	if res, err = test.Run(ctx); err != nil || res.Scenarios[0].CutOff != 1 || res.Steps[0].Count != 1 || res.Steps[1].Count != 0 {
		t.Errorf("a stop in a pause gave %v and %+v", err, res)
	}
}

func TestFailedExpectationsEndARunAndFailTheTest(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	flags := "-n 20 -c 2" + configFlag(t, `
scenarios:
  - name: s
    steps:
      - {call: Echo/Unary, data: [{text: a}, {text: b}, {text: a}, {text: a}], expect: reply.text == "a"}
      - {call: Echo/Get, data: [{text: "x,y"}, {text: x}, {text: x}, {text: "x,y"}], save: {second: 'reply.text.split(",")[1]'}}
      - {name: last, call: Echo/Get}`)
	for thresholds, want := range map[string]string{
		"":                                "unmet=0 (10)",
		" --threshold unmet<30%":          "",
		" --threshold s.unmet<=50%":       "",
		" --threshold s/Unary.unmet<=25%": "s/Get.unmet=0 (5)",
		" --threshold unmet<99 --threshold s/last.count>10 --threshold s.p99<1h": "s/last.count>10 (10)",
	} {
		res := run(t, server.Address, flags+thresholds)
		if got := threshold.Failures(res.Thresholds); got != want {
			t.Errorf("%q: missed %q, want %q", thresholds, got, want)
		}
		if got := counts(slices.Concat(res.Scenarios, res.Steps)); got != "s=20/0/10 s/Unary=20/0/5 s/Get=15/0/5 s/last=10/0/0" || res.Errors() > 0 {
			t.Errorf("%s, errors %v", got, res.ErrorDistribution)
		}
		loadtest.WantText(t, fmt.Sprintf("%+v", res.Expectations),
			`Checked:20 Unmet:5 Examples:[{Reason:false Status:OK Request:{"text":"b"} Reply:{"text":"b"}}`, "Save:second Checked:15 Unmet:5", "index out of bounds")
	}
}

func TestExpectationsSeeStatusMetadataAndEveryMessage(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{Before: func(ctx context.Context) error {
		if err := grpc.SetHeader(ctx, metadata.Pairs("h", "1", "h", "2")); err != nil {
			return err
		}
		if err := grpc.SetTrailer(ctx, metadata.Pairs("t", "3")); err != nil {
			return err
		}
		if len(metadata.ValueFromIncomingContext(ctx, "fail")) > 0 {
			return status.Error(codes.NotFound, "gone")
		}
		return nil
	}})
	const fail, bidi = ` -m {"fail":"1"}`, ` -d [{"text":"a"},{"text":"b"},{"text":"a"}] --call ` + echo + "Bidi"
	for flags, want := range map[string]string{
		`--expect headers.h=="1,2"&&trailers.t=="3"&&metadata.t=="3"`:                  "0 errors, 0 unmet, ",
		`--expect headers.h=="1,2"&&metadata.t=="3"` + bidi:                            "0 errors, 0 unmet, ",
		`--expect status=="NotFound"&&status.code==5&&status.message=="gone"` + fail:   "0 errors, 0 unmet, ",
		`--expect status=="NotFound"`:                                                  "0 errors, 2 unmet, unmet=0 (2)",
		`--expect status=="OK"` + fail:                                                 "2 errors, 2 unmet, unmet=0 (2)",
		`--expect reply.text==""` + fail:                                               "2 errors, 0 unmet, unmet=0 (nothing to measure)",
		`--expect reply.text=="a"` + bidi:                                              "0 errors, 2 unmet, unmet=0 (2)",
		`--expect replies.map(r,r.text)==["a","b","a"]` + bidi:                         "0 errors, 0 unmet, ",
		`--expect reply.text=="" -d [] --call ` + echo + "Bidi":                        "0 errors, 2 unmet, unmet=0 (2)",
		`--expect reply.text==request.text -d {"text":"{{.RequestNumber}}-{{.UUID}}"}`: "0 errors, 0 unmet, ",
	} {
		res := run(t, server.Address, "-n 2 -c 1 "+flags)
		if got := fmt.Sprintf("%d errors, %d unmet, %s", res.Errors(), res.Unmet, threshold.Failures(res.Thresholds)); got != want {
			t.Errorf("%s: %s, want %s; %+v", flags, got, want, res.Expectations)
		}
	}
}

func TestMistakesAreFoundBeforeAnyCall(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	users := "feed: " + loadtest.File(t, "users.csv", "user,age\nann,3\nJosé,old\n") + "\n"
	step := func(keys string) string {
		return "scenarios:\n- name: s\n  steps:\n  - {call: Echo/Unary, " + keys + "}\n"
	}
	for yaml, want := range map[string]string{
		step("expect: reply.txt == ''"):                                           `load.yaml:4: s/Unary: expect "reply.txt == ''": column 6: undefined field 'txt'; did you mean "text"?`,
		step("expect: reply.text > 1"):                                            "no matching overload",
		step("expect: reply.text"):                                                "must be true or false, but its type is string",
		step("expect: status != 'NOT_FOUND'"):                                     `did you mean "NotFound"?`,
		step("expect: vars.id == 1"):                                              "no earlier step saves this variable",
		step("save: {id: reply.id}"):                                              "save id: column 6: undefined field",
		step("expcet: 'true'"):                                                    `load.yaml:4: a step has no key "expcet"; did you mean "expect"?`,
		step("pause: soon"):                                                       `load.yaml:4: pause: "soon" is not a duration`,
		step("timeout: 5"):                                                        `load.yaml:4: timeout: "5" is not a duration`,
		step("data: {text: '{{.Vars.id}}'}"):                                      "no earlier step saves .Vars.id",
		step("data: {text: '{{.Row.user}}'}"):                                     "there is no feed",
		step("data: {txet: '{{.Vars.id}}'}"):                                      "load.yaml:4: field txet",
		users + step("data: {text: '{{.Row.usr}}'}"):                              `users.csv:1: no column is named "usr"`,
		users + step("expect: row.usr == ''"):                                     `no column is named "usr"`,
		users + step("data: {count: '{{.Row.age}}'}"):                             "with row 2 of",
		users + step("metadata: {user: '{{.Row.user}}'}"):                         "only printable ASCII",
		step("name: x") + "call: Echo/Unary":                                      "call and scenarios cannot both be given",
		step("name: x") + "data: {}":                                              "belong to each step",
		step("name: x") + "threshold: s/y.p99<1s":                                 `no scenario or step is named "s/y"`,
		step("name: x") + "threshold: first.p99<1s":                               "that stream",
		step("name: x") + "threshold: unmet<1%":                                   "there is no expectation",
		step("name: x") + "  - {call: Echo/Get, name: x}":                         `two steps named "x"`,
		step("name: x") + "  weight: 0":                                           "every scenario has a weight of 0",
		step("name: x") + "  weight: -1":                                          "load.yaml:5: weight",
		step("save: {a: '1'}") + "  - {call: Echo/Get, expect: vars.a==''}":       "no matching overload",
		step("save: {a: '1'}") + "- steps: [{call: Echo/Get, expect: vars.a==1}]": "no earlier step saves",
		"scenarios: [{steps: [{pause: 1s}]}]":                                     "has no step with a call",
		"scenarios: [{steps: [{data: {}}]}]":                                      "a step needs a call",
	} {
		c, _, err := config.Read(strings.TrimPrefix(configFlag(t, yaml), " --config "))
		if err == nil {
			c.Host, c.Insecure = server.Address, true
			_, err = tryRun(t.Context(), c, nil)
		}
		loadtest.WantError(t, err, want)
	}
	if calls, _ := server.Finish(); calls > 0 {
		t.Errorf("the server saw %d calls", calls)
	}
}

func TestFailedSetupSendsNoLoad(t *testing.T) {
	t.Parallel()
	server := loadtest.Start(t, loadtest.Options{})
	_, err := tryRun(t.Context(), configure(t, server.Address, "-c 1"+configFlag(t, `
call: Echo/Unary
setup: [{call: Echo/Get, data: {text: denied}, expect: reply.text == "welcome"}]`)), nil)
	loadtest.WantError(t, err, "load.yaml:3: setup/Get: worker 0 could not be set up", `{"text":"denied"}`)
	if calls, _ := server.Finish(); calls != 1 {
		t.Errorf("the server saw %d calls", calls)
	}
}

// compare hands its generators their configs as JSON.
func TestScenariosSurviveBeingWrittenAsJSON(t *testing.T) {
	t.Parallel()
	written, err := json.Marshal(configure(t, loadtest.Start(t, loadtest.Options{}).Address, "-n 4 -c 2"+mixed(t)))
	if err != nil {
		t.Fatal(err)
	}
	if res := run(t, "", "--config "+loadtest.File(t, "load.json", string(written))); counts(res.Scenarios) != "read=3/0/0 write=1/0/0" {
		t.Errorf("%s from %s", counts(res.Scenarios), written)
	}
}

func TestLiveMetrics(t *testing.T) {
	t.Parallel()
	var calls atomic.Int64
	reached, scraped := make(chan struct{}), make(chan struct{})
	server := loadtest.Start(t, loadtest.Options{Before: func(context.Context) error {
		if calls.Add(1) == 7 {
			close(reached)
			<-scraped
		}
		return nil
	}})
	var stderr strings.Builder
	test, err := load.Prepare(t.Context(), configure(t, server.Address, "-n 4 -c 1 --metrics :0"+configFlag(t, `
scenarios: [{name: s, steps: [{call: Echo/Unary}, {call: Echo/ServerStream, expect: reply.count > 0u}]}]`)), load.Env{Stderr: &stderr})
	if err != nil {
		t.Fatal(err)
	}
	defer test.Close()
	loadtest.WantText(t, stderr.String(), "metrics at http://127.0.0.1:")
	var page []byte
	go func() {
		defer close(scraped)
		<-reached
		response, err := http.Get(strings.Fields(stderr.String())[2])
		if err == nil {
			defer response.Body.Close()
			page, err = io.ReadAll(response.Body)
		}
		if err != nil {
			t.Error(err)
		}
	}()
	if _, err := test.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	<-scraped
	const stream = `{call="godwit.echo.v1.Echo/ServerStream",scenario="s",step="ServerStream"`
	loadtest.WantText(t, string(page), `godwit_load_calls_total{call="godwit.echo.v1.Echo/Unary",scenario="s",status="OK",step="Unary"} 3`,
		`godwit_load_runs_total{scenario="s"} 3`, "godwit_load_call_unmet_total"+stream+"} 3",
		"godwit_load_first_message_seconds_bucket"+stream+`,le="60"} 3`, "godwit_load_workers 1")
}
