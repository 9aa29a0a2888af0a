package grpcstack

import (
	"context"
	"crypto/subtle"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
)

// Authorization is the value of the authorization header that Authenticate accepts.
const Authorization = "Bearer benchmark"

// Authenticate refuses calls without the suites' token. It copies the whole
// metadata map to find it, as most interceptors in use do.
func Authenticate(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	md, _ := metadata.FromIncomingContext(ctx)
	values := md.Get("authorization")
	if len(values) != 1 || subtle.ConstantTimeCompare([]byte(values[0]), []byte(Authorization)) != 1 {
		return nil, status.Errorf(codes.Unauthenticated, "send authorization: %s", Authorization)
	}
	return handler(ctx, request)
}
