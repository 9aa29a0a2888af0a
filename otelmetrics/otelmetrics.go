// Package otelmetrics records gRPC's standard OpenTelemetry metrics, those of
// gRFC A66, for Godwit's servers and clients. Names, units, attributes and
// buckets are those of grpc-go's stats/opentelemetry package, so dashboards and
// alerts built on that keep working. Calls of every protocol are counted.
//
// The package records no traces; package otelrpc does, and can be used
// beside it. To drop a metric or an attribute, give the provider a view.
package otelmetrics

import (
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"

	"github.com/godwit/godwit/internal/series"
)

const scope = "github.com/godwit/godwit/otelmetrics"

// byteBounds are gRFC A66's bucket boundaries for sizes.
var byteBounds = []float64{
	0, 1 << 10, 2 << 10, 4 << 10, 16 << 10, 64 << 10, 256 << 10,
	1 << 20, 4 << 20, 16 << 20, 64 << 20, 256 << 20, 1 << 30, 4 << 30,
}

func newMeter(provider metric.MeterProvider) metric.Meter {
	if provider == nil {
		provider = otel.GetMeterProvider()
	}
	return provider.Meter(scope)
}

// A recorder holds the four metrics that a server's calls and a client's
// attempts have in common.
type recorder struct {
	started        metric.Int64Counter
	duration       metric.Float64Histogram
	sent, received metric.Int64Histogram
	labels         series.Cache[labelKey, labels]
}

// newRecorder makes the instruments named grpc.SIDE.UNIT.*.
func newRecorder(meter metric.Meter, side, unit string) *recorder {
	prefix, subject := "grpc."+side+"."+unit, side+" "+unit
	started, err := meter.Int64Counter(prefix+".started",
		metric.WithUnit("{"+unit+"}"), metric.WithDescription("How many "+subject+"s have begun."))
	return &recorder{
		started:  series.Usable[metric.Int64Counter](started, err, noop.Int64Counter{}),
		duration: newSeconds(meter, prefix+".duration", "How long each "+subject+" took."),
		sent:     newBytes(meter, prefix+".sent_total_compressed_message_size", "Message bytes that each "+subject+" sent, as compressed."),
		received: newBytes(meter, prefix+".rcvd_total_compressed_message_size", "Message bytes that each "+subject+" received, as compressed."),
	}
}

func newSeconds(meter metric.Meter, name, description string) metric.Float64Histogram {
	histogram, err := meter.Float64Histogram(name,
		metric.WithUnit("s"), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(series.SecondBounds...))
	return series.Usable[metric.Float64Histogram](histogram, err, noop.Float64Histogram{})
}

func newBytes(meter metric.Meter, name, description string) metric.Int64Histogram {
	histogram, err := meter.Int64Histogram(name,
		metric.WithUnit("By"), metric.WithDescription(description), metric.WithExplicitBucketBoundaries(byteBounds...))
	return series.Usable[metric.Int64Histogram](histogram, err, noop.Int64Histogram{})
}
