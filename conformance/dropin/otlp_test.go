package dropin_test

import (
	"context"
	"testing"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/metadata"
)

// A collector passes on the name of each span, with the tenant that sent it.
type collector struct {
	collectorpb.UnimplementedTraceServiceServer
	spans chan string
}

func (c collector) Export(ctx context.Context, request *collectorpb.ExportTraceServiceRequest) (*collectorpb.ExportTraceServiceResponse, error) {
	for _, tenant := range metadata.ValueFromIncomingContext(ctx, "tenant") {
		for _, span := range request.GetResourceSpans()[0].GetScopeSpans()[0].GetSpans() {
			c.spans <- span.GetName() + " of " + tenant
		}
	}
	return new(collectorpb.ExportTraceServiceResponse), nil
}

func TestOTLPExporter(t *testing.T) {
	everyForm(t, func(r *run) {
		r.exportSpan(func(address string) *grpc.ClientConn { return r.dial(address) })
	})
}

func TestOTLPExporterOnANativeClient(t *testing.T) {
	r := newRun(t, form{serve: true})
	r.exportSpan(r.dialNative)
}

func (r *run) exportSpan(dial func(address string) *grpc.ClientConn) {
	s, spans := grpc.NewServer(), make(chan string, 1)
	collectorpb.RegisterTraceServiceServer(s, collector{spans: spans})
	conn := dial(r.start(s))
	exporter, err := otlptracegrpc.New(r.ctx, otlptracegrpc.WithGRPCConn(conn), otlptracegrpc.WithHeaders(map[string]string{"tenant": "birds"}))
	r.must(err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
	_, span := provider.Tracer("test").Start(r.ctx, "flight")
	span.End()
	r.must(provider.Shutdown(r.ctx))
	if got := receive(r, spans); got != "flight of birds" {
		r.Errorf("the collector got %q", got)
	}
	// The exporter leaves open a connection that it was given.
	if state := conn.GetState(); state == connectivity.Shutdown {
		r.Error("the connection is closed")
	}
}
