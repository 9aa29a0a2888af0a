package godwit

import (
	"net/http"
	"slices"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/cors"
	"github.com/godwit/godwit/internal/protocol/twirp"
)

// httpOptions are what finishWeb turns into the engine's settings for the web.
type httpOptions struct {
	origins     []string
	anyOrigin   bool
	twirpPrefix *string
	json        []jsonChoice
}

// HTTPHandler has h answer every request that is not a call of a registered
// method, over HTTP/1.1 and HTTP/2. It behaves as it would under net/http.
//
// Requests to h pass through no interceptor or stats handler, and no limit on
// calls or messages: h needs its own authentication. To have a REST gateway's
// calls intercepted, give it a client that is connected [WithInProcess].
func HTTPHandler(h http.Handler) ServerOption {
	if h == nil {
		panic("godwit: HTTPHandler is nil") // rather than expose http.DefaultServeMux
	}
	return serverOption(func(o *serverOptions) {
		if o.Web.Handler != nil {
			o.refuse("HTTPHandler was given twice; combine the handlers with an http.ServeMux")
		}
		o.Web.Handler = h
	})
}

// CORS lets web pages from these origins, such as "https://app.example", call
// the server's methods through GRPCWeb, Connect, Twirp and REST, with cookies, and
// read the replies' metadata. It panics for anything that is not an origin; for a
// wildcard, use [CORSAnyOrigin]. It does not apply to the routes of an [HTTPHandler].
func CORS(origins ...string) ServerOption {
	mustPolicy(origins)
	return serverOption(func(o *serverOptions) { o.http.origins = append(o.http.origins, origins...) })
}

// CORSAnyOrigin lets every web page call the server, but without cookies. Origins
// that are also given to [CORS] may still send cookies. Use it only for a public
// API, or one whose callers send a token, because any page can then reach the server
// from inside its visitor's network.
func CORSAnyOrigin() ServerOption {
	return serverOption(func(o *serverOptions) { o.http.anyOrigin = true })
}

// CompressReplies compresses a response of GRPCWeb, Connect, Twirp or REST that has
// at least minBytes, if the request's Accept-Encoding allows it. Without it, only a
// compressed request or the handler turns compression on. It covers REST's OpenAPI document
// too. It leaves alone streams, and calls whose handlers have used [SetSendCompressor].
func CompressReplies(minBytes int) ServerOption {
	return serverOption(func(o *serverOptions) { o.Call.CompressFrom = max(minBytes, 1) })
}

func mustPolicy(origins []string) *cors.Policy {
	policy, err := cors.NewPolicy(origins)
	if err != nil {
		panic("godwit: CORS: " + err.Error())
	}
	return policy
}

// TwirpPrefix sets the path before Twirp's method names. The default is "/twirp".
func TwirpPrefix(prefix string) ServerOption {
	return serverOption(func(o *serverOptions) { o.http.twirpPrefix = &prefix })
}

func (o *serverOptions) speaks(p Protocol) bool { return slices.Contains(o.protocols, p) }

var webProtocols = []Protocol{GRPCWeb, Connect, Twirp, REST}

const needsWeb = " needs GRPCWeb, Connect or Twirp among the Protocols, or rest.ServerOption"

func (o *serverOptions) speaksWeb() bool { return slices.ContainsFunc(webProtocols, o.speaks) }

func (o *serverOptions) allowsOrigins() bool { return len(o.http.origins) > 0 || o.http.anyOrigin }

// checkWeb refuses an option that would have no effect.
func (o *serverOptions) checkWeb() {
	web := o.speaksWeb()
	if o.allowsOrigins() && !web {
		o.refuse("CORS" + needsWeb)
	}
	if o.Call.CompressFrom > 0 && !web {
		o.refuse("CompressReplies" + needsWeb)
	}
	o.checkJSON()
	if o.http.twirpPrefix != nil && !o.speaks(Twirp) {
		o.refuse("TwirpPrefix needs Twirp among the Protocols")
	}
}

// finishWeb says what the port serves beside gRPC.
func (o *serverOptions) finishWeb() {
	for name, p := range publicProtocols {
		o.Web.JSON[name] = o.jsonOptions(p)
		if p != GRPC && o.speaks(p) {
			o.Web.Protocols = append(o.Web.Protocols, protocol.Name(name))
		}
	}
	o.Web.TwirpPrefix = twirp.DefaultPrefix
	if o.http.twirpPrefix != nil {
		o.Web.TwirpPrefix = *o.http.twirpPrefix
	}
	if o.allowsOrigins() {
		o.Web.CORS = mustPolicy(o.http.origins)
		o.Web.CORS.AnyOrigin = o.http.anyOrigin
	}
}
