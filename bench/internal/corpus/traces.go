package corpus

import (
	"fmt"
	"time"

	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	resourcepb "go.opentelemetry.io/proto/otlp/resource/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
)

// Traces returns new copies of the OTLP trace batches, of 24 to 64 KB each.
func Traces() []*collectorpb.ExportTraceServiceRequest {
	const largestSpan = 2000
	d := newDice(2)
	var batches []*collectorpb.ExportTraceServiceRequest
	for _, size := range d.sizes(24_000, 64_000-largestSpan) {
		batch := new(collectorpb.ExportTraceServiceRequest)
		services := d.between(1, 3)
		for range services {
			batch.ResourceSpans = append(batch.ResourceSpans, d.service(size/services))
		}
		batches = append(batches, batch)
	}
	return batches
}

// service returns one service's spans, of at least size bytes.
func (d dice) service(size int) *tracepb.ResourceSpans {
	name := d.pick("checkout", "catalogue", "payments", "search", "gateway", "shipping")
	scope := &tracepb.ScopeSpans{Scope: &commonpb.InstrumentationScope{Name: "example.com/" + name + "/tracing", Version: "1.4.0"}}
	service := &tracepb.ResourceSpans{
		Resource: &resourcepb.Resource{Attributes: []*commonpb.KeyValue{
			text("service.name", name),
			text("service.instance.id", d.uuid()),
			text("k8s.pod.name", name+"-"+d.hex(10)),
			text("cloud.region", d.pick("eu-west-1", "us-east-2", "ap-south-1")),
			text("telemetry.sdk.language", d.pick("go", "java", "python")),
			integer("process.pid", d.between(1, 60_000)),
		}},
		ScopeSpans: []*tracepb.ScopeSpans{scope},
	}
	var parent *tracepb.Span
	for filled := proto.Size(service); filled < size; {
		if d.chance(20) {
			parent = nil
		}
		span := d.span(parent)
		scope.Spans = append(scope.Spans, span)
		filled += proto.Size(span)
		parent = span
	}
	return service
}

// span starts a new trace if it has no parent.
func (d dice) span(parent *tracepb.Span) *tracepb.Span {
	start := d.after(epoch, time.Minute)
	span := &tracepb.Span{
		TraceId:           d.bytes(16),
		SpanId:            d.bytes(8),
		Flags:             1,
		StartTimeUnixNano: uint64(start.UnixNano()),
		EndTimeUnixNano:   uint64(d.after(start, time.Second).UnixNano()),
		Status:            new(tracepb.Status),
	}
	if parent != nil {
		span.TraceId = parent.GetTraceId()
		span.ParentSpanId = parent.GetSpanId()
	}
	if parent == nil || d.chance(40) {
		d.describeRequest(span)
	} else {
		d.describeQuery(span)
	}
	for range d.between(0, 3) {
		span.Attributes = append(span.Attributes, d.customAttribute())
	}
	if d.chance(15) {
		message := d.words(4, 16)
		span.Status = &tracepb.Status{Code: tracepb.Status_STATUS_CODE_ERROR, Message: message}
		span.Events = []*tracepb.Span_Event{{
			Name:         "exception",
			TimeUnixNano: span.GetEndTimeUnixNano(),
			Attributes:   []*commonpb.KeyValue{text("exception.type", "TimeoutError"), text("exception.message", message)},
		}}
	}
	if d.chance(5) {
		span.Links = []*tracepb.Span_Link{{TraceId: d.bytes(16), SpanId: d.bytes(8)}}
	}
	return span
}

func (d dice) describeRequest(span *tracepb.Span) {
	method := d.pick("GET", "GET", "POST", "PUT", "DELETE")
	route := "/v1/" + d.pick("orders", "carts", "products", "customers")
	span.Name = method + " " + route + "/{id}"
	span.Kind = tracepb.Span_SPAN_KIND_SERVER
	span.Attributes = []*commonpb.KeyValue{
		text("http.request.method", method),
		text("http.route", route+"/{id}"),
		text("url.path", route+"/"+d.hex(12)),
		text("client.address", fmt.Sprintf("192.0.2.%d", d.IntN(256))),
		integer("http.response.status_code", 200+100*d.IntN(4)),
		integer("http.response.body.size", d.IntN(200_000)),
	}
}

func (d dice) describeQuery(span *tracepb.Span) {
	table := d.pick("orders", "order_lines", "stock", "customers")
	span.Name = "SELECT " + table
	span.Kind = tracepb.Span_SPAN_KIND_CLIENT
	span.Attributes = []*commonpb.KeyValue{
		text("db.system.name", "postgresql"),
		text("db.query.text", fmt.Sprintf("SELECT id, %s FROM %s WHERE %s = $1", d.words(1, 6), table, d.words(1, 1))),
		text("server.address", fmt.Sprintf("db-%d.example.com", d.IntN(8))),
		integer("db.response.returned_rows", d.IntN(500)),
	}
}

func (d dice) customAttribute() *commonpb.KeyValue {
	value := new(commonpb.AnyValue)
	switch d.IntN(4) {
	case 0:
		value.Value = &commonpb.AnyValue_BoolValue{BoolValue: d.chance(50)}
	case 1:
		value.Value = &commonpb.AnyValue_DoubleValue{DoubleValue: d.Float64()}
	case 2:
		list := new(commonpb.ArrayValue)
		for range d.between(1, 3) {
			list.Values = append(list.Values, textValue(d.words(1, 1)))
		}
		value.Value = &commonpb.AnyValue_ArrayValue{ArrayValue: list}
	default:
		value = textValue(d.words(1, 4))
	}
	return &commonpb.KeyValue{Key: "app." + d.words(1, 1), Value: value}
}

func textValue(value string) *commonpb.AnyValue {
	return &commonpb.AnyValue{Value: &commonpb.AnyValue_StringValue{StringValue: value}}
}

func text(key, value string) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: textValue(value)}
}

func integer(key string, value int) *commonpb.KeyValue {
	return &commonpb.KeyValue{Key: key, Value: &commonpb.AnyValue{Value: &commonpb.AnyValue_IntValue{IntValue: int64(value)}}}
}
