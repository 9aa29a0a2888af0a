package grpcstack

import (
	"context"
	"crypto/tls"
	"io"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/gen/grpcpb"
	"github.com/godwit/godwit/cmd/bench/internal/gen/pb"
)

// ClientConn is a client connection of either stack.
type ClientConn interface {
	grpc.ClientConnInterface
	io.Closer
}

// NewClient puts the generated stubs on a connection.
func NewClient(conn ClientConn) contestant.Client {
	echo, flex := grpcpb.NewEchoClient(conn), grpcpb.NewFlexServiceClient(conn)
	return contestant.Client{
		Echo: func(ctx context.Context, request *pb.Message) (*pb.Message, error) {
			return echo.Unary(ctx, request)
		},
		Flex: func(ctx context.Context, request *pb.FlexRequest) (*pb.FlexReply, error) {
			return flex.NormalRPC(ctx, request)
		},
		Bidi:  func(ctx context.Context) (contestant.Stream, error) { return echo.Bidi(ctx) },
		List:  lister(conn),
		Close: conn.Close,
	}
}

// Credentials are plaintext if config is nil.
func Credentials(config *tls.Config) credentials.TransportCredentials {
	if config == nil {
		return insecure.NewCredentials()
	}
	return credentials.NewTLS(config)
}
