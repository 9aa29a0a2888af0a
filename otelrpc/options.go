package otelrpc

import (
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc/stats"
)

// An Option configures a handler.
type Option interface {
	apply(*config)
}

type option func(*config)

func (f option) apply(c *config) { f(c) }

type config struct {
	tracerProvider trace.TracerProvider
	meterProvider  metric.MeterProvider
	propagator     propagation.TextMapPropagator
	filter         func(*stats.RPCTagInfo) bool
	public         bool

	spanAttributes, metricAttributes []attribute.KeyValue
}

func newConfig(options []Option) config {
	var c config
	for _, o := range options {
		o.apply(&c)
	}
	if c.tracerProvider == nil {
		c.tracerProvider = otel.GetTracerProvider()
	}
	if c.meterProvider == nil {
		c.meterProvider = otel.GetMeterProvider()
	}
	if c.propagator == nil {
		c.propagator = otel.GetTextMapPropagator()
	}
	return c
}

// WithTracerProvider sets where spans go. The default, and nil, is the global provider.
func WithTracerProvider(provider trace.TracerProvider) Option {
	return option(func(c *config) { c.tracerProvider = provider })
}

// WithMeterProvider sets where metrics go. The default, and nil, is the global provider.
func WithMeterProvider(provider metric.MeterProvider) Option {
	return option(func(c *config) { c.meterProvider = provider })
}

// WithPropagators sets how a trace is written in metadata. The default, and nil, is
// the global propagator, which carries nothing until the program sets it.
func WithPropagators(propagator propagation.TextMapPropagator) Option {
	return option(func(c *config) { c.propagator = propagator })
}

// WithFilter records only the calls for which keep returns true. The others still
// pass on their caller's trace. It takes the filters of otelgrpc's package filters.
func WithFilter(keep func(*stats.RPCTagInfo) bool) Option {
	return option(func(c *config) { c.filter = keep })
}

// WithPublicEndpoint makes a server start a new trace for each call, with a link to
// the caller's, so that untrusted callers cannot decide what is sampled. A client's
// spans are always children of their context's.
func WithPublicEndpoint() Option {
	return option(func(c *config) { c.public = true })
}

// WithSpanAttributes gives every span these attributes too. It replaces an earlier use.
func WithSpanAttributes(attributes ...attribute.KeyValue) Option {
	return option(func(c *config) { c.spanAttributes = attributes })
}

// WithMetricAttributes gives every measurement these attributes too. It adds to an earlier use.
func WithMetricAttributes(attributes ...attribute.KeyValue) Option {
	return option(func(c *config) { c.metricAttributes = append(c.metricAttributes, attributes...) })
}
