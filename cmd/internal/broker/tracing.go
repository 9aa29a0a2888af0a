package broker

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	otelcodes "go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

const (
	traceParent = "traceparent"
	traceState  = "tracestate"
)

type operation struct {
	name string
	kind trace.SpanKind
}

var (
	connectSpan   = operation{"connect", trace.SpanKindServer}
	subscribeSpan = operation{"subscribe", trace.SpanKindServer}
	publishSpan   = operation{"publish", trace.SpanKindProducer}
	deliverSpan   = operation{"deliver", trace.SpanKindConsumer}
)

// startSpan continues the trace in a message's headers, or else the one in the
// call's metadata. It returns nil when tracing is off.
func (p *Proxy) startSpan(ctx context.Context, op operation, destination string, headers map[string]string) trace.Span {
	if p.config.Tracer == nil {
		return nil
	}
	if headers[traceParent] == "" {
		headers = map[string]string{
			traceParent: strings.Join(metadata.ValueFromIncomingContext(ctx, traceParent), ","),
			traceState:  strings.Join(metadata.ValueFromIncomingContext(ctx, traceState), ","),
		}
	}
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier(headers))
	_, span := p.config.Tracer.Start(ctx, op.name, trace.WithSpanKind(op.kind))
	if destination != "" {
		span.SetAttributes(attribute.String("messaging.destination.name", destination))
	}
	return span
}

// endSpan records only an error's code: a broker's own words may name the user.
func endSpan(span trace.Span, err error) {
	if span == nil {
		return
	}
	if err != nil {
		span.SetStatus(otelcodes.Error, status.Code(err).String())
	}
	span.End()
}

// traceDelivery makes the consumer's work a child of the delivery's span.
func (p *Proxy) traceDelivery(source string, headers map[string]string) {
	span := p.startSpan(context.Background(), deliverSpan, source, headers)
	if span == nil {
		return
	}
	headers[traceState] = ""
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), span), propagation.MapCarrier(headers))
	span.End()
}
