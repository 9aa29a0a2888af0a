package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/compare/suite"
)

// scenario has Godwit and a peer, with these microseconds per call.
func scenario(name string, ours, theirs int) *result.Scenario {
	s := &result.Scenario{Name: name, Metric: result.ServerCPU.Name}
	for i, cost := range []int{theirs, ours} {
		entry := &result.Entry{Contestant: []string{"peer", "Godwit"}[i]}
		for jitter := range time.Duration(5) {
			entry.Rounds = append(entry.Rounds, result.Round{Calls: 1, ServerCPU: time.Duration(cost)*time.Microsecond + jitter - 2})
		}
		s.Entries = append(s.Entries, entry)
	}
	return s
}

func sampleRun() *result.Run {
	broken := scenario("broken", 1, 100)
	broken.Entry("Godwit").Rounds[0].Errors = 1
	return &result.Run{Tolerance: 0.05, Scenarios: []*result.Scenario{
		scenario("row ahead", 10, 30), scenario("row level", 102, 100), scenario("row behind", 20, 10), broken,
	}}
}

func TestTargetsAreJudgedByTheirWorstRow(t *testing.T) {
	for want, goal := range map[string]target{
		"3.00x: met":                {Scenario: "row ahead", Against: "peer", AtLeast: 3},
		"3.00x: MISSED":             {Scenario: "row ahead", Against: "peer", AtLeast: 3.1},
		"0.98x: met: no difference": {Scenario: "row level", Against: "peer", AtLeast: 1, NoWorse: true},
		"0.98x: MISSED":             {Scenario: "row level", Against: "peer", AtLeast: 1},
		"0.50x, the worst of 3 (row behind): MISSED": {Scenario: "row*", Against: "peer", AtLeast: 1, NoWorse: true},
		"2.00x: MISSED":            {Scenario: "row behind", RelativeTo: "row ahead", AtMost: 1.3},
		"10.0 µs: met":             {Scenario: "row ahead", Metric: "server-cpu", AtMost: 10e3},
		"failed in broken: MISSED": {Scenario: "broken", Against: "peer", AtLeast: 1},
		"-: not measured":          {Scenario: "row ahead", Against: "absent", AtLeast: 1},
	} {
		goal.Of = "Godwit"
		if measured, verdict := goal.judge(sampleRun()); measured+": "+verdict != want {
			t.Errorf("%+v: got %s: %s, want %s", goal, measured, verdict, want)
		}
	}
}

func TestFillRewritesOnlyBlocksWithResults(t *testing.T) {
	const document = "before\n<!-- bench: losses here row* -->\nold\n<!-- /bench -->\n<!-- bench: summary absent -->\nkept\n<!-- /bench -->\nafter\n"
	runs := map[string]*result.Run{"here": sampleRun()}
	got, stale, err := fill(document, runs, nil)
	want := strings.Replace(document, "old\n", "\nWhere Godwit loses:\n\n- row behind: Godwit is 2.00x worse than peer on server CPU/call.\n\n", 1)
	if got != want || len(stale) != 1 || err != nil {
		t.Errorf("got %q, %q, %v\nwant %q", got, stale, err, want)
	}
	for _, bad := range []string{strings.Replace(document, blockEnd, "", 1), strings.Replace(document, "losses", "lossse", 1)} {
		if _, _, err := fill(bad, runs, nil); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

// A renamed scenario would otherwise leave old figures in the document, or a target unjudged.
func TestTargetsAndDocumentNameWhatTheSuitesHave(t *testing.T) {
	files, _ := filepath.Glob("../suites/*.yaml")
	runs := map[string]*result.Run{}
	for _, file := range append(files, "../broker/suite.yaml") {
		s, err := suite.Read(file)
		if err != nil {
			t.Fatal(err)
		}
		run := new(result.Run)
		for _, scenario := range s.Scenarios {
			record := &result.Scenario{Name: scenario.Name, Metric: scenario.Metric}
			for _, entry := range scenario.Entries {
				round := result.Round{Calls: 1, Duration: 1, ServerCPU: 1, ClientCPU: 1, P50: 1, P99: 1, P999: 1,
					PeakMemory: 1, MemoryPerConnection: 1, Allocations: 1, AllocatedBytes: 1}
				record.Entries = append(record.Entries, &result.Entry{Contestant: entry.Contestant.Name, Rounds: slices.Repeat([]result.Round{round}, 4)})
			}
			run.Scenarios = append(run.Scenarios, record)
		}
		if s.Name == "suite" {
			s.Name = filepath.Base(s.Dir) // as its Makefile names the results
		}
		runs[s.Name] = run
	}
	targets, err := readTargets("../targets.yaml")
	if err != nil {
		t.Fatal(err)
	}
	var document []byte
	for _, name := range []string{"performance.md", "results.md"} {
		text, err := os.ReadFile("../../docs/" + name)
		if err != nil {
			t.Fatal(err)
		}
		document = append(document, text...)
	}
	if _, stale, err := fill(string(document), runs, targets); err != nil || stale != nil {
		t.Errorf("blocks that match no scenario: %q, %v", stale, err)
	}
	for name, goals := range targets {
		if runs[name] == nil || !strings.Contains(string(document), "<!-- bench: targets "+name+" -->") {
			t.Fatalf("%s has targets, but no suite or no place in the document", name)
		}
		for _, goal := range goals {
			if _, verdict := goal.judge(runs[name]); verdict == "not measured" {
				t.Errorf("%s: nothing measures %+v", name, goal)
			}
		}
	}
}
