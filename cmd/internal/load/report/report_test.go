package report

import (
	"encoding/csv"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/influxdata/line-protocol/v2/lineprotocol"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/printable"
)

// awkward means something in every format that a report can have.
const awkward = `=1+1, "a\" b=c\ </td><script>document.title='ran'</script><img src=x> {{.}}` + "\nnext\x1b[2J\\"

// fixture is four calls of 1 to 4 ms and one that failed.
func fixture() *result.Result {
	start := time.Unix(1_800_000_000, 0).UTC()
	r := &result.Result{
		FormatVersion: result.Version, Name: awkward, Start: start, Date: start.Add(2 * time.Second), Total: 2 * time.Second, EndReason: result.EndNormal,
		Count: 5, CutOff: 3, StatusCodeDistribution: map[string]int64{"OK": 4, "Internal": 1}, ErrorDistribution: map[string]int64{awkward: 1},
		Tags: map[string]string{"env": awkward},
		Options: result.Options{Call: "a.B/C", Host: "localhost:1", Total: 5, Concurrency: 2, Timeout: 20 * time.Second,
			LoadSchedule: "const", ConcurrencySchedule: "const", Data: json.RawMessage(`{"a":"b c"}`)},
	}
	latency := result.NewRecorder(result.RunDigits)
	for i := range 4 {
		took := time.Duration(i+1) * time.Millisecond
		latency.Record(took)
		r.Details = append(r.Details, result.Detail{Timestamp: start.Add(time.Duration(i) * 400 * time.Millisecond), Latency: took, Status: "OK"})
	}
	r.Details = append(r.Details, result.Detail{Timestamp: r.Date, Latency: time.Second, Status: "Internal", Error: awkward})
	r.Latency, r.Timeline = latency.Latency(), r.DetailTimeline()
	r.Summarize()
	return r
}

func render(tb testing.TB, format string, r *result.Result) string {
	tb.Helper()
	var out strings.Builder
	if err := Write(&out, format, r); err != nil {
		tb.Fatal(err)
	}
	return out.String()
}

func TestSummary(t *testing.T) {
	text := render(t, "summary", fixture())
	loadtest.WantText(t, text,
		"\nSummary:\n  Name:\t\t=1+1",
		"\n  Count:\t5\n  Total:\t2.00 s\n  Slowest:\t4.00 ms\n  Fastest:\t1.00 ms\n  Average:\t2.50 ms\n  Requests/sec:\t2.50\n",
		"\nResponse time histogram:\n  1.000 [1] |"+strings.Repeat("∎", 40)+"\n  1.300 [0] |\n",
		"  50 % in 2.00 ms \n  75 % in 3.00 ms \n", "  99 % in 4.00 ms \n  99.9 % in 4.00 ms \n  99.99 % in 4.00 ms \n",
		"\nStatus code distribution:\n  [OK]         4 responses\n  [Internal]   1 responses\n",
		"\nError distribution:\n  [1]   =1+1", `\nnext\x1b[2J`, "3 cut off")
	if strings.Contains(text, "\x1b") || strings.Contains(text, "\nnext") {
		t.Errorf("a control character got through: %q", text)
	}
}

func TestCSV(t *testing.T) {
	text := render(t, "csv", fixture())
	rows, err := csv.NewReader(strings.NewReader(text)).ReadAll()
	if err != nil || len(rows) != 6 || !strings.HasPrefix(text, "\nduration (ms),status,error\n1.00,OK,\n") {
		t.Fatalf("%v:\n%s", err, text)
	}
	if want := []string{"1000.00", "Internal", "'" + awkward}; !slices.Equal(rows[5], want) {
		t.Errorf("got %q, want %q", rows[5], want)
	}
}

// influxPoints reads text with InfluxDB's parser. Keys are tag.NAME, the names
// of fields, measurement and time.
func influxPoints(t *testing.T, text string) (points []map[string]string) {
	t.Helper()
	check := func(err error) {
		if err != nil {
			t.Fatalf("%v:\n%s", err, text)
		}
	}
	for decoder := lineprotocol.NewDecoderWithBytes([]byte(text)); decoder.Next(); {
		name, err := decoder.Measurement()
		check(err)
		point := map[string]string{"measurement": string(name)}
		for key, value, err := decoder.NextTag(); key != nil || err != nil; key, value, err = decoder.NextTag() {
			check(err)
			point["tag."+string(key)] = string(value)
		}
		for key, _, value, err := decoder.NextFieldBytes(); key != nil || err != nil; key, _, value, err = decoder.NextFieldBytes() {
			check(err)
			point[string(key)] = string(value)
		}
		at, err := decoder.TimeBytes()
		check(err)
		point["time"] = string(at)
		points = append(points, point)
	}
	return points
}

func TestInflux(t *testing.T) {
	points := influxPoints(t, render(t, "influx-summary", fixture())+render(t, "influx-details", fixture()))
	if len(points) != 6 {
		t.Fatalf("%d points, want 6: %q", len(points), points)
	}
	for i, want := range map[int]map[string]string{
		0: {"measurement": "ghz_run", "tag.call": `"a.B/C"`, "tag.n": "5", "tag.c": "2", "tag.timeout": "20", "tag.has_errors": "true",
			"tag.data": `"{\"a\":\"b c\"}"`, "count": "5", "median": "2000000", "p95": "4000000", "errors": "1", "time": "1800000002000000000"},
		1: {"measurement": "ghz_detail", "tag.hasError": "false", "latency": "1000000", "status": "OK", "time": "1800000000000000000"},
		5: {"tag.hasError": "true", "error": printable.Escape(awkward), "status": "Internal"},
	} {
		for key, value := range want {
			if points[i][key] != value {
				t.Errorf("point %d: %s is %q, want %q", i, key, points[i][key], value)
			}
		}
	}
}

func TestPrometheus(t *testing.T) {
	text := render(t, "prometheus", fixture())
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(text))
	if err != nil || len(families) != 9 {
		t.Fatalf("%d families, %v:\n%s", len(families), err, text)
	}
	labels := map[string]string{}
	count := families["ghz_run_count"].GetMetric()[0]
	for _, label := range count.GetLabel() {
		labels[label.GetName()] = label.GetValue()
	}
	if count.GetGauge().GetValue() != 5 || labels["name"] != awkward || labels["end_reason"] != "normal" || labels["data"]+labels["load_schedule"] != "" {
		t.Errorf("count: %v", count)
	}
	histogram := families["ghz_run_histogram"].GetMetric()[0].GetHistogram()
	var cumulative []uint64
	for _, bucket := range histogram.GetBucket() {
		cumulative = append(cumulative, bucket.GetCumulativeCount())
	}
	if !slices.Equal(cumulative, []uint64{1, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4}) || histogram.GetSampleSum() != 0.010 {
		t.Errorf("buckets %v, sum %v", cumulative, histogram.GetSampleSum())
	}
	if summary := families["ghz_run_latency"].GetMetric()[0].GetSummary(); summary.GetSampleSum() != 1e7 || summary.GetSampleCount() != 4 {
		t.Errorf("summary: %v", summary)
	}
}

func TestFailedSaveKeepsTheEarlierReport(t *testing.T) {
	path := loadtest.File(t, "report.json", "earlier")
	broken := fixture()
	broken.Options.Data = json.RawMessage("{")
	loadtest.WantError(t, Save(path, "json", broken), "cannot write "+path)
	kept, _ := os.ReadFile(path)
	if files, _ := os.ReadDir(filepath.Dir(path)); string(kept) != "earlier" || len(files) != 1 {
		t.Errorf("the file holds %q, among %v", kept, files)
	}
	link := filepath.Join(t.TempDir(), "latest.json")
	if err := os.Symlink(path, link); err != nil {
		t.Fatal(err)
	}
	if err := Save(link, "json", fixture()); err != nil {
		t.Fatal(err)
	}
	if saved, err := result.Read(path); err != nil || saved.Details[4].Error != awkward {
		t.Errorf("saved through a link: %+v, %v", saved, err)
	}
}

// FuzzSavedResult holds that whatever opens as results can be merged or
// refused, and rendered in every format.
func FuzzSavedResult(f *testing.F) {
	later := fixture()
	later.Start = later.Start.Add(time.Second)
	f.Add(render(f, "json", fixture()) + render(f, "json", later))
	f.Add(`{"count":0}`)
	f.Add(`{"count":1,"total":1,"details":[{"latency":-1},{"timestamp":"9999-01-01T00:00:00Z"}],"histogram":[{"mark":1e308,"count":-1}]}`)
	f.Add(`{"formatVersion":1,"count":1,"total":1,"dueLatency":{"max":-1},"timeline":{"interval":1e8,"points":[{"count":-1,"latency":{}}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		runs, err := result.ParseAll("f", []byte(text))
		if err != nil {
			return
		}
		if merged, err := result.Merge(make([]string, len(runs)), runs); err == nil {
			runs = append(runs, merged)
		}
		for _, r := range runs {
			for _, format := range config.Formats {
				_ = Write(io.Discard, format, r) // a date beyond year 9999 is an error
			}
			if summary := render(t, "summary", r); strings.Contains(summary, "\x1b") {
				t.Errorf("an escape got through: %q", summary)
			}
		}
	})
}
