package dropin_test

import (
	"fmt"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	experimental "google.golang.org/grpc/experimental/opentelemetry"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/stats/opentelemetry"

	"github.com/godwit/godwit/internal/demo"
)

// observeEcho makes calls with the plugin at both ends, and returns once they are recorded.
func (r *run) observeEcho(options opentelemetry.Options) {
	s := grpc.NewServer(opentelemetry.ServerOption(options))
	demo.Register(s)
	conn := r.dial(r.start(s), opentelemetry.DialOption(options))
	r.connect(conn)
	r.exerciseEcho(r.ctx, conn)
	s.GracefulStop()
}

func encode(attributes ...attribute.KeyValue) string {
	set := attribute.NewSet(attributes...)
	return set.Encoded(attribute.DefaultEncoder())
}

func TestOpenTelemetryMetrics(t *testing.T) {
	compare(t, func(r *run) {
		reader := sdkmetric.NewManualReader()
		provider := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
		r.observeEcho(opentelemetry.Options{MetricsOptions: opentelemetry.MetricsOptions{MeterProvider: provider}})

		r.noteMetrics(reader)
		r.expectNotes(
			"grpc.server.call.started grpc.method=godwit.echo.v1.Echo/Unary 1",
			"grpc.server.call.duration grpc.method=godwit.echo.v1.Echo/ServerStream,grpc.status=OK 1",
			"grpc.server.call.started grpc.method=other 1",
			"grpc.client.attempt.started grpc.method=godwit.echo.v1.Echo/Unary,grpc.target=dns:///ADDRESS 1",
			"grpc.client.call.duration grpc.method=other,grpc.status=UNIMPLEMENTED,grpc.target=dns:///ADDRESS 1",
		)
	})
}

func TestOpenTelemetryConnectionMetrics(t *testing.T) {
	compare(t, func(r *run) {
		reader := sdkmetric.NewManualReader()
		s := grpc.NewServer()
		demo.Register(s)
		conn := r.dial(r.start(s), opentelemetry.DialOption(opentelemetry.Options{MetricsOptions: opentelemetry.MetricsOptions{
			MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)),
			Metrics: stats.NewMetricSet(
				"grpc.subchannel.connection_attempts_succeeded", "grpc.subchannel.disconnections", "grpc.subchannel.open_connections"),
			OptionalLabels: []string{"grpc.disconnect_error"},
		}}))
		r.exerciseEcho(r.ctx, conn)
		r.connect(conn)
		s.GracefulStop()
		r.eventually("the connection to be counted as closed", func() bool {
			r.notes = nil
			r.noteMetrics(reader)
			return len(r.notes) == 3 && slices.Contains(r.notes, "grpc.subchannel.open_connections grpc.target=ADDRESS 0")
		})
		r.expectNotes("grpc.subchannel.disconnections grpc.disconnect_error=GOAWAY NO_ERROR,grpc.target=ADDRESS 1")
	})
}

// noteMetrics also sorts the notes.
func (r *run) noteMetrics(reader sdkmetric.Reader) {
	var collected metricdata.ResourceMetrics
	r.must(reader.Collect(r.ctx, &collected))
	for _, scope := range collected.ScopeMetrics {
		for _, metric := range scope.Metrics {
			r.noteMetric(metric)
		}
	}
	slices.Sort(r.notes)
}

// noteMetric notes counts and sizes, and of durations only how many there are.
func (r *run) noteMetric(metric metricdata.Metrics) {
	switch data := metric.Data.(type) {
	case metricdata.Sum[int64]:
		for _, point := range data.DataPoints {
			r.note(metric.Name, encode(point.Attributes.ToSlice()...), point.Value)
		}
	case metricdata.Histogram[int64]:
		for _, point := range data.DataPoints {
			r.note(metric.Name, encode(point.Attributes.ToSlice()...), point.Count, point.Sum)
		}
	case metricdata.Histogram[float64]:
		for _, point := range data.DataPoints {
			r.note(metric.Name, encode(point.Attributes.ToSlice()...), point.Count)
		}
	default:
		r.Errorf("%s is a %T, which the test cannot compare", metric.Name, data)
	}
}

func TestOpenTelemetryTraces(t *testing.T) {
	compare(t, func(r *run) {
		recorder := tracetest.NewSpanRecorder()
		r.observeEcho(opentelemetry.Options{TraceOptions: experimental.TraceOptions{
			TracerProvider:    sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder)),
			TextMapPropagator: opentelemetry.GRPCTraceBinPropagator{},
		}})

		names := map[trace.SpanID]string{}
		for _, span := range recorder.Started() {
			names[span.SpanContext().SpanID()] = span.Name()
		}
		for _, span := range recorder.Ended() {
			var events []string
			for _, event := range span.Events() {
				events = append(events, fmt.Sprintf("%s(%s)", event.Name, encode(event.Attributes...)))
			}
			r.note(span.Name(), "under", names[span.Parent().SpanID()], span.SpanKind(), span.Status(), encode(span.Attributes()...), events)
		}
		slices.Sort(r.notes)
		r.expectNotes(
			"Attempt.godwit.echo.v1.Echo.Unary under Sent.godwit.echo.v1.Echo.Unary",
			"Recv.godwit.echo.v1.Echo.Unary under Attempt.godwit.echo.v1.Echo.Unary",
			"Recv.godwit.echo.v1.Echo.ServerStream under Attempt.godwit.echo.v1.Echo.ServerStream",
		)
	})
}
