// Command drpc is the drpc contestant. A drpc connection carries one call at a
// time, so each caller gets its own, as drpcpool would give it.
package main

import (
	"context"
	"crypto/tls"
	"errors"
	"net"

	"storj.io/drpc/drpcconn"
	"storj.io/drpc/drpcmux"
	"storj.io/drpc/drpcserver"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/gen/drpcpb"
)

type echo struct {
	contestant.Service
	*unimplemented
}

// unimplemented is one level deeper than Service, whose methods therefore win.
type unimplemented struct {
	drpcpb.DRPCEchoUnimplementedServer
}

func main() {
	contestant.Main(contestant.Stack{Serve: serve, Dial: dial, Multiplexes: func() bool { return false }})
}

func serve(listener net.Listener, setup contestant.Setup) error {
	mux := drpcmux.New()
	err := errors.Join(
		drpcpb.DRPCRegisterEcho(mux, echo{setup.Service, new(unimplemented)}),
		drpcpb.DRPCRegisterFlexService(mux, setup.Service),
	)
	if err != nil {
		return err
	}
	if setup.TLS != nil {
		listener = tls.NewListener(listener, setup.TLS)
	}
	return drpcserver.New(mux).Serve(context.Background(), listener)
}

func dial(address string, config *tls.Config) (contestant.Client, error) {
	socket, err := net.Dial("tcp", address)
	if err != nil {
		return contestant.Client{}, err
	}
	if config != nil {
		socket = tls.Client(socket, config)
	}
	conn := drpcconn.New(socket)
	return contestant.Client{
		Echo:  drpcpb.NewDRPCEchoClient(conn).Unary,
		Flex:  drpcpb.NewDRPCFlexServiceClient(conn).NormalRPC,
		Close: conn.Close,
	}, nil
}
