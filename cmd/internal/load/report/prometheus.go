package report

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"

	"github.com/godwit/godwit/cmd/internal/load/result"
)

// writePrometheus keeps ghz's names, and its order of metrics.
func writePrometheus(w *writer, r *result.Result) error {
	labels, err := prometheusLabels(r)
	if err != nil {
		return err
	}
	var families []*dto.MetricFamily
	add := func(name string, kind dto.MetricType, metric *dto.Metric) {
		metric.Label = labels
		families = append(families, &dto.MetricFamily{Name: new("ghz_run_" + name), Type: &kind, Metric: []*dto.Metric{metric}})
	}
	gauge := func(name string, value float64) {
		add(name, dto.MetricType_GAUGE, &dto.Metric{Gauge: &dto.Gauge{Value: &value}})
	}
	gauge("count", float64(r.Count))
	gauge("total", float64(r.Total))
	gauge("average", float64(r.Average))
	gauge("fastest", float64(r.Fastest))
	gauge("slowest", float64(r.Slowest))
	gauge("rps", r.RPS)
	histogram, summary := prometheusLatency(r)
	add("histogram", dto.MetricType_HISTOGRAM, &dto.Metric{Histogram: histogram})
	add("latency", dto.MetricType_SUMMARY, &dto.Metric{Summary: summary})
	gauge("errors", float64(r.Errors()))
	for _, f := range runReadings(r) {
		gauge(f.name, f.value)
	}
	for _, family := range append(families, prometheusParts(r, labels)...) {
		if _, err := expfmt.MetricFamilyToText(w, family); err != nil {
			return err
		}
	}
	return nil
}

// prometheusLatency returns the histogram in seconds and the summary in nanoseconds, as ghz has them.
func prometheusLatency(r *result.Result) (*dto.Histogram, *dto.Summary) {
	histogram, summary := new(dto.Histogram), new(dto.Summary)
	var count uint64
	for i, bar := range r.Histogram {
		count += uint64(bar.Count)
		// Bounds repeat when all calls took the same time; a series may not.
		if i+1 == len(r.Histogram) || r.Histogram[i+1].Mark != bar.Mark {
			histogram.Bucket = append(histogram.Bucket, &dto.Bucket{UpperBound: new(bar.Mark), CumulativeCount: new(count)})
		}
	}
	quantile := func(share float64, latency time.Duration) {
		summary.Quantile = append(summary.Quantile, &dto.Quantile{Quantile: &share, Value: new(float64(latency))})
	}
	for _, p := range r.LatencyDistribution {
		quantile(float64(p.Percentage)/100, p.Latency)
	}
	sum := float64(r.Average) * float64(count)
	if l := r.Latency; l != nil {
		sum = l.Sum
		quantile(0.999, l.P999)
		quantile(0.9999, l.P9999)
	}
	histogram.SampleCount, histogram.SampleSum = &count, new(sum/1e9)
	summary.SampleCount, summary.SampleSum = &count, &sum
	return histogram, summary
}

// prometheusParts returns the gauges of the scenarios and their steps.
func prometheusParts(r *result.Result, labels []*dto.LabelPair) []*dto.MetricFamily {
	samples := map[string][]*dto.Metric{}
	for _, p := range slices.Concat(r.Scenarios, r.Steps) {
		scenario, step, isStep := strings.Cut(p.Name, "/")
		own := append(slices.Clone(labels), label("scenario", scenario))
		if isStep {
			own = append(own, label("step", step))
		}
		for _, f := range readingsOf(&p) {
			name := "ghz_" + kindOf(&p) + "_" + f.name
			samples[name] = append(samples[name], &dto.Metric{Label: own, Gauge: &dto.Gauge{Value: &f.value}})
		}
	}
	var families []*dto.MetricFamily
	for _, name := range slices.Sorted(maps.Keys(samples)) {
		families = append(families, &dto.MetricFamily{Name: &name, Type: dto.MetricType_GAUGE.Enum(), Metric: samples[name]})
	}
	return families
}

func label(name, value string) *dto.LabelPair { return &dto.LabelPair{Name: &name, Value: &value} }

func prometheusLabels(r *result.Result) ([]*dto.LabelPair, error) {
	values, err := optionValues(&r.Options)
	if err != nil {
		return nil, err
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
	var labels []*dto.LabelPair
	for _, name := range slices.Sorted(maps.Keys(values)) {
		labels = append(labels, label(strings.ReplaceAll(name, "-", "_"), values[name]))
	}
	return labels, nil
}
