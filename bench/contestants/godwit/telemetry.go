//go:build !minimal

package main

import (
	"flag"

	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/cmd/bench/internal/grpcstack"
	"github.com/godwit/godwit/otelrpc"
)

var ownTelemetry = flag.Bool("otelrpc", false, "with --production, record traces and metrics with otelrpc instead of otelgrpc")

func newTelemetry() (stats.Handler, error) {
	if !*ownTelemetry {
		return grpcstack.Telemetry()
	}
	sdk := grpcstack.NewSDK()
	return otelrpc.NewServerHandler(
		otelrpc.WithTracerProvider(sdk.Traces),
		otelrpc.WithMeterProvider(sdk.Metrics),
		otelrpc.WithPropagators(sdk.Propagator),
	), nil
}
