// Command godwitrest is the Godwit contestant of the REST rows, with default options.
package main

import (
	"net"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/gen/storefrontpb"
	"github.com/godwit/godwit/cmd/bench/internal/storefront"
	"github.com/godwit/godwit/rest"
)

func main() { contestant.Main(contestant.Stack{Serve: serve}) }

func serve(listener net.Listener, setup contestant.Setup) error {
	options := []godwit.ServerOption{rest.ServerOption()}
	if setup.TLS != nil {
		options = append(options, godwit.TLSConfig(setup.TLS))
	}
	server := godwit.NewServer(options...)
	storefrontpb.RegisterStorefrontServer(server, storefront.New())
	return server.Serve(listener)
}
