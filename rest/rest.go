// Package rest serves REST from google.api.http annotations, on a Godwit server's
// own port. Nothing is generated and there is no gateway: a request's path, query and
// body are set on the request message, and the call passes through the same
// interceptors, stats handlers, limits, deadlines and CORS as any other.
//
// By default clients see what grpc-gateway v2 shows them. The options for JSON,
// compression and CORS are package godwit's, since every web protocol shares them.
package rest

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/host"
	"github.com/godwit/godwit/internal/httprule"
	"github.com/godwit/godwit/internal/openapi"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/rest"
	"github.com/godwit/godwit/internal/server/call"
)

// ServerOption makes a server answer REST for every registered method that has HTTP
// rules. It is for [godwit.NewServer], [godwit.Serve] and [godwit.Adopt] alike.
//
// The rules are read when the server starts. If they conflict or name a field that
// does not exist, Serve returns an error that names the method.
func ServerOption(options ...Option) godwit.ServerOption {
	var config rest.Config
	for _, option := range options {
		if option != nil {
			option.apply(&config)
		}
	}
	newREST := func(h protocol.Host) protocol.Routed { return rest.NewServer(config, h) }
	option, _ := host.RESTOption(newREST).(godwit.ServerOption)
	return option
}

// An Option configures [ServerOption]. A nil one does nothing.
type Option interface {
	apply(*rest.Config)
}

type option func(*rest.Config)

func (f option) apply(c *rest.Config) { f(c) }

// ServiceConfig adds the rules under "http" in a google.api.Service that is written
// in YAML, as grpc-gateway's grpc_api_configuration is. Each rule's selector must be
// the full name of a registered method. The option may be given several times.
func ServiceConfig(yaml []byte) Option {
	yaml = slices.Clone(yaml)
	return option(func(c *rest.Config) { c.ServiceConfigs = append(c.ServiceConfigs, yaml) })
}

// OpenAPI serves an OpenAPI 3.1 document of the server's rules at path, such as
// "/openapi.json", with the given title and version of the API. It panics if path
// does not start with a slash. A request for it passes through no interceptor.
func OpenAPI(path, title, version string) Option {
	if !strings.HasPrefix(path, "/") || strings.Contains(path, "?") {
		panic(fmt.Sprintf("rest: OpenAPI: %q is not a path such as /openapi.json", path))
	}
	return option(func(c *rest.Config) {
		c.DocumentPath = path
		c.Describe = func(router *httprule.Router, json codec.JSONOptions) ([]byte, error) {
			return openapi.Write(router, openapi.Options{
				Title: title, Version: version,
				ProtoNames: json.ProtoNames, EnumNumbers: json.EnumNumbers,
				OwnErrors: c.ErrorWriter != nil, RawRequests: c.RawRequests,
			})
		}
	})
}

// IncomingHeaderMatcher replaces [DefaultHeaderMatcher]. match is given the name of a
// request's header in canonical form, such as "X-Request-Id", and returns its key in
// the call's metadata, or false to leave it out. Whatever it says, the metadata has
// "authorization", "x-forwarded-for" and "x-forwarded-host".
func IncomingHeaderMatcher(match func(header string) (key string, ok bool)) Option {
	return option(func(c *rest.Config) { c.IncomingHeaders = match })
}

// DefaultHeaderMatcher passes on HTTP's standard headers, such as Cookie and
// User-Agent, with "grpcgateway-" before their names.
func DefaultHeaderMatcher(header string) (key string, ok bool) {
	return rest.StandardKey(strings.ToLower(header))
}

// LegacyHeaderMatcher is [DefaultHeaderMatcher], and also passes on each header that
// starts with "Grpc-Metadata-" under the rest of its name, as grpc-gateway did by
// default before version 2.33. Any client can then set any key.
func LegacyHeaderMatcher(header string) (key string, ok bool) {
	key, prefixed := strings.CutPrefix(strings.ToLower(header), rest.MetadataPrefix)
	if !prefixed {
		return DefaultHeaderMatcher(header)
	}
	return key, !strings.HasPrefix(key, rest.StandardPrefix)
}

// OutgoingHeaderMatcher chooses the response's header for each key of the metadata
// that a handler gives grpc.SetHeader, or returns false to leave it out. By default
// it is "Grpc-Metadata-" and the key.
func OutgoingHeaderMatcher(match func(key string) (header string, ok bool)) Option {
	return option(func(c *rest.Config) { c.OutgoingHeaders = match })
}

// OutgoingTrailerMatcher is [OutgoingHeaderMatcher] for grpc.SetTrailer, and the
// default prefix is "Grpc-Trailer-". Only a request with "TE: trailers" gets any.
func OutgoingTrailerMatcher(match func(key string) (trailer string, ok bool)) Option {
	return option(func(c *rest.Config) { c.OutgoingTrailers = match })
}

// ErrorWriter has write answer the requests that fail, also one with an unknown path or
// a wrong method. As in grpc-gateway, the error of a handler that streams its replies is
// not among them: it stays a line of that stream.
//
// The response has httpStatus unless write chooses another. The header of w starts with
// the handler's metadata and JSON's content type. If write calls neither Write nor
// WriteHeader, the usual error is sent, with the headers that write set. r has no body.
func ErrorWriter(write func(w http.ResponseWriter, r *http.Request, httpStatus int, st *status.Status)) Option {
	return option(func(c *rest.Config) { c.ErrorWriter = write })
}

// RawRequests gives a google.api.HttpBody the request's body as its data whatever the
// content type is, which a webhook or an upload of any file needs. By default a body of
// application/json, of text/plain, of a form's type or of none is the JSON of that
// message, as grpc-gateway's clients send it.
func RawRequests() Option {
	return option(func(c *rest.Config) { c.RawRequests = true })
}

// RawStreams sends a stream of google.api.HttpBody as its data alone, which a
// download needs, and cuts the response off if the handler fails. By default each
// message is followed by a newline and an error is a line of JSON, as in grpc-gateway.
func RawStreams() Option {
	return option(func(c *rest.Config) { c.RawStreams = true })
}

// SetStatus chooses the HTTP status of a handler's response, such as 201. If the
// handler then fails, only a status of 400 or above is kept. It does nothing in a call
// of another protocol, or once a stream has sent its first message. It panics for a
// status outside 200 to 599.
func SetStatus(ctx context.Context, httpStatus int) {
	if !rest.IsFinalStatus(httpStatus) {
		panic(fmt.Sprintf("rest: SetStatus: %d is not the status of a response", httpStatus))
	}
	exchange, _ := call.Carrier(ctx)
	rest.SetStatus(exchange, httpStatus)
}

// HTTPRequest returns the request of a handler's or an interceptor's call, or false in a
// call of another protocol. It has no body, and its Pattern is the rule's path template,
// such as "/v1/{name=shelves/*}". Each result is a copy, so changing it has no effect.
func HTTPRequest(ctx context.Context) (*http.Request, bool) {
	exchange, _ := call.Carrier(ctx)
	r := rest.HTTPRequest(ctx, exchange)
	return r, r != nil
}
