//go:build !minimal

package grpcstack

import (
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"google.golang.org/grpc/stats"
)

// SDK is what every contestant's telemetry records to.
type SDK struct {
	Traces     *trace.TracerProvider
	Metrics    *metric.MeterProvider
	Propagator propagation.TextMapPropagator
}

// NewSDK has metrics on, and 1% of traces sampled and batched to an exporter that drops them.
func NewSDK() SDK {
	return SDK{
		Traces: trace.NewTracerProvider(
			trace.WithSampler(trace.ParentBased(trace.TraceIDRatioBased(0.01))),
			trace.WithBatcher(tracetest.NewNoopExporter()),
		),
		Metrics:    metric.NewMeterProvider(metric.WithReader(metric.NewManualReader())),
		Propagator: propagation.TraceContext{},
	}
}

// Telemetry is otelgrpc on that SDK.
func Telemetry() (stats.Handler, error) {
	sdk := NewSDK()
	return otelgrpc.NewServerHandler(
		otelgrpc.WithTracerProvider(sdk.Traces),
		otelgrpc.WithMeterProvider(sdk.Metrics),
		otelgrpc.WithPropagators(sdk.Propagator),
	), nil
}
