package compare

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/google/pprof/profile"

	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/compare/suite"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

const head = `warmup: 20ms
duration: 100ms
profile: 0s
load:
  insecure: true
  proto: ../../../internal/demo/echopb/echo.proto
  call: godwit.echo.v1.Echo/Unary
  data: {text: hello}
  concurrency: 2
`

// contestants names one server for each kind in serveAs.
func contestants(kinds ...string) string {
	text := "contestants:\n"
	for _, kind := range kinds {
		text += fmt.Sprintf("  - {name: %s, start: '${godwit} serve %[1]s ${address}'}\n", kind)
	}
	return text
}

type trial struct {
	t      *testing.T
	suite  *suite.Suite
	tables strings.Builder
	Options
}

func newTrial(t *testing.T, text string) *trial {
	t.Helper()
	s, err := suite.Parse("suite.yaml", head+text)
	if err != nil {
		t.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	tr := &trial{t: t, suite: s}
	tr.Options = Options{Output: t.TempDir(), Executable: self, Generator: []string{self, "generate"},
		Tables: &tr.tables, Progress: func(string) {}}
	return tr
}

func (tr *trial) run() *result.Run {
	tr.t.Helper()
	run, err := Run(tr.t.Context(), tr.suite, tr.Options)
	if err != nil {
		tr.t.Fatalf("%v\n%s", err, &tr.tables)
	}
	return run
}

// expect looks for lines of the terminal output that hold all of a pair.
func (tr *trial) expect(pairs ...[2]string) {
	tr.t.Helper()
	for _, pair := range pairs {
		if !slices.ContainsFunc(strings.Split(tr.tables.String(), "\n"), func(line string) bool {
			return strings.Contains(line, pair[0]) && strings.Contains(line, pair[1])
		}) {
			tr.t.Errorf("no line has %q in:\n%s", pair, &tr.tables)
		}
	}
}

func TestTwinsAreEqualAndExtraWorkIsNamed(t *testing.T) {
	tr := newTrial(t, `contestants:
  - {name: plain, start: '${godwit} serve plain ${address} ${pprof}'}
  - {name: twin, start: '${godwit} serve plain ${address}'}
  - {name: slow, start: '${godwit} serve slow ${address} ${pprof}'}
scenarios: [{name: echo, rounds: 4, profile: 1s}]`)
	tr.Tolerance = 1 // tests share their machine; the extra work is many times this
	run := tr.run()
	tr.expect([2]string{"twin", "no difference"}, [2]string{"slow", "x worse"}, [2]string{"+", "extraWork"})
	if err := Faults(tr.suite, tr.Selection, run); err != nil {
		t.Error(err)
	}
	slow := run.Scenarios[0].Entry("slow")
	if round := slow.Rounds[0]; !round.Marked || round.P50 == 0 || round.PeakMemory == 0 || round.ClientCPU == 0 {
		t.Errorf("a round lacks figures: %+v", round)
	}
	if slow.Profile.Round.Allocations == 0 {
		t.Error("no allocations were counted")
	}
	for _, file := range []string{slow.Profile.CPUFile, slow.Profile.AllocationFile} {
		data, err := os.ReadFile(filepath.Join(tr.Output, file))
		if _, parseErr := profile.ParseData(data); err != nil || parseErr != nil {
			t.Errorf("%s: %v, %v", file, err, parseErr)
		}
	}
	for _, file := range []string{HTMLFile, MarkdownFile, ChartFile} {
		if data, err := os.ReadFile(filepath.Join(tr.Output, file)); !strings.Contains(string(data), "twin") {
			t.Errorf("%s does not show the contestants: %v", file, err)
		}
	}
}

func TestFaultyContestantsDoNotStopTheOthers(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	tr := newTrial(t, contestants("dying", "plain", "different", "refusing", "deaf")+`  - {name: unbuilt, build: echo no compiler; exit 3, start: './x ${address}'}
  - {name: absent, start: './absent ${address}'}
  - {name: early, start: [sh, -c, 'echo bad flag ${port}; exit 2']}
  - {name: shadowed, start: ./x, address: '`+taken.Addr().String()+`'}
scenarios:
  - {name: echo, rounds: 1, contestants: [dying, plain, different, refusing, unbuilt, absent, early, shadowed]}
  - {name: impatient, ready-timeout: 500ms, contestants: [deaf]}`)
	run := tr.run()
	tr.expect([2]string{"plain", "reference"},
		[2]string{"dying", "the server died: exit status 1"}, [2]string{"last words", ""},
		[2]string{"different", "reply differs from that of plain"}, [2]string{"refusing", "no room"},
		[2]string{"unbuilt", "the build failed"}, [2]string{"no compiler", ""}, [2]string{"absent", "did not start"},
		[2]string{"early", "exited before it was ready"}, [2]string{"bad flag", ""},
		[2]string{"shadowed", "already listening"}, [2]string{"deaf", "was not listening"})
	if err := Faults(tr.suite, tr.Selection, run); err == nil || strings.Contains(err.Error(), "plain") {
		t.Errorf("Faults = %v", err)
	}
}

func TestABuildMayDeclineToRun(t *testing.T) {
	tr := newTrial(t, contestants("plain")+`  - {name: foreign, build: echo no toolchain; exit 77, start: './x ${address}'}
scenarios: [{name: echo, rounds: 1}]`)
	run := tr.run()
	tr.expect([2]string{"plain", "reference"}, [2]string{"foreign", "not run"}, [2]string{"no toolchain", ""})
	if err := Faults(tr.suite, tr.Selection, run); err != nil {
		t.Error(err)
	}
}

func TestRepliesThatHoldATimeAreNotCompared(t *testing.T) {
	tr := newTrial(t, contestants("stamping", "plain")+"scenarios: [{name: echo, rounds: 2}]")
	run := tr.run()
	tr.expect([2]string{"stamping", "values were not compared: text"}, [2]string{"plain", "too few rounds"})
	if err := Faults(tr.suite, tr.Selection, run); err != nil {
		t.Error(err)
	}
	scenario := run.Scenarios[0]
	slices.Reverse(scenario.Entries)
	stamping := scenario.Entry("stamping")
	if stamping.Reply = scenario.Entry("plain").Reply; scenario.Sound(stamping) {
		t.Error("a reply that changed after the first round passed beside a steady one")
	}
}

func TestLaterRepliesAreChecked(t *testing.T) {
	tr := newTrial(t, contestants("plain", "emptying", "garbling")+`scenarios:
  - {name: constant, rounds: 1, load: {total: 50, concurrency: 1}}
  - {name: expected, rounds: 1, load: {total: 50, expect: 'reply.text == "hello"'}, contestants: [garbling]}`)
	run := tr.run()
	tr.expect([2]string{"emptying", "are empty"}, [2]string{"garbling", "text has another value"},
		[2]string{"garbling", `expected reply.text == "hello"`})
	if err := Faults(tr.suite, tr.Selection, run); err == nil || !strings.HasSuffix(err.Error(), ": emptying, garbling") {
		t.Errorf("Faults = %v", err)
	}
}

func TestALoadMayHaveScenariosAndAFeed(t *testing.T) {
	feed := loadtest.File(t, "words.csv", "word\nhello\n")
	text := strings.Replace(head, "  call: godwit.echo.v1.Echo/Unary\n  data: {text: hello}\n", `  feed: `+feed+`
  scenarios:
    - name: twice
      steps:
        - {call: godwit.echo.v1.Echo/Unary, data: {text: "{{.Row.word}}"}}
        - {call: godwit.echo.v1.Echo/Get, data: {text: "{{.Row.word}}"}, expect: reply.text == row.word}
`, 1)
	tr := newTrial(t, contestants("plain")+"scenarios: [{name: unused}]")
	var err error
	if tr.suite, err = suite.Parse("suite.yaml", text+contestants("plain", "different")+"scenarios: [{name: s, rounds: 1, load: {total: 20}}]"); err != nil {
		t.Fatal(err)
	}
	before := tr.suite.Scenarios[0].Digest()
	tr.run()
	tr.expect([2]string{"plain", "reference"}, [2]string{"different", "expected reply.text == row.word"})
	if err := os.WriteFile(feed, []byte("word\nother\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if tr.suite.Scenarios[0].Digest() == before {
		t.Error("a run could be resumed with another feed")
	}
}

func TestStepsWithoutExpectationsAreChecked(t *testing.T) {
	text := strings.Replace(head, "  call: godwit.echo.v1.Echo/Unary\n  data: {text: hello}\n",
		"  scenarios: [{name: one, steps: [{call: godwit.echo.v1.Echo/Get, data: {text: hello}}]}]\n", 1)
	tr := newTrial(t, contestants("plain")+"scenarios: [{name: unused}]")
	var err error
	if tr.suite, err = suite.Parse("suite.yaml", text+contestants("plain", "garbling")+"scenarios: [{name: s, rounds: 1, load: {total: 20}}]"); err != nil {
		t.Fatal(err)
	}
	tr.run()
	tr.expect([2]string{"plain", "reference"}, [2]string{"garbling", "in step one/Get, its reply differs"})
}

func TestACPUQuotaIsNoted(t *testing.T) {
	tr := newTrial(t, contestants("plain")+"scenarios: [{name: echo, rounds: 1}]")
	tr.quota = func() float64 { return 0.5 }
	tr.run()
	tr.expect([2]string{"note:", "a CPU quota allows 0.5 of the"})
}

func TestABusyMachineIsNoted(t *testing.T) {
	tr := newTrial(t, contestants("plain")+"scenarios: [{name: echo, rounds: 1, duration: 500ms, load: {rps: 20}}]")
	// This process is neither the server nor the generator.
	var over atomic.Bool
	var spinners sync.WaitGroup
	defer spinners.Wait()
	defer over.Store(true)
	for range runtime.NumCPU() {
		spinners.Go(func() {
			for !over.Load() {
				extraWork()
			}
		})
	}
	tr.run()
	tr.expect([2]string{"plain", "the machine was busy: in 1 of 1 rounds"})
}

func TestH2loadCannotMistakeErrorsForCalls(t *testing.T) {
	if err := findH2load(); err != nil {
		if os.Getenv("CI") == "true" {
			t.Fatal(err)
		}
		t.Skip(err)
	}
	tr := newTrial(t, contestants("plain", "tiring", "refusing", "garbling")+`scenarios:
  - {name: h2load, generator: h2load, rounds: 1, duration: 700ms}
  - {name: load, rounds: 1, contestants: [plain]}`)
	run := tr.run()
	tr.expect([2]string{"plain", "reference"}, [2]string{"tiring", "bytes came back"}, [2]string{"refusing", "no room"},
		[2]string{"garbling", "text has another value"})
	if a, b := run.Scenarios[0].Entry("plain").Reply, run.Scenarios[1].Entry("plain").Reply; a == "" || a != b {
		t.Errorf("the generators disagree on the reply: %q and %q", a, b)
	}
}

func TestInterruptedRunResumes(t *testing.T) {
	tr := newTrial(t, contestants("plain", "twin")+"scenarios: [{name: echo, rounds: 2, rate: 50%}]")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var steps []string
	tr.Progress = func(step string) {
		if step != "" {
			steps = append(steps, step)
		}
		if step == "echo: round 2 of 2: plain" {
			interrupt()
		}
	}
	if _, err := Run(ctx, tr.suite, tr.Options); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the interruption", err)
	}
	saved, err := result.Load(filepath.Join(tr.Output, ResultsFile))
	if err != nil {
		t.Fatal(err)
	}
	tr.Resume = true
	resumed := tr.run().Scenarios[0]
	want := []string{"echo: finding the top rate: plain", "echo: round 1 of 2: plain", "echo: round 1 of 2: twin",
		"echo: round 2 of 2: twin", "echo: round 2 of 2: plain", "echo: round 2 of 2: plain"}
	if !slices.Equal(steps, want) {
		t.Errorf("steps = %q, want %q", steps, want)
	}
	before := saved.Scenarios[0]
	if rounds := resumed.Entry("plain").Rounds; len(rounds) != 2 || rounds[0] != before.Entry("plain").Rounds[0] || resumed.Rate != before.Rate {
		t.Errorf("resuming changed what was saved: %+v", resumed)
	}

	tr.suite.Scenarios[0].Timing.Duration *= 2
	if _, err := Run(t.Context(), tr.suite, tr.Options); err == nil || !strings.Contains(err.Error(), "other settings") {
		t.Errorf("resuming with another duration: %v", err)
	}
	tr.Resume = false
	ctx, interrupt = context.WithCancel(t.Context())
	defer interrupt()
	tr.Progress = func(string) { interrupt() }
	if _, err := Run(ctx, tr.suite, tr.Options); !errors.Is(err, context.Canceled) {
		t.Fatalf("got %v, want the interruption", err)
	}
	if kept, _ := filepath.Glob(filepath.Join(tr.Output, "results-*.json")); len(kept) != 1 {
		t.Errorf("a new run kept %q of the old one", kept)
	}
}

func TestClientCommands(t *testing.T) {
	tr := newTrial(t, `contestants:
  - name: unmarked
    client: [sh, -c, 'test -s "$0" && echo "{\"count\": 50, \"total\": 1000000000, \"latencyDistribution\": [{\"percentage\": 99, \"latency\": 7000}]}"', '${request}']
  - {name: marked, start: '${godwit} serve plain ${address}', client: '${godwit} generate ${config}'}
  - {name: declining, client: [sh, -c, 'echo too many descriptors >&2; exit 77']}
  - {name: babbling, client: [echo, hello]}
scenarios: [{name: own, generator: client, rounds: 1}]`)
	own := tr.run().Scenarios[0]
	tr.expect([2]string{"unmarked", "7.00 µs"}, [2]string{"declining", "not run"}, [2]string{"too many descriptors", ""},
		[2]string{"babbling", "not a JSON result"})
	if round := own.Entry("marked").Rounds[0]; !round.Marked || round.ClientCPU == 0 || round.ServerCPU == 0 {
		t.Errorf("marked client: %+v", round)
	}
	if !own.Sound(own.Entry("declining")) {
		t.Error("a scenario that was not run counts against its contestant")
	}
}

func TestBadDataStopsTheRunBeforeAnythingStarts(t *testing.T) {
	for settings, want := range map[string]string{
		"load: {data: {txet: hello}}":                               "suite.yaml:12: field txet",
		"generator: h2load, load: {data: [{text: a}, {text: b}]}":   "no lists or templates",
		"generator: h2load, load: {call: godwit.echo.v1.Echo/Bidi}": "unary calls only",
	} {
		tr := newTrial(t, contestants("plain")+"scenarios: [{name: echo, "+settings+"}]")
		tr.Progress = func(step string) { t.Errorf("began %q", step) }
		if _, err := Run(t.Context(), tr.suite, tr.Options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

func FuzzGeneratorOutput(f *testing.F) {
	f.Add([]byte("requests: 9 total, 9 started, 9 done, 8 succeeded, 1 failed\ntraffic: 1KB (1000) total, 40B (40) data\n"))
	f.Add([]byte("\x00\x00\x00\x00\x01a\x80\x00\x00\x00\x0dgrpc-status:0"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if round, err := readH2load(data, 5, 1); err == nil && (round.Errors < 0 || round.Errors > round.Calls) {
			t.Errorf("impossible round %+v", round)
		}
		if message, err := unwrap(http.Header{}, data); err == nil && len(message) > len(data)-envelopeSize {
			t.Errorf("%d bytes held a message of %d", len(data), len(message))
		}
	})
}

func TestARoundBeyondMemoryIsNotRun(t *testing.T) {
	tr := newTrial(t, `rounds: 1
generator: client
contestants:
  - {name: hungry, client: [sleep, "600"]}
scenarios: [{name: large}]
`)
	var free atomic.Int64
	free.Store(8 << 30)
	tr.freeMemory = func() int64 { return free.Swap(free.Load() / 2) }
	run := tr.run()
	tr.expect([2]string{"hungry", "not run"}, [2]string{"hungry", "8.0 GiB of free memory"})
	if err := Faults(tr.suite, tr.Selection, run); err != nil {
		t.Errorf("held against the contestant: %v", err)
	}
}
