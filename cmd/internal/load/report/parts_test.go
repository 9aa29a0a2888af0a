package report

import (
	"encoding/csv"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"github.com/godwit/godwit/cmd/internal/load/loadtest"
	"github.com/godwit/godwit/cmd/internal/load/result"
)

// awkwardName is as awkward as the name of a scenario or a step can be.
const awkwardName = `@a, "b\" c`

func fixtureWithSteps() *result.Result {
	r := fixture()
	step := awkwardName + "/" + awkwardName
	r.Unmet, r.Messages = 1, &result.Messages{First: r.Latency}
	r.Scenarios = []result.Part{{Name: awkwardName, Weight: 1, Count: 5, Errors: 1, Unmet: 1, Latency: r.Latency}}
	r.Steps = []result.Part{{Name: step, Call: "a.B/C", Count: 5, Errors: 1, Unmet: 1, Latency: r.Latency, Messages: r.Messages}}
	r.Expectations = []result.Expectation{{Step: step, Expression: "reply.ok", Checked: 4, Unmet: 1,
		Examples: []result.Example{{Reason: "false", Status: "OK", Reply: awkward}}}}
	r.Stalls = []result.Stall{{At: time.Second, Length: time.Second}}
	for i := range r.Details {
		r.Details[i].Step, r.Details[i].Unmet = step, i == 0
	}
	r.Summarize()
	return r
}

func TestSummaryOfSteps(t *testing.T) {
	text := render(t, "summary", fixtureWithSteps())
	loadtest.WantText(t, strings.Join(strings.Fields(text), " "), awkwardName+" 5 2.50 1 1 0 2.00 ms 4.00 ms",
		"to the first 4 2.00 ms", "1.00 s, from 1.00 s on", "[1 of 4] "+awkwardName+"/"+awkwardName+": reply.ok false; status OK")
	if strings.Contains(text, "\x1b") {
		t.Errorf("a control character got through: %q", text)
	}
}

func TestSeriesOfSteps(t *testing.T) {
	r := fixtureWithSteps()
	rows, err := csv.NewReader(strings.NewReader(render(t, "csv", r))).ReadAll()
	if err != nil || !slices.Equal(rows[1], []string{"1.00", "OK", "", "'" + awkwardName, "'" + awkwardName, "true"}) {
		t.Errorf("CSV: %q, %v", rows, err)
	}

	points := influxPoints(t, render(t, "influx-summary", r)+render(t, "influx-details", r))
	for i, want := range []map[string]string{
		{"measurement": "ghz_run", "unmet": "1", "stalled": "1000000000", "first_slowest": "4000000"},
		{"measurement": "ghz_scenario", "tag.scenario": `"` + awkwardName + `"`, "count": "5", "rps": "2.5"},
		{"measurement": "ghz_step", "tag.step": `"` + awkwardName + `"`, "errors": "1", "first_fastest": "1000000"},
		{"measurement": "ghz_detail", "tag.step": `"` + awkwardName + `"`, "unmet": "true"},
	} {
		for key, value := range want {
			if points[i][key] != value {
				t.Errorf("point %d: %s is %q, want %q", i, key, points[i][key], value)
			}
		}
	}

	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(strings.NewReader(render(t, "prometheus", r)))
	if err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]float64{"ghz_run_unmet": 1, "ghz_scenario_count": 5, "ghz_step_slowest": 4e6} {
		if got := families[name].GetMetric(); len(got) != 1 || got[0].GetGauge().GetValue() != want {
			t.Errorf("%s: %v, want %v", name, got, want)
		}
	}
}
