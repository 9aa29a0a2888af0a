// Package twirp is version 7 of the Twirp protocol: unary calls as plain HTTP
// requests under a path prefix.
package twirp

import (
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

// DefaultPrefix is where Twirp's clients look unless told otherwise.
const DefaultPrefix = "/twirp"

const (
	protoType = "application/protobuf"
	jsonType  = "application/json"
	// timeoutField is gRPC's, as Twirp has no deadlines of its own.
	timeoutField = "grpc-timeout"
)

// cleanPrefix gives a prefix a leading slash and no trailing one, or makes it "".
func cleanPrefix(prefix string) string {
	return strings.TrimSuffix("/"+strings.Trim(prefix, "/"), "/")
}

// Server is the serving side of Twirp.
type Server struct {
	prefix        string
	strays        bool
	besideConnect bool
	proto, json   protocol.Media
}

// NewServer returns a Server for paths under prefix. With strays it also claims
// paths there that name no registered method. besideConnect says that Connect is
// served too, which with an empty prefix has the same paths.
func NewServer(prefix string, strays, besideConnect bool) *Server {
	return &Server{
		prefix: cleanPrefix(prefix), strays: strays, besideConnect: besideConnect,
		proto: protocol.NewMedia(protoType), json: protocol.NewMedia(jsonType),
	}
}

// Method returns the method that a request's path would name, if the path is
// under the prefix.
func (p *Server) Method(head *stream.Head) (string, bool) {
	method, ok := strings.CutPrefix(protocol.PathOf(head), p.prefix)
	return method, ok && strings.HasPrefix(method, "/")
}

// Claims implements protocol.Server.
func (p *Server) Claims(head *stream.Head, methods protocol.Methods) bool {
	method, ok := p.Method(head)
	if !ok {
		return false
	}
	if p.prefix == "" && p.besideConnect &&
		head.Get("twirp-version") == "" && protocol.MediaType(head.Get("content-type")) != protoType {
		return false
	}
	_, known := methods.Lookup(method)
	return known || p.strays
}

// Accept implements protocol.Server.
func (p *Server) Accept(s stream.Server, methods protocol.Methods) (protocol.Request, protocol.Exchange) {
	req := protocol.Request{BadMessageIsInvalid: true}
	if refusal := p.parse(s.Request(), methods, &req); refusal != nil {
		_ = refusal.Send(s) // a client that left needs no answer
		return req, nil
	}
	e := &unary.Exchange{Name: protocol.Twirp, Stream: s, Media: p.proto, Fail: failReply, Compressed: req.Compression != ""}
	if req.Codec == "json" {
		e.Media = p.json
	}
	return req, e
}

func (p *Server) parse(head *stream.Head, methods protocol.Methods, req *protocol.Request) *unary.Failure {
	wrongRoute := func(format string, args ...any) *unary.Failure {
		route := map[string]string{"twirp_invalid_route": head.Method + " " + protocol.PathOf(head)}
		return new(badRoute.failure(fmt.Sprintf(format, args...), route))
	}
	req.Method, _ = p.Method(head)
	switch kind, known := methods.Lookup(req.Method); {
	case head.Method != http.MethodPost:
		return wrongRoute("unsupported HTTP method %q: Twirp takes POST", head.Method)
	case !known:
		return wrongRoute("no method at path %q", protocol.PathOf(head))
	case !kind.Unary():
		return wrongRoute("%s is a streaming method, and Twirp has only unary calls", req.Method)
	}
	switch contentType := head.Get("content-type"); protocol.MediaType(contentType) {
	case protoType:
	case jsonType:
		req.Codec = "json"
	default:
		return wrongRoute("unsupported content type %q: Twirp takes %s or %s", contentType, jsonType, protoType)
	}
	for _, f := range head.Fields {
		var err error
		switch f.Name {
		case timeoutField:
			req.Timeout, err = grpcwire.ParseTimeout(f.Value)
			req.HasTimeout = true
		case "content-encoding":
			req.Compression = f.Value
		case "accept-encoding":
			unary.AddAccepted(req, f.Value)
		default:
			err = protocol.AddField(nil, f)
		}
		if err != nil {
			return new(malformed.failure(err.Error(), nil))
		}
	}
	if err := unary.SetCompression(req); err != nil {
		return new(wireCodes[codes.Unimplemented].failure(status.Convert(err).Message(), nil))
	}
	return nil
}
