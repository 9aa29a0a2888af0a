//go:build minimal

package main

import (
	"google.golang.org/grpc/stats"

	"github.com/godwit/godwit/cmd/bench/internal/grpcstack"
)

func newTelemetry() (stats.Handler, error) { return grpcstack.Telemetry() }
