package clientdiff_test

import (
	"net"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/godwit/godwit"
)

// A form is a way to make a client or a server.
type form string

const (
	stock    form = "grpc-go"
	native   form = "native"   // godwit.NewClient or godwit.NewServer
	dropIn   form = "drop-in"  // godwit.NewClientConn or godwit.Serve
	grpcConn form = "GRPCConn" // a native client as a *grpc.ClientConn
)

func (f form) keepsStockHabits() bool { return f == stock || f == dropIn }

// A pairing is a client and its servers. Two native ends use the lean transport.
type pairing struct{ client, server form }

func (p *play) startServer(listener net.Listener, creds credentials.TransportCredentials, handler grpc.StreamHandler) {
	if p.server == native {
		server := godwit.NewServer(godwit.Creds(creds), godwit.UnknownServiceHandler(handler), godwit.Protocols(godwit.Lean))
		go func() { _ = server.Serve(listener) }()
		p.Cleanup(server.GracefulStop)
		return
	}
	server := grpc.NewServer(grpc.Creds(creds), grpc.UnknownServiceHandler(handler))
	p.Cleanup(server.GracefulStop)
	if p.server == stock {
		go func() { _ = server.Serve(listener) }()
		return
	}
	p.must(godwit.CheckServer(server))
	go func() { _ = godwit.Serve(server, listener) }()
}

func (p *play) newClient(target string, opts []option) (conn, error) {
	var (
		theirs []grpc.DialOption
		ours   []godwit.DialOption
	)
	for _, o := range opts {
		theirs = append(theirs, o.stock)
		ours = append(ours, o.ours)
	}
	if p.server == native {
		ours = append(ours, godwit.WithLean())
	}
	switch p.client {
	case native:
		return godwit.NewClient(target, ours...)
	case grpcConn:
		cc, err := godwit.NewClient(target, ours...)
		if err != nil {
			return nil, err
		}
		return cc.GRPCConn()
	case dropIn:
		cc, err := godwit.NewClientConn(target, theirs...)
		if err != nil {
			return nil, err
		}
		_, err = godwit.ClientOf(cc)
		p.must(err) // A client that was left to grpc-go would prove nothing.
		return cc, nil
	default:
		return grpc.NewClient(target, theirs...)
	}
}
