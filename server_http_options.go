package godwit

import (
	"net/http"

	"github.com/godwit/godwit/internal/protocol/cors"
)

// httpOptions are the options for what a port serves beside gRPC.
type httpOptions struct {
	handler     http.Handler
	origins     []string
	twirpPrefix *string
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
		if o.http.handler != nil {
			o.refuse("HTTPHandler was given twice; combine the handlers with an http.ServeMux")
		}
		o.http.handler, o.extra = h, linkExtra()
	})
}

// CORS lets web pages from these origins, such as "https://app.example", call
// the server's methods through GRPCWeb, Connect and Twirp, with cookies, and read
// the replies' metadata. It panics for a wildcard, or anything else that is not
// an origin. It does not apply to the routes of an [HTTPHandler].
func CORS(origins ...string) ServerOption {
	mustPolicy(origins)
	return serverOption(func(o *serverOptions) { o.http.origins = append(o.http.origins, origins...) })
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
