package report

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"github.com/google/pprof/profile"

	"github.com/godwit/godwit/cmd/internal/compare/profiles"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/internal/test/browsertest"
)

// hostile would run, or break a table, in any form that did not escape it.
const hostile = "\"><img src=x onerror=\"document.body.dataset.ran=1\">|\x1b[2J"

func fixture(t *testing.T) (*result.Run, fstest.MapFS) {
	t.Helper()
	function := &profile.Function{ID: 1, Name: "main.audit" + hostile}
	location := &profile.Location{ID: 1, Line: []profile.Line{{Function: function}}}
	p := &profile.Profile{SampleType: []*profile.ValueType{{Type: "samples"}}, Function: []*profile.Function{function},
		Location: []*profile.Location{location}, Sample: []*profile.Sample{{Value: []int64{100}, Location: []*profile.Location{location}}}}
	var file bytes.Buffer
	if err := p.Write(&file); err != nil {
		t.Fatal(err)
	}
	entry := func(name string, cost time.Duration) *result.Entry {
		e := &result.Entry{Contestant: name, Profile: &result.Profile{CPUFile: "cpu.pprof", AllocationFile: "absent.pprof"}}
		e.Profile.Costs, e.Profile.Samples = profiles.Attribute(p)
		for i := range 5 {
			e.Rounds = append(e.Rounds, result.Round{Calls: 1000, Duration: time.Second, ServerCPU: 1000*cost + time.Duration(i)*time.Microsecond})
		}
		return e
	}
	run := &result.Run{Suite: hostile, Tolerance: 0.05, Notes: []string{hostile}, Contestants: []*result.Contestant{{Name: hostile, BinarySize: 1 << 20}}}
	for i, sweep := range [][]result.Parameter{nil, {{Name: "size", Value: 32}}, {{Name: "size", Value: 1024}}} {
		name := hostile
		if sweep != nil {
			name = "sweep " + sweep[0].String()
		}
		cost := time.Duration(10+i) * time.Microsecond
		run.Scenarios = append(run.Scenarios, &result.Scenario{Name: name, Sweep: sweep, Metric: result.ServerCPU.Name, Entries: []*result.Entry{
			entry("first", cost), entry("twin", cost), entry(hostile, 3*cost),
			{Contestant: "dead", Failure: &result.Failure{Reason: "the server died", Output: "panic: " + hostile}},
		}})
	}
	return run, fstest.MapFS{"cpu.pprof": {Data: file.Bytes()}}
}

func TestEveryFormTellsTheStory(t *testing.T) {
	run, dir := fixture(t)
	page, err := HTML(run, dir)
	if err != nil {
		t.Fatal(err)
	}
	for form, text := range map[string]string{"text": Terminal{}.Scenario(run, run.Scenarios[0]), "Markdown": string(Markdown(run)), "HTML": string(page)} {
		for _, want := range []string{"10.0 µs", "no difference", "3.00x worse", "failed", "the server died", "panic: ", "20.0 µs: main.audit"} {
			if !strings.Contains(text, want) {
				t.Errorf("%s lacks %q", form, want)
			}
		}
	}
}

func TestSummaryHasARowForEachScenario(t *testing.T) {
	run, _ := fixture(t)
	got := MarkdownSummary(run, run.Scenarios[2:])
	if want := "| sweep size=1KiB | server CPU/call | 12.0 µs ±0% | 12.0 µs ±0% (no difference) | 36.0 µs ±0% (3.00x worse) | failed |\n"; !strings.HasSuffix(got, want) {
		t.Errorf("got %s\nwant %s", got, want)
	}
}

func TestOutsideTextStaysText(t *testing.T) {
	run, _ := fixture(t)
	if strings.Contains(Terminal{}.Scenario(run, run.Scenarios[0])+Terminal{}.Closing(run), "\x1b") {
		t.Error("an escape sequence reached the terminal")
	}
	for line := range strings.Lines(string(Markdown(run))) {
		if !strings.HasPrefix(line, "    ") && (strings.Contains(line, "<img") || strings.Contains(line, "&gt;|")) {
			t.Errorf("unescaped Markdown: %s", line)
		}
	}
	var chart struct {
		Label string `xml:"aria-label,attr"`
	}
	if err := xml.Unmarshal([]byte(Overview(run)), &chart); err != nil || !strings.Contains(chart.Label, "against first") {
		t.Errorf("the overview is not a sound SVG file: %q, %v", chart.Label, err)
	}
}

// inspect runs in the page. It saves a flame graph as a user would, and reads the file back.
const inspect = `<script>
addEventListener("click", event => event.preventDefault());
const link = document.querySelector("details figure a");
link.click();
fetch(link.href).then(response => response.text()).then(text => {
  const saved = new DOMParser().parseFromString(text, "image/svg+xml");
  const drawn = [...document.querySelectorAll("body > figure svg")].filter(svg => svg.getBBox().height > 50);
  document.title = ["drawn", drawn.length, "saved", saved.documentElement.nodeName, text.includes("main.audit"),
    "images", document.images.length, "loaded", performance.getEntriesByType("resource").filter(r => !r.name.startsWith("blob:")).length].join(" ");
});
</script>`

func TestReportInChromium(t *testing.T) {
	page, err := HTML(fixture(t))
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "report.html")
	if err := os.WriteFile(path, append(page, inspect...), 0o600); err != nil {
		t.Fatal(err)
	}
	dom := browsertest.DOM(t, browsertest.FileURL(t, path))
	// The overview, the sweep, and two charts for each of three scenarios.
	if want := fmt.Sprintf("<title>drawn %d saved svg true images 0 loaded 0</title>", 2+2*3); !strings.Contains(dom, want) {
		t.Errorf("the page lacks %s:\n%.400s", want, dom)
	}
	if strings.Contains(dom, "data-ran") {
		t.Error("a name ran as a script")
	}
}

func TestReportsOpenWithTheVerdict(t *testing.T) {
	run, dir := fixture(t)
	for _, scenario := range run.Scenarios {
		scenario.Entries[2].Contestant = "slow"
	}
	slow := run.Scenarios[0].Entries[2]
	for i := range slow.Rounds {
		slow.Rounds[i].ServerCPU /= 6
	}
	const want = "Against first on server CPU/call, dead failed in all 3 scenarios; twin is no different in all 3 scenarios; " +
		"slow is 3.00x worse in 2 of 3 scenarios and is 2.00x better in 1."
	if got := (Terminal{}).Closing(run); !strings.Contains(got, want) {
		t.Errorf("got %s\nwant %s", got, want)
	}
	if got := strings.Split(string(Markdown(run)), "\n")[2]; strings.ReplaceAll(got, "**", "") != want {
		t.Errorf("the Markdown opens with %s", got)
	}
	page, err := HTML(run, dir)
	if err != nil {
		t.Fatal(err)
	}
	colored := Terminal{Color: true}.Scenario(run, run.Scenarios[0])
	for text, marks := range map[string][]string{
		string(page): {`</h1>` + "\n" + `<p class="verdict">Against first`, `<td class="better">2.00x better`, `<td class="worse">3.00x worse`},
		colored:      {"\x1b[32m2.00x better", "\x1b[31mfailed"},
	} {
		for _, mark := range marks {
			if !strings.Contains(text, mark) {
				t.Errorf("no %q in:\n%.3000s", mark, text)
			}
		}
	}
	if below := regexp.MustCompile(`\b0\.\d+x`).Find(page); below != nil {
		t.Errorf("a ratio is stated the other way: %s", below)
	}
}
