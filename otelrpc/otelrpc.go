// Package otelrpc records the OpenTelemetry traces and metrics of otelgrpc v0.73.0, at
// a fraction of its cost. Spans, metrics, attributes, buckets and the instrumentation
// scope are that release's, so dashboards and alerts built on it keep working. The
// functions here have otelgrpc's names and meanings.
//
// The handlers are given to the StatsHandler and WithStatsHandler options, Godwit's or
// grpc-go's. Godwit's engine recognises them and reports calls of every protocol to
// them directly, with no stats events. On grpc-go's own engine, or inside a handler
// that wraps them, they record the same from events.
package otelrpc

import (
	"context"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/observe"
	"github.com/godwit/godwit/internal/series"
)

// Exporters turn the scope into labels, so it is otelgrpc's too.
const (
	scopeName    = "go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	scopeVersion = "0.73.0"
	schemaURL    = "https://opentelemetry.io/schemas/1.45.0"
)

// NewServerHandler returns a handler that continues the caller's trace with a span for
// each call, and records the histogram rpc.server.call.duration.
func NewServerHandler(options ...Option) stats.Handler {
	r := newRecorder(options, trace.SpanKindServer, "rpc.server.call.duration", "incoming")
	return observe.NewHandler(server{r})
}

// NewClientHandler returns a handler that starts a span for each attempt, sends its
// context to the server, and records the histogram rpc.client.call.duration.
func NewClientHandler(options ...Option) stats.Handler {
	r := newRecorder(options, trace.SpanKindClient, "rpc.client.call.duration", "outgoing")
	return observe.NewHandler(client{r})
}

// A recorder is what the two sides have in common.
type recorder struct {
	config
	kind     trace.SpanKind
	tracer   trace.Tracer
	duration metric.Float64Histogram

	methods series.Cache[string, method] // only known ones
	routes  series.Cache[route, series.ByStatus]
}

func newRecorder(options []Option, kind trace.SpanKind, histogram, direction string) *recorder {
	r := &recorder{config: newConfig(options), kind: kind}
	r.tracer = r.tracerProvider.Tracer(scopeName, trace.WithInstrumentationVersion(scopeVersion))
	meter := r.meterProvider.Meter(scopeName, metric.WithInstrumentationVersion(scopeVersion), metric.WithSchemaURL(schemaURL))
	// The description is that of the semantic conventions, and part of a metric's identity.
	duration, err := meter.Float64Histogram(histogram,
		metric.WithDescription("Measures the duration of an "+direction+" Remote Procedure Call (RPC)."),
		metric.WithUnit("s"), metric.WithExplicitBucketBoundaries(series.SecondBounds...))
	r.duration = series.Usable[metric.Float64Histogram](duration, err, noop.Float64Histogram{})
	return r
}

func (r *recorder) filteredOut(call *observe.Call) bool {
	return r.filter != nil && !r.filter(new(call.RPCTagInfo))
}

func (r *recorder) methodOf(call *observe.Call) *method {
	if call.Known {
		return r.methods.Get(call.FullMethodName, r.newKeptMethod)
	}
	return r.newMethod(call.FullMethodName)
}

func (r *recorder) newKeptMethod(fullName string) *method {
	m := r.newMethod(fullName)
	m.kept = true
	return m
}

func (r *recorder) newMethod(fullName string) *method {
	name, wellFormed := strings.CutPrefix(fullName, "/")
	own := []attribute.KeyValue{methodKey.String(name), systemKey.String("grpc")}
	if !wellFormed {
		own = own[1:]
	}
	return &method{
		recorder:         r,
		spanName:         name,
		spanOptions:      []trace.SpanStartOption{trace.WithSpanKind(r.kind), trace.WithAttributes(slices.Concat(own, r.spanAttributes)...)},
		metricAttributes: slices.Concat(own, r.metricAttributes),
	}
}

// isError reports whether a code marks a span as failed. A server is not to blame for
// a bad request or a cancelled one.
func (r *recorder) isError(code codes.Code) bool {
	switch code {
	case codes.OK:
		return false
	case codes.Unknown, codes.DeadlineExceeded, codes.Unimplemented, codes.Internal, codes.Unavailable, codes.DataLoss:
		return true
	default:
		return r.kind == trace.SpanKindClient
	}
}

type server struct{ *recorder }

// Begin implements observe.Observer.
func (s server) Begin(ctx context.Context, call observe.Call) (context.Context, observe.Observation) {
	if call.Unserved {
		return ctx, nil // otelgrpc's span of such a call never ends, so nobody sees it.
	}
	ctx = s.propagator.Extract(ctx, incomingCarrier(ctx, call.Head))
	if s.filteredOut(&call) {
		return ctx, nil
	}
	m := s.methodOf(&call)
	options := m.spanOptions
	// A span of this process, as HTTP middleware starts, also counts as a remote parent.
	parent := trace.SpanContextFromContext(ctx)
	if s.public {
		options = append(slices.Clip(options), trace.WithNewRoot())
		if parent.IsValid() && parent.IsRemote() {
			options = append(options, trace.WithLinks(trace.Link{SpanContext: parent}))
		}
	} else if parent.IsValid() && !parent.IsRemote() {
		ctx = trace.ContextWithRemoteSpanContext(ctx, parent)
	}
	ctx, span := s.tracer.Start(ctx, m.spanName, options...)
	if call.Local != nil && span.IsRecording() {
		span.SetAttributes(addressAttributes(call.Local.String())...)
	}
	return ctx, m.observation(span)
}

type client struct{ *recorder }

// Begin implements observe.Observer.
func (c client) Begin(ctx context.Context, call observe.Call) (context.Context, observe.Observation) {
	if c.filteredOut(&call) {
		return inject(ctx, c.propagator), nil
	}
	m := c.methodOf(&call)
	ctx, span := c.tracer.Start(ctx, m.spanName, m.spanOptions...)
	return inject(ctx, c.propagator), m.observation(span)
}
