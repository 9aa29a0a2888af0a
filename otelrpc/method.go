package otelrpc

import (
	"context"
	"net"
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/observe"
	"github.com/godwit/godwit/internal/series"
)

// The attributes of version 1.45 of the semantic conventions. Their own package would
// make users upgrade OpenTelemetry.
const (
	systemKey    attribute.Key = "rpc.system.name"
	methodKey    attribute.Key = "rpc.method"
	statusKey    attribute.Key = "rpc.status_code"
	errorTypeKey attribute.Key = "error.type"
	addressKey   attribute.Key = "server.address"
	portKey      attribute.Key = "server.port"
)

// A method is what the calls of one method share. It is also the observation of each
// call whose span is not sampled, which therefore allocates none.
type method struct {
	recorder         *recorder
	kept             bool // it is in the recorder's cache
	spanName         string
	spanOptions      []trace.SpanStartOption
	metricAttributes []attribute.KeyValue
	byStatus         series.ByStatus // of calls that have no server's address
}

// A route is a method at one server, which a client's metric tells apart.
type route struct {
	method *method
	server string
}

func (m *method) observation(span trace.Span) observe.Observation {
	if span.IsRecording() {
		return &tracedCall{m, span}
	}
	return m
}

// End implements observe.Observation.
func (m *method) End(ctx context.Context, outcome observe.Outcome) {
	r := m.recorder
	if !r.duration.Enabled(ctx) {
		return
	}
	// A method that is not kept serves one call, so its own sets do for any server.
	at, sets := route{m, outcome.Server}, &m.byStatus
	if m.kept && at.server != "" {
		sets = r.routes.Get(at, func(route) *series.ByStatus { return new(series.ByStatus) })
	}
	r.duration.Record(ctx, outcome.Elapsed.Seconds(), sets.Get(status.Code(outcome.Err), at.attributes)...)
}

func (at route) attributes(code codes.Code) []attribute.KeyValue {
	name := series.StatusName(code)
	ending := []attribute.KeyValue{statusKey.String(name)}
	if at.method.recorder.isError(code) {
		ending = append(ending, errorTypeKey.String(name))
	}
	return slices.Concat(at.method.metricAttributes, addressAttributes(at.server), ending)
}

// A tracedCall is a call whose span is being recorded.
type tracedCall struct {
	method *method
	span   trace.Span
}

// End implements observe.Observation.
func (c *tracedCall) End(ctx context.Context, outcome observe.Outcome) {
	st := status.Convert(outcome.Err)
	if c.method.recorder.isError(st.Code()) {
		c.span.SetStatus(otelcodes.Error, st.Message())
	}
	c.span.SetAttributes(append(addressAttributes(outcome.Server), statusKey.String(series.StatusName(st.Code())))...)
	c.span.End()
	c.method.End(ctx, outcome)
}

// addressAttributes describes a server's address, which need not have a port.
func addressAttributes(address string) []attribute.KeyValue {
	if address == "" {
		return nil
	}
	host, portText, err := net.SplitHostPort(address)
	if err != nil {
		return []attribute.KeyValue{addressKey.String(address)}
	}
	port, err := strconv.Atoi(portText)
	if err != nil {
		return []attribute.KeyValue{addressKey.String(host)}
	}
	return []attribute.KeyValue{addressKey.String(host), portKey.Int(port)}
}
