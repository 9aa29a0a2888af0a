// Command connectgo is the connect-go contestant, on net/http.
package main

import (
	"context"
	"crypto/tls"
	"flag"
	"fmt"
	"net"
	"net/http"

	"connectrpc.com/connect/v2"
	"connectrpc.com/connect/v2/connecthttp"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/gen/pb/pbconnect"
	"github.com/godwit/godwit/cmd/bench/internal/httpstack"
)

var protocol = flag.String("protocol", "connect", "the client's protocol: connect, grpc or grpc-web")

// codecOptions is set by the vtproto build.
var codecOptions []connecthttp.Option

type echo struct {
	contestant.Service
	unimplemented
}

// unimplemented is one level deeper than Service, whose methods therefore win.
type unimplemented struct {
	pbconnect.UnimplementedEchoHandler
}

func (echo) Bidi(_ context.Context, stream pbconnect.EchoBidiServerStream) error {
	return contestant.EchoStream(stream.Receive, stream.Send)
}

func main() {
	contestant.Main(contestant.Stack{Serve: serve, Dial: dial, Multiplexes: func() bool { return true }})
}

func serve(listener net.Listener, setup contestant.Setup) error {
	server := connect.NewServer()
	pbconnect.RegisterEchoHandler(server, echo{Service: setup.Service})
	pbconnect.RegisterFlexServiceHandler(server, setup.Service)
	mux := http.NewServeMux()
	// By default connect-go gzips every reply to a client that accepts it,
	// which is work that no other contestant does.
	connecthttp.Mount(mux, server, append(codecOptions, connecthttp.WithCompressors())...)
	mux.HandleFunc(httpstack.RoutePrefix, httpstack.Route)
	return httpstack.Serve(listener, setup.TLS, mux)
}

func dial(address string, config *tls.Config) (contestant.Client, error) {
	options := append([]connecthttp.Option{connecthttp.WithCompressors()}, codecOptions...)
	switch *protocol {
	case "connect":
	case "grpc":
		options = append(options, connecthttp.WithGRPC())
	case "grpc-web":
		options = append(options, connecthttp.WithGRPCWeb())
	default:
		return contestant.Client{}, fmt.Errorf("--protocol: unknown protocol %q", *protocol)
	}
	httpClient, baseURL := httpstack.NewClient(address, config, true)
	client := connect.NewClient(connecthttp.NewTransport(httpClient, baseURL, options...))
	return contestant.Client{
		Echo:  pbconnect.NewEchoClient(client).Unary,
		Flex:  pbconnect.NewFlexServiceClient(client).NormalRPC,
		Close: func() error { httpClient.CloseIdleConnections(); return nil },
	}, nil
}
