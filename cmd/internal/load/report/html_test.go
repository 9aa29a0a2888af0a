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
	"github.com/godwit/godwit/internal/browsertest"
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
      const plot = chart.querySelector("svg").getBoundingClientRect(), line = chart.querySelector("g").getBoundingClientRect();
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
	if !slices.Equal(seen.Charts, []string{"distribution", "throughput", "percentiles"}) || seen.Overflow > 0 {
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
		300 * ms: {"max at 0.1 s: 1 ms", "max at 0.2 s: 1 ms", "max at 0.3 s: 9 ms"},
		201 * ms: {"max at 0.1 s: 1 ms", "max at 0.201 s: 9 ms"},
		20 * ms:  {"max at 0 s: 9 ms", "max at 0.02 s: 9 ms"},
	} {
		var got []string
		for _, d := range timelineCharts(timeline, total, false)[1].Lines[3].Dots {
			got = append(got, d.Tip)
		}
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
