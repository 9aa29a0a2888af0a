package result

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
)

func sample(tb testing.TB, name string) []byte {
	tb.Helper()
	raw, err := os.ReadFile("testdata/" + name)
	if err != nil {
		tb.Fatal(err)
	}
	return raw
}

// Files that users have saved must open for ever, so the sample never changes.
func TestVersion1OpensWithNothingLost(t *testing.T) {
	r, err := Read("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	if r.FormatVersion != 1 || r.Count != 20 || r.Skipped != 2 || r.DueLatency.Histogram.count() != 20 || r.DueLatency.Percentile(90) != r.DueLatency.P90 {
		t.Errorf("read %+v", r)
	}
	again, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		t.Fatal(err)
	}
	// Compressors may change, so histograms are compared once decoded.
	if second, err := Parse("again", again); err != nil || !reflect.DeepEqual(second, r) {
		t.Errorf("saved again, it reads as %+v, %v", second, err)
	}
	for line := range bytes.Lines(sample(t, "v1.json")) {
		if line = bytes.TrimRight(line, ",\n"); !bytes.Contains(line, []byte(`"hdr"`)) && !bytes.Contains(again, line) {
			t.Errorf("lost: %s", line)
		}
	}
}

func TestSavedScenariosOpenAndMerge(t *testing.T) {
	var runs []*Result
	for i := range 2 {
		r, err := Read("testdata/v1-scenarios.json")
		if err != nil {
			t.Fatal(err)
		}
		r.Start = r.Start.Add(time.Duration(i) * time.Millisecond)
		runs = append(runs, r)
	}
	m, err := Merge([]string{"a", "b"}, runs)
	if err != nil {
		t.Fatal(err)
	}
	track, cents := m.Steps[3], m.Expectations[2]
	if m.Runs() != 20 || m.Scenarios[0].DueLatency.Count != 16 || track.Name != "buy/Track" || track.Messages.First.Count != 2 ||
		cents.Checked != 4 || cents.Unmet != 2 || len(cents.Examples) != 2 || m.Timeline.Points[0].TargetRate != 200 || m.Timeline.Points[0].Workers != 4 {
		t.Errorf("scenarios %+v, step %+v, expectation %+v, point %+v", m.Scenarios, track, cents, m.Timeline.Points[0])
	}
	runs[1].Steps[0].Name = "browse/Search"
	_, err = Merge([]string{"a", "b"}, runs)
	loadtest.WantError(t, err, "b: its scenarios or their steps differ from those of a")
}

func TestSavedStallOpens(t *testing.T) {
	r, err := Read("testdata/v1-stall.json")
	if err != nil {
		t.Fatal(err)
	}
	if want := []Stall{{At: 1002302778, Length: 2008733282}}; !slices.Equal(r.Stalls, want) {
		t.Errorf("the stalls are %v, want %v", r.Stalls, want)
	}
	for name, latency := range map[string]*Latency{
		"cut-off calls": r.CutOffLatency, "failed calls": r.FailedLatency,
		"a step's cut-off calls": r.Steps[0].CutOffLatency, "a step's failed calls": r.Steps[0].FailedLatency,
	} {
		if latency == nil || latency.Histogram.count() != 2 || latency.Percentile(50) != latency.P50 {
			t.Errorf("the latency of %s is %+v", name, latency)
		}
	}
}

func TestGhzResultOpens(t *testing.T) {
	r, err := Read("testdata/ghz-v0.93.json")
	if err != nil {
		t.Fatal(err)
	}
	tail, known := r.Percentile(99.9)
	if r.FormatVersion != 0 || r.Count != 20 || r.Options.Concurrency != 2 || len(r.Details) != 20 || !known || tail != r.Slowest {
		t.Errorf("read %+v; p99.9 is %v", r, tail)
	}
}

func TestDamagedResultsAreNamed(t *testing.T) {
	whole := string(sample(t, "v1.json"))
	for text, want := range map[string]string{
		"\nSummary:\n":                                            "r.json:2: not a JSON result",
		`{"host": "a"}`:                                           `r.json:1: not a result of godwit load or ghz`,
		"{\n\"count\": \"many\"}":                                 "r.json:2: count: unexpected string",
		`{"formatVersion":2,"count":"?"}`:                         "format version 2 is newer",
		`{"count":1} {"count":2}`:                                 "holds 2 results",
		"{\"count\":1}\nwarning: late":                            "r.json:2: not a JSON result",
		`{"count":1,"latency":{"hdr":""}}`:                        "hdr: damaged histogram",
		whole[:len(whole)/2]:                                      "cut short",
		strings.ReplaceAll(whole, `"count": 20,`, `"count": 21,`): "count is 21, but its histogram holds 20",
	} {
		_, err := Parse("r.json", []byte(text))
		loadtest.WantError(t, err, want)
	}
}

// runOf returns a run whose calls ended a millisecond apart, as read from its file.
func runOf(t *testing.T, start time.Time, latencies []time.Duration) *Result {
	t.Helper()
	count := int64(len(latencies))
	r := &Result{FormatVersion: Version, Start: start, Count: count, Total: time.Duration(count) * time.Millisecond,
		EndReason: EndNormal, StatusCodeDistribution: map[string]int64{"OK": count}}
	recorder := NewRecorder(RunDigits)
	for i, d := range latencies {
		recorder.Record(d)
		r.Timeline.Add(time.Duration(i)*time.Millisecond, Point{Count: 1})
	}
	r.Latency = recorder.Latency()
	r.Summarize()
	raw, err := json.Marshal(r)
	if err == nil {
		r, err = Parse("run", raw)
	}
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestMergingEqualsOneGeneratorMakingEveryCall(t *testing.T) {
	random, start := rand.New(rand.NewPCG(1, 2)), time.Unix(1e9, 0)
	var all []time.Duration
	var runs []*Result
	for i, size := range []int{30_000, 1, 4000} {
		latencies := make([]time.Duration, size)
		for j := range latencies {
			latencies[j] = time.Duration(math.Exp(13 + float64(i) + 2*random.NormFloat64()))
		}
		all, runs = append(all, latencies...), append(runs, runOf(t, start, latencies))
	}
	got, err := Merge([]string{"a", "b", "c"}, runs)
	if err != nil {
		t.Fatal(err)
	}
	want := runOf(t, start, all)
	if !reflect.DeepEqual(got.Latency, want.Latency) || !slices.Equal(got.LatencyDistribution, want.LatencyDistribution) || !slices.Equal(got.Histogram, want.Histogram) {
		t.Errorf("merged %v, want %v", got.LatencyDistribution, want.LatencyDistribution)
	}
	var overTime int64
	for _, p := range got.Timeline.Points {
		overTime += p.Count
	}
	if got.Count != want.Count || overTime != want.Count || got.Total != 30*time.Second || len(got.Warnings) > 0 {
		t.Errorf("count %d, %d over time, in %v; %q", got.Count, overTime, got.Total, got.Warnings)
	}
	slices.Sort(all)
	for _, p := range []float64{10, 50, 99, 99.9, 99.99} {
		exact := all[int(math.Ceil(p/100*float64(len(all))))-1]
		if d := got.Latency.Percentile(p); d < exact || d > exact+exact/1000 {
			t.Errorf("p%v is %v; the nearest rank is %v", p, d, exact)
		}
	}
}

func TestUnlikeRunsAreNotMerged(t *testing.T) {
	start := time.Unix(1e9, 0)
	merge := func(change func(*Result)) (*Result, error) {
		second := runOf(t, start.Add(time.Hour), []time.Duration{2})
		change(second)
		return Merge([]string{"a", "b"}, []*Result{runOf(t, start, []time.Duration{1}), second})
	}
	for want, change := range map[string]func(*Result){
		"b: calls x.Y/Z, but a": func(r *Result) { r.Options.Call = "x.Y/Z" },
		"had a fixed rate":      func(r *Result) { r.Options.RPS = 5 },
		"count-errors differs":  func(r *Result) { r.Options.CountErrors = true },
		"histogram is missing":  func(r *Result) { r.Latency.Histogram = Histogram{} },
	} {
		_, err := merge(change)
		loadtest.WantError(t, err, want)
	}
	apart, err := merge(func(*Result) {})
	if err != nil {
		t.Fatal(err)
	}
	loadtest.WantText(t, strings.Join(apart.Warnings, ""), "did not all overlap")
}

func TestTimelineDoesNotGrowWithTheRun(t *testing.T) {
	var timeline Timeline
	for at := time.Duration(0); at < 24*time.Hour; at += 10 * time.Second {
		timeline.Add(at, Point{Count: 1})
	}
	var count int64
	for _, p := range timeline.Points {
		count += p.Count
	}
	if len(timeline.Points) > maxPoints || count != 8640 {
		t.Errorf("%d points hold %d calls", len(timeline.Points), count)
	}
}
