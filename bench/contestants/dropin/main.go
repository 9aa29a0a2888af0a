// Command dropin is the grpc-go contestant with its two lines changed to
// godwit.Serve and godwit.NewClientConn.
package main

import (
	"crypto/tls"
	"net"

	"google.golang.org/grpc"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/grpcstack"
)

func main() {
	contestant.Main(contestant.Stack{Serve: serve, Dial: dial, Multiplexes: func() bool { return true }})
}

func serve(listener net.Listener, setup contestant.Setup) error {
	var options []grpc.ServerOption
	if setup.TLS != nil {
		options = append(options, grpc.Creds(grpcstack.Credentials(setup.TLS)))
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
	// Without this check, grpc-go's own figures could pass for Godwit's.
	if err := godwit.CheckServer(server); err != nil {
		return err
	}
	return godwit.Serve(server, listener)
}

func dial(address string, config *tls.Config) (contestant.Client, error) {
	conn, err := godwit.NewClientConn(address, grpc.WithTransportCredentials(grpcstack.Credentials(config)))
	if err != nil {
		return contestant.Client{}, err
	}
	if _, err := godwit.ClientOf(conn); err != nil {
		return contestant.Client{}, err
	}
	return grpcstack.NewClient(conn), nil
}
