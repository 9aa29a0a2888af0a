// Command grpcgo is the grpc-go contestant: stock, tuned, or behind net/http.
package main

import (
	"crypto/tls"
	"flag"
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/mem"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/grpcstack"
	"github.com/godwit/godwit/cmd/bench/internal/httpstack"
)

const (
	// A stream that finds no idle worker gets a new goroutine, so there are
	// more workers than most scenarios have calls in flight.
	streamWorkers = 256
	streamWindow  = 4 << 20
	connWindow    = 16 << 20
)

var (
	tuned     = flag.Bool("tuned", false, "use stream workers and large static windows")
	serveHTTP = flag.Bool("servehttp", false, "serve through net/http and Server.ServeHTTP")
	noPool    = flag.Bool("no-pool", false, "turn off the reuse of transport buffers")
)

func main() {
	contestant.Main(contestant.Stack{Serve: serve, Dial: dial, Multiplexes: func() bool { return true }})
}

func serve(listener net.Listener, setup contestant.Setup) error {
	var options []grpc.ServerOption
	if setup.TLS != nil && !*serveHTTP {
		options = append(options, grpc.Creds(grpcstack.Credentials(setup.TLS)))
	}
	if *tuned {
		options = append(options, grpc.NumStreamWorkers(streamWorkers),
			grpc.StaticStreamWindowSize(streamWindow), grpc.StaticConnWindowSize(connWindow))
	}
	if *noPool {
		options = append(options, experimental.BufferPool(mem.NopBufferPool{}))
	}
	if *grpcstack.Production {
		telemetry, err := grpcstack.Telemetry()
		if err != nil {
			return err
		}
		options = append(options, grpc.StatsHandler(telemetry), grpc.UnaryInterceptor(grpcstack.Authenticate))
	}
	server := grpc.NewServer(options...)
	grpcstack.Register(server, setup.Service)
	if *serveHTTP {
		return httpstack.Serve(listener, setup.TLS, server)
	}
	return server.Serve(listener)
}

func dial(address string, config *tls.Config) (contestant.Client, error) {
	options := []grpc.DialOption{grpc.WithTransportCredentials(grpcstack.Credentials(config))}
	if *tuned {
		options = append(options, grpc.WithStaticStreamWindowSize(streamWindow), grpc.WithStaticConnWindowSize(connWindow))
	}
	if *noPool {
		options = append(options, experimental.WithBufferPool(mem.NopBufferPool{}))
	}
	conn, err := grpc.NewClient(address, options...)
	if err != nil {
		return contestant.Client{}, err
	}
	return grpcstack.NewClient(conn), nil
}
