//go:build unix

package main

import (
	"encoding/json"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/godwit/godwit/cmd/internal/compare"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

func TestBuiltInComparisonNeedsNothingInstalled(t *testing.T) {
	t.Parallel()
	p := newProcess(t, "compare", "-s", "multiplexed", "--rounds=1", "--warmup=0", "--duration=50ms", "--profile=0")
	p.Dir, p.Env = t.TempDir(), append(p.Env, "PATH=")
	stdout, _ := p.exits(0)
	page := filepath.Join("compare-builtin", compare.HTMLFile)
	loadtest.WantText(t, stdout, "reference", "too few rounds", "Report: "+page)
	loadtest.WantText(t, readText(t, filepath.Join(p.Dir, page)), "grpc-go", "Godwit", "ServeHTTP")
}

func TestSuiteInTheManualIsValid(t *testing.T) {
	t.Parallel()
	example := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindStringSubmatch(readText(t, "../../docs/compare.md"))
	stdout, _ := newProcess(t, "compare", "--list", loadtest.File(t, "suite.yaml", example[1])).exits(0)
	loadtest.WantText(t, stdout, "echo size=8KiB: default; less GC\n")
}

func TestRegressionSetsTheExitCode(t *testing.T) {
	t.Parallel()
	suite := loadtest.File(t, "suite.yaml", `
contestants: [{name: a, client: [sh, -c, 'echo "{\"count\": $COUNT, \"total\": 1000000000}"']}]
scenarios: [{name: s, generator: client, metric: rate, rounds: 4}]`)
	output := t.TempDir()
	results := filepath.Join(output, compare.ResultsFile)
	run := func(count string, code int, flags ...string) string {
		p := newProcess(t, append([]string{"compare", suite, "-o", output}, flags...)...)
		p.Env = append(p.Env, "COUNT="+count)
		stdout, _ := p.exits(code)
		return stdout
	}
	run("1000", 0)
	if same := run("1000", 0, "--baseline", results); !strings.Contains(same, "No regression") || strings.Contains(same, "note:") {
		t.Errorf("against an equal run:\n%s", same)
	}
	loadtest.WantText(t, run("500", 2, "--baseline", results), "Regression: s: a: calls/s is 2.00x worse")
	loadtest.WantText(t, run("500", 0, "--baseline", results, "--duration", "7s"), "note: s had other settings")
}

func TestAWorseContestantCanFailTheRun(t *testing.T) {
	t.Parallel()
	suite := loadtest.File(t, "suite.yaml", `
x-client: &client [sh, -c, 'echo "{\"count\": $COUNT, \"total\": 1000000000}"']
contestants:
  - {name: main, client: *client, env: {COUNT: 1000}}
  - {name: same, client: *client, env: {COUNT: 1000}}
  - {name: branch, client: *client, env: {COUNT: 500}}
scenarios: [{name: s, generator: client, metric: rate, rounds: 4}]`)
	run := func(code int, flags ...string) string {
		stdout, stderr := newProcess(t, append([]string{"compare", suite, "-o", t.TempDir()}, flags...)...).exits(code)
		return stdout + stderr
	}
	loadtest.WantText(t, run(0), "Against main on calls/s, same is no different; branch is 2.00x worse.")
	loadtest.WantText(t, run(2, "--fail-if-worse"), "Worse: s: branch: calls/s is 2.00x worse than that of main")
	loadtest.WantText(t, run(0, "--fail-if-worse", "-c", "main", "-c", "same"), "No contestant is worse")
	loadtest.WantText(t, run(1, "--fail-if-worse", "--rounds", "3"), "a verdict needs 4 rounds")
	loadtest.WantText(t, run(1, "--fail-if-worse", "-c", "main"), "no scenario has two contestants")
}

func TestSignalledComparisonLeavesNoProcess(t *testing.T) {
	t.Parallel()
	for _, sig := range []syscall.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if sig == syscall.SIGHUP && signal.Ignored(sig) {
			continue // under nohup, which compare respects
		}
		// The server's child holds this pipe open for as long as it lives.
		dir := t.TempDir()
		pipe := filepath.Join(dir, "alive")
		if err := syscall.Mkfifo(pipe, 0o600); err != nil {
			t.Fatal(err)
		}
		start, err := json.Marshal([]string{"sh", "-c", `sleep 600 >"$0" & wait`, pipe, "${address}"})
		if err != nil {
			t.Fatal(err)
		}
		p := newProcess(t, "compare", "-o", dir, loadtest.File(t, "suite.yaml", `
contestants: [{name: a, start: `+string(start)+`}]
scenarios: [{name: s, ready-timeout: 10m, load: {call: a.B/C}}]`)).start()
		alive, err := os.Open(pipe)
		if err != nil {
			t.Fatal(err)
		}
		defer alive.Close()
		if err := p.Process.Signal(sig); err != nil {
			t.Fatal(err)
		}
		_, stderr := p.exits(1)
		loadtest.WantText(t, stderr, "--resume")
		if _, err := io.ReadAll(alive); err != nil {
			t.Error(err)
		}
		if _, err := result.Load(filepath.Join(dir, compare.ResultsFile)); err != nil {
			t.Error(err)
		}
	}
}
