package otelmetrics

import (
	"context"

	"go.opentelemetry.io/otel/metric"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/observe"
)

// ServerOption makes a server record these metrics with provider, or with the
// global provider if that is nil:
//
//	grpc.server.call.started
//	grpc.server.call.duration
//	grpc.server.call.sent_total_compressed_message_size
//	grpc.server.call.rcvd_total_compressed_message_size
//
// The grpc.method attribute is "other" for a method that is not registered.
func ServerOption(provider metric.MeterProvider) godwit.ServerOption {
	observer := serverObserver{newRecorder(newMeter(provider), "server", "call")}
	return godwit.StatsHandler(observe.NewHandler(observer))
}

type serverObserver struct{ *recorder }

// Begin implements observe.Observer.
func (s serverObserver) Begin(ctx context.Context, call observe.Call) (context.Context, observe.Observation) {
	key := labelKey{method: otherMethod}
	if call.Known {
		key.method = call.FullMethodName
	}
	l := s.labelsOf(key)
	l.begin(ctx)
	return ctx, l
}
