// Command gateway is the grpc-gateway contestant: its mux and a grpc-go server in one process.
package main

import (
	"context"
	"flag"
	"log"
	"net"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	gatewaypb "github.com/godwit/godwit/cmd/bench/internal/gen/gateway"
	"github.com/godwit/godwit/cmd/bench/internal/gen/storefrontpb"
	"github.com/godwit/godwit/cmd/bench/internal/httpstack"
	"github.com/godwit/godwit/cmd/bench/internal/storefront"
)

var direct = flag.Bool("direct", false, "call the service without gRPC, and so without interceptors or streams")

func main() { contestant.Main(contestant.Stack{Serve: serve}) }

func serve(listener net.Listener, setup contestant.Setup) error {
	mux := runtime.NewServeMux()
	if err := register(context.Background(), mux); err != nil {
		return err
	}
	return httpstack.Serve(listener, setup.TLS, mux)
}

func register(ctx context.Context, mux *runtime.ServeMux) error {
	if *direct {
		return gatewaypb.RegisterStorefrontHandlerServer(ctx, mux, storefront.New())
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	backend := grpc.NewServer()
	storefrontpb.RegisterStorefrontServer(backend, storefront.New())
	go func() { log.Fatal(backend.Serve(listener)) }()
	options := []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}
	return gatewaypb.RegisterStorefrontHandlerFromEndpoint(ctx, mux, listener.Addr().String(), options)
}
