package suite

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const valid = `rounds: 4
load: {insecure: true, call: pkg.Service/Method}
contestants:
  - name: a
    start: ./a --listen ${address}
  - name: b
    start: [./b, "--port=${port}", two words]
    protocol: connect
scenarios:
  - name: echo
    duration: 250ms
    load:
      concurrency: 10
      data: {text: "${text}"}
    sweep:
      size: [32, 8KiB]
      connections: [1, 4]
`

func mustParse(t *testing.T, text string) *Suite {
	t.Helper()
	s, err := Parse("suite.yaml", text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestSweepGivesEveryCombination(t *testing.T) {
	s := mustParse(t, strings.Replace(valid, "connections: [1, 4]", "connections: [1, 4]\n      calls-per-connection: 3", 1))
	var names []string
	for _, scenario := range s.Scenarios {
		names = append(names, scenario.Name)
	}
	want := []string{"echo size=32 connections=1", "echo size=32 connections=4", "echo size=8KiB connections=1", "echo size=8KiB connections=4"}
	if !slices.Equal(names, want) {
		t.Fatalf("scenarios = %q, want %q", names, want)
	}
	last := s.Scenarios[3]
	c := last.Config(last.Entries[1])
	if c.Connections != 4 || c.Concurrency != 12 || c.Protocol != "connect" || !c.Insecure {
		t.Errorf("merged config = %+v", c)
	}
	if size := len(strings.Join(strings.Fields(c.Data.Text), "")) - len(`{"text":""}`); size != 8192 {
		t.Errorf("payload has %d bytes, want 8192", size)
	}
	if last.Timing.Rounds != 4 || last.Timing.Duration != 250*time.Millisecond {
		t.Errorf("timing = %+v", last.Timing)
	}
}

func TestValuesStayInsideTheirArgument(t *testing.T) {
	got := mustParse(t, valid).Scenarios[0].Entries[1].Start.Expand(map[string]string{"port": "1; rm ${port}"})
	if want := []string{"./b", "--port=1; rm ${port}", "two words"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBadSuiteIsRefusedWithItsLine(t *testing.T) {
	for _, c := range []struct{ old, replacement, want string }{
		{"rounds: 4", "round: 4", `suite.yaml:1: unknown key "round"; did you mean "rounds"?`},
		{"rounds: 4", "rounds: 0", "suite.yaml:1: rounds: expected a whole number from 1"},
		{"rounds: 4", "rounds: 4\nrounds: 5", "suite.yaml:2: rounds: already set on line 1"},
		{"rounds: 4", "dir: no/such/place", "suite.yaml:1: dir: "},
		{"rounds: 4", "metric: speed", `suite.yaml:1: metric: "speed" is not one of`},
		{"rounds: 4", "generator: h2load", `suite.yaml:10: scenario "echo size=32 connections=1" with a: the h2load generator needs proto`},
		{"rounds: 4", "generator: client", `suite.yaml:10: scenario "echo" needs a client command, and a has none`},
		{"name: b", "name: a", `suite.yaml:6: there is already a contestant named "a"`},
		{"${address}", "${adress}", `suite.yaml:5: start: unknown placeholder ${adress}; did you mean "address"?`},
		{"${address}", "${address} && x", `suite.yaml:5: start: "&&" needs a shell`},
		{"${address}", "'${address}", "suite.yaml:5: start: expected a command with its quotes closed"},
		{"${address}", ":80", `suite.yaml:4: contestant "a" needs an address`},
		{"protocol: connect", "protocol: soap", "suite.yaml:8: protocol: "},
		{"protocol: connect", "pprof: localhost", "suite.yaml:8: pprof: expected a URL"},
		{"duration: 250ms", "duration: 250", "suite.yaml:11: duration: expected a duration"},
		{"duration: 250ms", "contestants: [a, bb]", `suite.yaml:11: no contestant is named "bb"; did you mean "b"?`},
		{"duration: 250ms", "rate: 5000", "suite.yaml:11: rate: expected a share"},
		{"concurrency: 10", "concurency: 10", `suite.yaml:13: unknown key "concurency"; did you mean "concurrency"?`},
		{"concurrency: 10", "host: example.com:1", "suite.yaml:13: host: godwit compare sets this itself"},
		{"concurrency: 10", "concurrency: 2", "connections (4) cannot exceed concurrency (2)"},
		{"concurrency: 10", "rps: 9\n      data-file: absent.json", "absent.json"},
		{"250ms\n    load:\n      concurrency: 10", "1s\n    generator: h2load\n    load:\n      rps: 10", "suite.yaml:14: rps: the h2load generator of scenario \"echo\" cannot honour this"},
		{`"${text}"`, "fixed", "its sweep has a size, so its data needs ${text}"},
		{"8KiB", "8 parsecs", "suite.yaml:16: expected a size"},
		{"[1, 4]", "[1, 1]", "there is already a scenario named"},
		{"[1, 4]", "[1" + strings.Repeat(", 1", 3000) + "]", "more than 10000 pairs"},
		{"[1, 4]", "[1, 4", "invalid YAML"},
		{valid, "", "suite.yaml:1: expected keys and values"},
	} {
		_, err := Parse("suite.yaml", strings.Replace(valid, c.old, c.replacement, 1))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %.40q: got %v, want %s", c.replacement, err, c.want)
		}
	}
}

func TestDigestFollowsSettingsAndNotLayout(t *testing.T) {
	digest := func(text string) string { return mustParse(t, text).Scenarios[0].Digest() }
	if digest(valid) != digest("# a comment\n\n"+strings.Replace(valid, "rounds: 4", "rounds: 9", 1)) {
		t.Error("a comment or more rounds changed the digest")
	}
	if digest(valid) == digest(strings.Replace(valid, "concurrency: 10", "concurrency: 11", 1)) {
		t.Error("another concurrency kept the digest")
	}
	file := filepath.Join(t.TempDir(), "metadata.json")
	withFile := func(content string) string {
		if err := os.WriteFile(file, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		return digest(strings.Replace(valid, "concurrency: 10", "metadata-file: "+file, 1))
	}
	if before, after := withFile(`{"k":"1"}`), withFile(`{"k":"2"}`); before == after {
		t.Error("an edited file kept the digest")
	}
}

func TestSelection(t *testing.T) {
	s := mustParse(t, valid)
	picked := Selection{Scenarios: []string{"*size=32 *"}, Contestants: []string{"b"}}
	if n, m := len(picked.Entries(s.Scenarios[0])), len(picked.Entries(s.Scenarios[2])); n != 1 || m != 0 {
		t.Errorf("picked %d and %d entries, want 1 and 0", n, m)
	}
	if err := (Selection{Scenarios: []string{"echo"}}).Check(s); err != nil {
		t.Errorf("a sweep's own name: %v", err)
	}
	if err := (Selection{Contestants: []string{"a", "c"}}).Check(s); err == nil {
		t.Error("a pattern that picks nothing was accepted")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(valid)
	f.Add("contestants: [{name: a, client: [x]}]\nscenarios: [{name: s, generator: client, rate: 5%, contestants: [a]}]")
	f.Fuzz(func(t *testing.T, text string) {
		s, err := Parse("suite.yaml", text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "suite.yaml:") {
				t.Errorf("the error has no place: %v", err)
			}
		} else if len(s.Scenarios) == 0 || len(s.Scenarios[0].Entries) == 0 {
			t.Error("accepted a suite with nothing to run")
		}
	})
}
