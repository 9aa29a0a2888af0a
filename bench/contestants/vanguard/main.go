// Command vanguard is the vanguard contestant, in front of connect-go handlers. Those
// take JSON, which spares it a conversion to protobuf and back.
package main

import (
	"net"
	"net/http"

	"connectrpc.com/connect"
	"connectrpc.com/vanguard"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
	"github.com/godwit/godwit/cmd/bench/internal/httpstack"
	"github.com/godwit/godwit/cmd/bench/internal/storefront"
)

func main() { contestant.Main(contestant.Stack{Serve: serve}) }

func serve(listener net.Listener, setup contestant.Setup) error {
	const path = "/shop.v1.Storefront/"
	service, mux := storefront.New(), http.NewServeMux()
	mux.Handle(path+"GetOrder", connect.NewUnaryHandlerSimple(path+"GetOrder", service.GetOrder))
	mux.Handle(path+"Echo", connect.NewUnaryHandlerSimple(path+"Echo", service.Echo))
	transcoder, err := vanguard.NewTranscoder([]*vanguard.Service{vanguard.NewService(path, mux)})
	if err != nil {
		return err
	}
	return httpstack.Serve(listener, setup.TLS, transcoder)
}
