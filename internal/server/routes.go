package server

import (
	"net/http"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/connect"
	"github.com/godwit/godwit/internal/protocol/grpcweb"
	"github.com/godwit/godwit/internal/protocol/route"
	"github.com/godwit/godwit/internal/protocol/twirp"
	"github.com/godwit/godwit/internal/server/call"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/httphandler"
)

// addRoutes gives config the protocols beside gRPC, and the HTTP handler.
func (s *Server) addRoutes(config *call.Config) {
	web := &s.config.Web
	if len(web.Protocols) > 0 {
		for name, options := range web.JSON {
			config.JSON[name] = codec.NewJSON(options)
		}
	}
	if web.NewREST != nil {
		host := protocol.Host{JSON: config.JSON[protocol.REST], JSONOptions: web.JSON[protocol.REST], Logger: config.Logger, Crash: config.Crash}
		if config.BatchAllocation {
			host.JSON = codec.Batched(host.JSON)
		}
		s.rest = web.NewREST(host)
	}
	protocols, isCall := web.protocolServers(config, s.rest)
	if web.Handler == nil {
		protocols = append(protocols, web.refusals(s.rest)...)
	}
	if policy := web.CORS; policy != nil {
		for i, p := range protocols {
			protocols[i] = policy.Wrap(p)
		}
		protocols = slices.Insert(protocols, 0, policy.Preflight(isCall))
	}
	for _, p := range protocols {
		config.Protocols = append(config.Protocols, route.Announce(&s.AltSvc, p))
	}
	if web.Handler != nil {
		config.Fallback = &httphandler.Handler{
			Handler: route.AnnounceHandler(&s.AltSvc, route.Mount(web.Handler)), Server: &http.Server{Handler: web.Handler}, Logger: config.Logger,
		}
		config.FallbackTakesGRPC = config.Unknown == nil
	}
}

// refusals returns what answers the requests that nothing claims, on a server with no HTTP handler.
func (w *Web) refusals(rest protocol.Routed) []protocol.Server {
	var refusals []protocol.Server
	if rest != nil && w.speaks(protocol.Twirp) {
		refusals = append(refusals, w.newTwirp(true))
	}
	if rest != nil {
		refusals = append(refusals, rest.NotFound())
	}
	return append(refusals, route.Refuse{})
}

func (w *Web) newTwirp(strays bool) *twirp.Server {
	return twirp.NewServer(w.TwirpPrefix, strays, w.speaks(protocol.Connect))
}

// protocolServers returns the protocols in the order in which they are offered a
// request, and a test for the paths that are theirs. A method that is not
// registered is left to the HTTP handler, which may be another RPC server,
// unless there is an UnknownServiceHandler.
func (w *Web) protocolServers(config *call.Config, rest protocol.Routed) ([]protocol.Server, func(*stream.Head, protocol.Methods) bool) {
	var (
		protocols   []protocol.Server
		twirpServer *twirp.Server
	)
	alone, proxy := w.Handler == nil, config.Unknown != nil
	if w.speaks(protocol.GRPCWeb) {
		protocols = append(protocols, grpcweb.NewServer(func(name string) bool {
			return codec.Lookup(name) != nil || config.Codec != nil // as in gRPC, a forced codec takes any name
		}, alone || proxy))
	}
	if w.speaks(protocol.Twirp) {
		twirpServer = w.newTwirp(alone && rest == nil) // A rule may lie under the prefix.
		protocols = append(protocols, twirpServer)
	}
	if w.speaks(protocol.Connect) {
		protocols = append(protocols, connect.NewServer(func(name string) bool {
			return codec.Lookup(name) != nil || config.Codec != nil && config.Codec.Name() == name
		}, proxy))
	}
	if rest != nil {
		protocols = append(protocols, rest) // A wide rule must not take the other protocols' paths.
	}
	return protocols, func(head *stream.Head, methods protocol.Methods) bool {
		_, known := methods.Lookup(protocol.PathOf(head))
		if !known && twirpServer != nil {
			method, under := twirpServer.Method(head)
			_, known = methods.Lookup(method)
			known = known && under
		}
		if known || alone || rest != nil && rest.Claims(head, methods) {
			return true
		}
		// A method that is not registered shows only in the headers that the page asks to send.
		asked := strings.ToLower(head.Get("access-control-request-headers"))
		return proxy && (strings.Contains(asked, "x-grpc-web") || strings.Contains(asked, "connect-protocol-version"))
	}
}
