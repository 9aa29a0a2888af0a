// Command twirp is the Twirp contestant, on net/http. Its client speaks HTTP/1.1.
package main

import (
	"context"
	"crypto/tls"
	"net"
	"net/http"

	"github.com/twitchtv/twirp"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/gen/pb"
	"github.com/godwit/godwit/cmd/bench/internal/gen/twirp/echopb"
	"github.com/godwit/godwit/cmd/bench/internal/gen/twirp/flexpb"
	"github.com/godwit/godwit/cmd/bench/internal/httpstack"
)

type echo struct{ contestant.Service }

func (e echo) Get(ctx context.Context, request *pb.Message) (*pb.Message, error) {
	return e.Unary(ctx, request)
}

// Twirp's generator turns streaming methods into unary ones.
var errNoStreams = twirp.Unimplemented.Error("Twirp has no streams")

func (echo) ServerStream(context.Context, *pb.Message) (*pb.Message, error) { return nil, errNoStreams }
func (echo) ClientStream(context.Context, *pb.Message) (*pb.Message, error) { return nil, errNoStreams }
func (echo) Bidi(context.Context, *pb.Message) (*pb.Message, error)         { return nil, errNoStreams }

func main() {
	contestant.Main(contestant.Stack{Serve: serve, Dial: dial, Multiplexes: func() bool { return false }})
}

func serve(listener net.Listener, setup contestant.Setup) error {
	mux := http.NewServeMux()
	mux.Handle(echopb.EchoPathPrefix, echopb.NewEchoServer(echo{setup.Service}))
	mux.Handle(flexpb.FlexServicePathPrefix, flexpb.NewFlexServiceServer(setup.Service))
	return httpstack.Serve(listener, setup.TLS, mux)
}

func dial(address string, config *tls.Config) (contestant.Client, error) {
	client, baseURL := httpstack.NewClient(address, config, false)
	return contestant.Client{
		Echo:  echopb.NewEchoProtobufClient(baseURL, client).Unary,
		Flex:  flexpb.NewFlexServiceProtobufClient(baseURL, client).NormalRPC,
		Close: func() error { client.CloseIdleConnections(); return nil },
	}, nil
}
