package otelmetrics

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/observe"
	"github.com/godwit/godwit/internal/series"
)

const (
	methodKey attribute.Key = "grpc.method"
	targetKey attribute.Key = "grpc.target"
	statusKey attribute.Key = "grpc.status"
)

// otherMethod replaces a method name that is not known to come from a small
// set, since each name costs a time series for ever.
const otherMethod = "other"

type labelKey struct {
	method string
	target string // "" on a server
}

// labels are the attributes of one method's calls. They are all that a call's end
// needs, so every such call has them as its observe.Observation.
type labels struct {
	recorder *recorder
	base     []attribute.KeyValue
	atStart  []metric.AddOption
	byStatus series.ByStatus
}

func (r *recorder) labelsOf(key labelKey) *labels { return r.labels.Get(key, r.newLabels) }

func (r *recorder) newLabels(key labelKey) *labels {
	base := []attribute.KeyValue{methodKey.String(strings.TrimLeft(key.method, "/"))}
	if key.target != "" {
		base = append(base, targetKey.String(key.target))
	}
	return &labels{recorder: r, base: base, atStart: []metric.AddOption{metric.WithAttributes(base...)}}
}

func (l *labels) atEnd(err error) []metric.RecordOption {
	return l.byStatus.Get(status.Code(err), l.withStatus)
}

func (l *labels) withStatus(code codes.Code) []attribute.KeyValue {
	return append([]attribute.KeyValue{statusKey.String(series.StatusName(code))}, l.base...)
}

func (l *labels) begin(ctx context.Context) { l.recorder.started.Add(ctx, 1, l.atStart...) }

// End implements observe.Observation.
func (l *labels) End(ctx context.Context, outcome observe.Outcome) {
	r, options := l.recorder, l.atEnd(outcome.Err)
	r.duration.Record(ctx, outcome.Elapsed.Seconds(), options...)
	r.sent.Record(ctx, outcome.Sent, options...)
	r.received.Record(ctx, outcome.Received, options...)
}
