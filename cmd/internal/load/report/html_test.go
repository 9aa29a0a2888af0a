package report

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/internal/test/browsertest"
)

// inspector frames the report, which allows no script of its own, and writes
// down what the browser made of it.
const inspector = `<!DOCTYPE html><meta charset="utf-8"><pre id="seen"></pre><script>
function inspect(frame) {
  const page = frame.contentDocument, all = query => [...page.querySelectorAll(query)];
  document.getElementById("seen").textContent = JSON.stringify({
    heading: page.querySelector("h1").textContent,
    failure: page.querySelector("#errors .text").textContent,
    foreign: all("script, img, link, [src]").length,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    charts: all("section:has(svg)").filter(chart => {
      const plot = chart.querySelector("svg").getBoundingClientRect(), line = chart.querySelector("g.series").getBoundingClientRect();
      return line.width > plot.width / 2 && line.top >= plot.top && line.bottom <= plot.bottom && line.right <= plot.right;
    }).map(chart => chart.id),
    downloads: all("a").map(link => link.href),
  });
}
</script><iframe width="700" onload="inspect(this)" srcdoc="REPORT"></iframe>`

func TestHTMLInChromium(t *testing.T) {
	page := strings.Replace(inspector, "REPORT", html.EscapeString(render(t, "html", fixture())), 1)
	dom := browsertest.DOM(t, browsertest.FileURL(t, loadtest.File(t, "inspector.html", page)))
	var seen struct {
		Heading, Failure  string
		Foreign, Overflow int
		Charts, Downloads []string
	}
	notes := regexp.MustCompile(`<pre id="seen">(.*?)</pre>`).FindStringSubmatch(dom)
	if notes == nil || json.Unmarshal([]byte(html.UnescapeString(notes[1])), &seen) != nil {
		t.Fatalf("the page was not inspected:\n%.2000s", dom)
	}
	if seen.Heading != awkward || seen.Failure != awkward || seen.Foreign > 0 {
		t.Errorf("text did not stay text: heading %q, error %q, %d foreign elements", seen.Heading, seen.Failure, seen.Foreign)
	}
	if !slices.Equal(seen.Charts, []string{"throughput", "failures", "percentiles", "histogram", "distribution"}) || seen.Overflow > 0 {
		t.Errorf("charts drawn within their frames: %q; the page overflows by %d px", seen.Charts, seen.Overflow)
	}
	var downloads []string
	for _, link := range seen.Downloads {
		_, encoded, _ := strings.Cut(link, ";base64,")
		content, err := base64.StdEncoding.DecodeString(encoded)
		if err != nil {
			t.Fatalf("%.80s: %v", link, err)
		}
		downloads = append(downloads, string(content))
	}
	if !slices.Equal(downloads, []string{render(t, "json", fixture()), render(t, "csv", fixture())}) {
		t.Errorf("downloads: %q", downloads)
	}
}

func TestTimeChartsJoinALastSliverAndDrawShortRuns(t *testing.T) {
	const ms = time.Millisecond
	var timeline result.Timeline
	for at, took := range map[time.Duration]time.Duration{0: ms, 100 * ms: ms, 200 * ms: 9 * ms} {
		latency := result.NewRecorder(result.TimelineDigits)
		latency.Record(took)
		timeline.Add(at, result.Point{Count: 1, Latency: latency.Latency()})
	}
	for total, want := range map[time.Duration][]string{
		300 * ms: {"100 ms: 1 ms", "200 ms: 1 ms", "300 ms: 9 ms"},
		201 * ms: {"100 ms: 1 ms", "201 ms: 9 ms"},
		20 * ms:  {"0: 9 ms", "20 ms: 9 ms"},
	} {
		got := tips(newTimeCharts(&result.Result{Total: total}, timeline).percentiles().SVG(), "max at ")
		if !slices.Equal(got, want) {
			t.Errorf("a run of %v: got %q, want %q", total, got, want)
		}
	}
}

func TestHTMLOfARunWithNoCalls(t *testing.T) {
	page := render(t, "html", &result.Result{FormatVersion: result.Version})
	if loadtest.WantText(t, page, "Status codes"); strings.Contains(page, "NaN") {
		t.Errorf("NaN in:\n%s", page)
	}
}

// tips returns what follows prefix in each tip of a chart that starts with it.
func tips(svg, prefix string) []string {
	var all []string
	for _, match := range regexp.MustCompile(`<title>`+regexp.QuoteMeta(prefix)+`(.*?)</title>`).FindAllStringSubmatch(svg, -1) {
		all = append(all, match[1])
	}
	return all
}

func latencyOf(times ...time.Duration) *result.Latency {
	recorder := result.NewRecorder(result.RunDigits)
	for _, took := range times {
		recorder.Record(took)
	}
	return recorder.Latency()
}

func TestOneSlowCallDoesNotFlattenTheHistogram(t *testing.T) {
	const us = time.Microsecond
	svg := histogramChart(latencyOf(105*us, 106*us, 210*us, 1050*time.Millisecond), latencyOf(7*time.Second)).SVG()
	want := []string{"100 µs to 112 µs: 2", "200 µs to 224 µs: 1", "1 s to 1.12 s: 1"}
	if got := tips(svg, "calls from "); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := tips(svg, "calls cut off by the stop from "); !slices.Equal(got, []string{"6.31 s to 7.08 s: 1"}) {
		t.Errorf("cut off: %q", got)
	}
}

func TestChartsShowTargetsWorkersErrorsAndStalls(t *testing.T) {
	r := &result.Result{
		FormatVersion: result.Version, Total: 2 * time.Second, Count: 60_000, Scenarios: []result.Part{{Count: 20_000}},
		Stalls: []result.Stall{{At: time.Second, Length: 500 * time.Millisecond}},
		Timeline: result.Timeline{Interval: time.Second, Points: []result.Point{
			{Count: 30_000, TargetRate: 10_000, Workers: 5, Latency: latencyOf(time.Millisecond)},
			{Count: 30_000, Errors: 3, TargetRate: 12_000, Workers: 40, Latency: latencyOf(time.Millisecond)},
		}},
	}
	over := newTimeCharts(r, r.Timeline)
	failures := over.failures()
	if top := failures.Y.Ticks[len(failures.Y.Ticks)-1]; top > 10 {
		t.Errorf("three errors a second are on an axis that goes up to %g", top)
	}
	loadtest.WantText(t, failures.SVG(), "errors at 2 s: 3/s")
	loadtest.WantText(t, over.throughput().SVG(), "target rate, at 3 calls in a scenario at 2 s: 36k/s", "no reply for 500 ms",
		"workers at 1 s: 5", "workers at 2 s: 40")
}

func TestHTMLListsStepsUnderTheirScenarios(t *testing.T) {
	r := fixture()
	r.Scenarios = []result.Part{{Name: "browse", Count: 7}, {Name: "buy"}}
	r.Steps = []result.Part{
		{Name: "browse/List", Count: 7, Latency: latencyOf(time.Millisecond), CutOffLatency: latencyOf(9 * time.Second)},
		{Name: "browse/Watch", Messages: &result.Messages{First: latencyOf(3 * time.Millisecond)}},
		{Name: "buy/" + awkward},
	}
	r.Expectations = []result.Expectation{{Step: "browse/List", Expression: "size(reply.items) > 0", Checked: 7, Unmet: 2,
		Examples: []result.Example{{Reason: "false", Status: "OK", Reply: awkward}}}}
	page := render(t, "html", r)
	inOrder := regexp.MustCompile(`(?s)>browse<.*>List<.*>9 s<.*>Watch<.*>buy<.*2 of 7 failed.*to the first message.*>3 ms<`)
	if !inOrder.MatchString(page) || strings.Contains(page, awkward) {
		t.Errorf("the page:\n%s", page[strings.Index(page, `id="steps"`):])
	}
}
