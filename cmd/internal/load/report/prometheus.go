package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/godwit/godwit/cmd/internal/load/result"
)

func writePrometheus(w *writer, r *result.Result) error {
	labels, err := prometheusLabels(r)
	if err != nil {
		return err
	}
	gauge := func(name string, value float64) {
		w.printf("# TYPE ghz_run_%[1]s gauge\nghz_run_%[1]s{%[2]s} %[3]g\n", name, labels, value)
	}
	gauge("count", float64(r.Count))
	gauge("total", float64(r.Total))
	gauge("average", float64(r.Average))
	gauge("fastest", float64(r.Fastest))
	gauge("slowest", float64(r.Slowest))
	gauge("rps", r.RPS)

	w.printf("# TYPE ghz_run_histogram histogram\n")
	var count int64
	for i, bar := range r.Histogram {
		count += bar.Count
		// Bounds repeat when all calls took the same time; a series may not.
		if i+1 == len(r.Histogram) || r.Histogram[i+1].Mark != bar.Mark {
			w.printf("ghz_run_histogram_bucket{%s,le=\"%g\"} %d\n", labels, bar.Mark, count)
		}
	}
	sum := float64(r.Average) * float64(count)
	if r.Latency != nil {
		sum = r.Latency.Sum
	}
	w.printf("ghz_run_histogram_bucket{%[1]s,le=\"+Inf\"} %[2]d\nghz_run_histogram_sum{%[1]s} %[3]g\nghz_run_histogram_count{%[1]s} %[2]d\n", labels, count, sum/1e9)

	w.printf("# TYPE ghz_run_latency summary\n")
	const quantile = "ghz_run_latency{%s,quantile=\"%g\"} %g\n"
	for _, p := range r.LatencyDistribution {
		w.printf(quantile, labels, float64(p.Percentage)/100, float64(p.Latency))
	}
	if l := r.Latency; l != nil {
		w.printf(quantile, labels, 0.999, float64(l.P999))
		w.printf(quantile, labels, 0.9999, float64(l.P9999))
	}
	w.printf("ghz_run_latency_sum{%[1]s} %[2]g\nghz_run_latency_count{%[1]s} %[3]d\n", labels, sum, count)
	gauge("errors", float64(r.Errors()))
	for _, f := range runReadings(r) {
		gauge(f.name, f.value)
	}
	writePrometheusParts(w, r, labels)
	return nil
}

// writePrometheusParts keeps the samples of each metric together, as the format asks.
func writePrometheusParts(w *writer, r *result.Result, labels string) {
	samples := map[string][]string{}
	for _, p := range slices.Concat(r.Scenarios, r.Steps) {
		scenario, step, isStep := strings.Cut(p.Name, "/")
		own := labels + `,scenario="` + labelEscapes.Replace(scenario) + `"`
		if isStep {
			own += `,step="` + labelEscapes.Replace(step) + `"`
		}
		for _, f := range readingsOf(&p) {
			name := "ghz_" + kindOf(&p) + "_" + f.name
			samples[name] = append(samples[name], fmt.Sprintf("%s{%s} %g\n", name, own, f.value))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(samples)) {
		w.printf("# TYPE %s gauge\n%s", name, strings.Join(samples[name], ""))
	}
}

var labelEscapes = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func prometheusLabels(r *result.Result) (string, error) {
	values, err := optionValues(&r.Options)
	if err != nil {
		return "", err
	}
	delete(values, "data")
	delete(values, "metadata")
	values["name"], values["end_reason"] = r.Name, r.EndReason
	// ghz labels these even when they are zero, and queries match on them.
	for _, name := range []string{"skipTLS", "async", "count-errors"} {
		values[name] = cmp.Or(values[name], "false")
	}
	for _, name := range []string{"rps", "concurrency", "total", "connections", "skipFirst", "duration", "timeout", "dial-timeout", "keepalive"} {
		values[name] = cmp.Or(values[name], "0")
	}
	var labels []string
	for _, name := range slices.Sorted(maps.Keys(values)) {
		labels = append(labels, strings.ReplaceAll(name, "-", "_")+`="`+labelEscapes.Replace(values[name])+`"`)
	}
	return strings.Join(labels, ","), nil
}
