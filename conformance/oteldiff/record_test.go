package oteldiff_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/otelrpc"
)

// A setup is what a test changes on both sides of its comparison.
type setup struct {
	theirs    []otelgrpc.Option
	ours      []otelrpc.Option
	sampler   sdktrace.Sampler
	arrange   func(stats.Handler) []stats.Handler
	catchAll  bool // the server has an UnknownServiceHandler
	unaryOnly bool
}

var propagator = propagation.NewCompositeTextMapPropagator(propagation.TraceContext{}, propagation.Baggage{}, binaryPropagator{})

// A library makes the handlers of a server and a client.
type library func(*sdktrace.TracerProvider, *sdkmetric.MeterProvider) (server, client stats.Handler)

func (s setup) otelgrpc(traces *sdktrace.TracerProvider, metrics *sdkmetric.MeterProvider) (server, client stats.Handler) {
	options := append(slices.Clip(s.theirs), otelgrpc.WithTracerProvider(traces), otelgrpc.WithMeterProvider(metrics), otelgrpc.WithPropagators(propagator))
	return otelgrpc.NewServerHandler(options...), otelgrpc.NewClientHandler(options...)
}

func (s setup) otelrpc(traces *sdktrace.TracerProvider, metrics *sdkmetric.MeterProvider) (server, client stats.Handler) {
	options := append(slices.Clip(s.ours), otelrpc.WithTracerProvider(traces), otelrpc.WithMeterProvider(metrics), otelrpc.WithPropagators(propagator))
	return otelrpc.NewServerHandler(options...), otelrpc.NewClientHandler(options...)
}

func (s setup) handlers(h stats.Handler) []stats.Handler {
	if s.arrange == nil {
		return []stats.Handler{h}
	}
	return s.arrange(h)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// record plays the calls, and describes each span and time series in a line.
func record(t *testing.T, on stack, with setup, instrument library) []string {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	spans, reader := tracetest.NewSpanRecorder(), sdkmetric.NewManualReader()
	traces := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans), sdktrace.WithSampler(with.sampler))
	serverHandler, clientHandler := instrument(traces, sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))

	var unknown grpc.StreamHandler
	if with.catchAll {
		unknown = refuse
	}
	srv := on.newServer(with.handlers(serverHandler), unknown)
	echopb.RegisterEchoServer(srv, &service{tracer: traces.Tracer("service")})
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	must(t, err)
	served := make(chan error, 1)
	go func() { served <- srv.Serve(listener) }()
	conn, err := on.newClient(listener.Addr().String(), with.handlers(clientHandler))
	must(t, err)

	ctx, caller := traces.Tracer("caller").Start(ctx, "caller")
	playUnary(ctx, t, conn)
	if !with.unaryOnly {
		playStreams(ctx, t, conn)
	}
	caller.End()
	must(t, conn.Close())
	srv.GracefulStop() // The last calls are recorded after their replies leave.
	must(t, <-served)

	var collected metricdata.ResourceMetrics
	must(t, reader.Collect(ctx, &collected))
	lines := append(describeSpans(spans.Ended()), describeMetrics(t, &collected)...)
	_, port, _ := strings.Cut(listener.Addr().String(), ":")
	for i := range lines {
		lines[i] = strings.ReplaceAll(lines[i], "server.port="+port, "server.port=PORT")
	}
	slices.Sort(lines)
	return lines
}

// describeAttributes shows the type of each value that is not a string.
func describeAttributes(attributes []attribute.KeyValue) string {
	var pairs []string
	for _, a := range attributes {
		pair := fmt.Sprintf("%s=%v", a.Key, a.Value.AsInterface())
		if a.Value.Type() != attribute.STRING {
			pair += ":" + a.Value.Type().String()
		}
		pairs = append(pairs, pair)
	}
	slices.Sort(pairs)
	return strings.Join(pairs, ",")
}

func describeSpans(spans []sdktrace.ReadOnlySpan) (lines []string) {
	names := map[trace.SpanID]string{{}: "nothing"}
	for _, span := range spans {
		names[span.SpanContext().SpanID()] = span.SpanKind().String() + " " + span.Name()
	}
	for _, span := range spans {
		parent := names[span.Parent().SpanID()]
		if span.Parent().IsValid() && span.Parent().IsRemote() {
			parent = "remote " + parent
		}
		var links []string
		for _, link := range span.Links() {
			links = append(links, names[link.SpanContext.SpanID()])
		}
		attributes, status := describeAttributes(span.Attributes()), span.Status()
		// The words depend on which end notices first, or on the stack.
		if strings.Contains(attributes, "DEADLINE_EXCEEDED") && status.Description != "" {
			status.Description = "too late"
		}
		scope := span.InstrumentationScope()
		lines = append(lines, fmt.Sprintf("span %s under %s, linked to %v: %v %s, %d events, scope %s %s %s",
			names[span.SpanContext().SpanID()], parent, links, status, attributes, len(span.Events()), scope.Name, scope.Version, scope.SchemaURL))
	}
	return lines
}

func describeMetrics(t *testing.T, collected *metricdata.ResourceMetrics) (lines []string) {
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			histogram, ok := m.Data.(metricdata.Histogram[float64])
			if !ok {
				t.Fatalf("%s is a %T, which the test cannot compare", m.Name, m.Data)
			}
			lines = append(lines, fmt.Sprintln("metric", m.Name, m.Unit, m.Description, scope.Scope.Name, scope.Scope.Version, scope.Scope.SchemaURL))
			for _, p := range histogram.DataPoints {
				// Durations differ, but a wrong unit would show.
				plausible := p.Sum > 0 && p.Sum < 100
				lines = append(lines, fmt.Sprintf("series %s %s: count %d, plausible %t, exemplars %t, bounds %v",
					m.Name, describeAttributes(p.Attributes.ToSlice()), p.Count, plausible, len(p.Exemplars) > 0, p.Bounds))
			}
		}
	}
	return lines
}
