//go:build minimal

package grpcstack

import (
	"context"

	"google.golang.org/grpc"
)

// The minimal build exists to be weighed, so it has only the services that every stack has.

func registerRealistic(grpc.ServiceRegistrar) {}

func lister(ClientConn) func(context.Context) error { return nil }
