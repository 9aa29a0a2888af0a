// Command godwit is the Godwit contestant. With no flags its server and client
// have default options.
package main

import (
	"crypto/tls"
	"errors"
	"flag"
	"net"
	"net/http"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/grpcstack"
	"github.com/godwit/godwit/cmd/bench/internal/httpstack"
)

var (
	lean      = flag.Bool("lean", false, "offer, or call over, the lean transport")
	all       = flag.Bool("all", false, "serve every protocol, and an ordinary HTTP route")
	reuse     = flag.Bool("reuse", false, "return messages to vtprotobuf's pools; needs the vtproto build")
	batch     = flag.Bool("batch", false, "decode requests, or replies, with batch allocation")
	serveHTTP = flag.Bool("servehttp", false, "serve through net/http, with the server as an http.Handler")
	useHTTP3  = flag.Bool("http3", false, "serve, or call over, HTTP/3; use with --tls")
)

var errHTTP3NeedsTLS = errors.New("--http3 needs --tls")

func main() {
	contestant.Main(contestant.Stack{Serve: serve, Dial: dial, Multiplexes: func() bool { return true }})
}

func serve(listener net.Listener, setup contestant.Setup) error {
	options, err := serverOptions(setup)
	if err != nil {
		return err
	}
	server := godwit.NewServer(options...)
	grpcstack.Register(server, setup.Service)
	switch {
	case *useHTTP3 && setup.TLS == nil:
		return errHTTP3NeedsTLS
	case *useHTTP3:
		return serveHTTP3(server, listener, setup.TLS)
	case *serveHTTP:
		return httpstack.Serve(listener, setup.TLS, server)
	}
	return server.Serve(listener)
}

func serverOptions(setup contestant.Setup) ([]godwit.ServerOption, error) {
	var options []godwit.ServerOption
	if setup.TLS != nil && !*serveHTTP {
		options = append(options, godwit.TLSConfig(setup.TLS))
	}
	if *lean {
		options = append(options, godwit.Protocols(godwit.Lean))
	}
	if *all {
		routes := http.NewServeMux()
		routes.HandleFunc(httpstack.RoutePrefix, httpstack.Route)
		options = append(options, godwit.HTTPHandler(routes), godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.Lean))
	}
	if *reuse {
		if !contestant.HasPools() {
			return nil, errors.New("--reuse needs a build with the vtproto tag")
		}
		options = append(options, godwit.ReuseMessages())
	}
	if *batch {
		options = append(options, godwit.BatchAllocation())
	}
	if *grpcstack.Production {
		telemetry, err := newTelemetry()
		if err != nil {
			return nil, err
		}
		options = append(options, godwit.StatsHandler(telemetry), godwit.UnaryInterceptor(grpcstack.Authenticate))
	}
	return options, nil
}

func dial(address string, config *tls.Config) (contestant.Client, error) {
	options := []godwit.DialOption{godwit.WithTransportCredentials(grpcstack.Credentials(config))}
	if *useHTTP3 {
		if config == nil {
			return contestant.Client{}, errHTTP3NeedsTLS
		}
		transport, err := http3Transport(config)
		if err != nil {
			return contestant.Client{}, err
		}
		options = []godwit.DialOption{transport}
	}
	if *lean {
		options = append(options, godwit.WithLean())
	}
	if *batch {
		options = append(options, godwit.WithBatchAllocation())
	}
	conn, err := godwit.NewClient(address, options...)
	if err != nil {
		return contestant.Client{}, err
	}
	client := grpcstack.NewClient(conn)
	if *lean {
		client.Check = func() error { return checkLean(conn) }
	}
	return client, nil
}

// checkLean keeps the client's silent fallback to HTTP/2 out of lean's figures.
func checkLean(conn *godwit.ClientConn) error {
	for _, c := range conn.Snapshot().Connections {
		if c.Transport != "lean" {
			return errors.New("--lean: the server made the client fall back to " + c.Transport)
		}
	}
	return nil
}
