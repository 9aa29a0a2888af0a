package godwit

import (
	"net/http"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/call"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/connect"
	"github.com/godwit/godwit/internal/protocol/grpcweb"
	"github.com/godwit/godwit/internal/protocol/route"
	"github.com/godwit/godwit/internal/protocol/twirp"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/nethttp"
)

func (o *serverOptions) speaks(p Protocol) bool { return slices.Contains(o.protocols, p) }

var webProtocols = []Protocol{GRPCWeb, Connect, Twirp, REST}

const needsWeb = " needs GRPCWeb, Connect or Twirp among the Protocols, or rest.ServerOption"

func (o *serverOptions) speaksWeb() bool { return slices.ContainsFunc(webProtocols, o.speaks) }

func (o *serverOptions) allowsOrigins() bool { return len(o.http.origins) > 0 || o.http.anyOrigin }

// checkHTTP reports whether the port takes HTTP/1.1. It refuses an option
// that would have no effect.
func (o *serverOptions) checkHTTP() bool {
	web := o.speaksWeb()
	if o.allowsOrigins() && !web {
		o.refuse("CORS" + needsWeb)
	}
	if o.call.CompressFrom > 0 && !web {
		o.refuse("CompressReplies" + needsWeb)
	}
	o.checkJSON()
	if o.http.twirpPrefix != nil && !o.speaks(Twirp) {
		o.refuse("TwirpPrefix needs Twirp among the Protocols")
	}
	return web || o.http.handler != nil
}

// addRoutes gives config the protocols beside gRPC, and the HTTP handler.
func (s *Server) addRoutes(config *call.Config) {
	o := &s.options
	if o.speaksWeb() {
		for name, p := range publicProtocols {
			config.JSON[name] = codec.NewJSON(o.jsonOptions(p))
		}
	}
	if o.http.newREST != nil {
		host := protocol.Host{JSON: config.JSON[protocol.REST], JSONOptions: o.jsonOptions(REST), Logger: config.Logger, Crash: config.Crash}
		if config.BatchAllocation {
			host.JSON = codec.Batched(host.JSON)
		}
		s.rest = o.http.newREST(host)
	}
	protocols, isCall := o.protocolServers(s.rest)
	if o.http.handler == nil {
		protocols = append(protocols, o.refusals(s.rest)...)
	}
	if o.allowsOrigins() {
		policy := mustPolicy(o.http.origins)
		policy.AnyOrigin = o.http.anyOrigin
		for i, p := range protocols {
			protocols[i] = policy.Wrap(p)
		}
		protocols = slices.Insert(protocols, 0, policy.Preflight(isCall))
	}
	for _, p := range protocols {
		config.Protocols = append(config.Protocols, route.Announce(&s.altSvc, p))
	}
	if o.http.handler != nil {
		config.Fallback = &nethttp.Handler{
			Handler: route.AnnounceHandler(&s.altSvc, route.Mount(o.http.handler)), Server: &http.Server{Handler: o.http.handler}, Logger: config.Logger,
		}
		config.FallbackTakesGRPC = config.Unknown == nil
	}
}

// refusals returns what answers the requests that nothing claims, on a server with no HTTP handler.
func (o *serverOptions) refusals(rest protocol.Routed) []protocol.Server {
	var refusals []protocol.Server
	if rest != nil && o.speaks(Twirp) {
		refusals = append(refusals, o.newTwirp(true))
	}
	if rest != nil {
		refusals = append(refusals, rest.NotFound())
	}
	return append(refusals, route.Refuse{})
}

func (o *serverOptions) newTwirp(strays bool) *twirp.Server {
	prefix := twirp.DefaultPrefix
	if o.http.twirpPrefix != nil {
		prefix = *o.http.twirpPrefix
	}
	return twirp.NewServer(prefix, strays, o.speaks(Connect))
}

// protocolServers returns the protocols in the order in which they are offered a
// request, and a test for the paths that are theirs. A method that is not
// registered is left to the HTTP handler, which may be another RPC server,
// unless there is an UnknownServiceHandler.
func (o *serverOptions) protocolServers(rest protocol.Routed) ([]protocol.Server, func(*stream.Head, protocol.Methods) bool) {
	var (
		protocols   []protocol.Server
		twirpServer *twirp.Server
	)
	alone, proxy := o.http.handler == nil, o.call.Unknown != nil
	if o.speaks(GRPCWeb) {
		protocols = append(protocols, grpcweb.NewServer(func(name string) bool {
			return codec.Lookup(name) != nil || o.call.Codec != nil // as in gRPC, a forced codec takes any name
		}, alone || proxy))
	}
	if o.speaks(Twirp) {
		twirpServer = o.newTwirp(alone && rest == nil) // A rule may lie under the prefix.
		protocols = append(protocols, twirpServer)
	}
	if o.speaks(Connect) {
		protocols = append(protocols, connect.NewServer(func(name string) bool {
			return codec.Lookup(name) != nil || o.call.Codec != nil && o.call.Codec.Name() == name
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

// SetAltSvc sets the Alt-Svc header of the responses that go out over TLS and
// TCP, other than gRPC's; "" removes it. Package http3 sets it while it serves,
// unless it is set already: so call it first to announce an address that the
// server cannot know.
func (s *Server) SetAltSvc(value string) { s.altSvc.Set(value) }

// AltSvc returns the value that was last given to [Server.SetAltSvc].
func (s *Server) AltSvc() string { return s.altSvc.Get() }
