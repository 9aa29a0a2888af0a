// Package rest is REST by the rules of google/api/http.proto. What clients see is
// what grpc-gateway v2 shows them. Unlike the other protocols it has a codec of its
// own, since a request's message is spread over its path, its query and its body.
package rest

import (
	"cmp"
	"fmt"
	"log/slog"
	"net/http"
	"runtime/debug"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"

	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/httprule"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// Config is what the user chose.
type Config struct {
	ServiceConfigs [][]byte
	// Each of these may be nil.
	IncomingHeaders, OutgoingHeaders, OutgoingTrailers Matcher
	ErrorWriter                                        ErrorWriter
	// RawStreams leaves out the newline after each google.api.HttpBody of a stream.
	RawStreams bool
	// RawRequests takes a request's google.api.HttpBody as data whatever its content type is.
	RawRequests bool
	// Describe, if set, makes the document that is served at DocumentPath.
	Describe     func(*httprule.Router, codec.JSONOptions) ([]byte, error)
	DocumentPath string
}

// Server is the serving side of REST. It implements protocol.Routed.
type Server struct {
	config Config
	json   codec.JSONOptions
	codec  codec.Codec
	logger *slog.Logger
	crash  bool
	media  protocol.Media

	// Start sets these.
	router   *httprule.Router
	document []byte
}

// NewServer returns a Server that has no rules until Start.
func NewServer(config Config, host protocol.Host) *Server {
	return &Server{
		config: config, json: host.JSONOptions, codec: host.JSON, logger: host.Logger, crash: host.Crash,
		media: protocol.NewMedia(jsonType), router: new(httprule.Router),
	}
}

// Start implements protocol.Routed.
func (p *Server) Start(services []string, methods protocol.Methods) error {
	var served []protoreflect.MethodDescriptor
	for _, name := range slices.Sorted(slices.Values(services)) {
		// A service whose schema is not linked has no annotations.
		found, _ := protoregistry.GlobalFiles.FindDescriptorByName(protoreflect.FullName(name))
		service, ok := found.(protoreflect.ServiceDescriptor)
		if !ok {
			continue
		}
		for i := range service.Methods().Len() {
			method := service.Methods().Get(i)
			if _, registered := methods.Lookup("/" + name + "/" + string(method.Name())); registered {
				served = append(served, method)
			}
		}
	}
	router, err := httprule.Load(served, p.config.ServiceConfigs)
	if err != nil {
		return err
	}
	if p.config.Describe != nil {
		p.document, err = p.config.Describe(router, p.json)
	}
	p.router = router
	return err
}

// usualSegments is how many of a path's segments fit without an allocation.
const usualSegments = 10

// Claims implements protocol.Server. It claims a rule's path whatever the HTTP method.
func (p *Server) Claims(head *stream.Head, _ protocol.Methods) bool {
	text := protocol.PathOf(head)
	if p.document != nil && text == p.config.DocumentPath {
		return true
	}
	var room [usualSegments]string
	path, _ := httprule.SplitPath(room[:], text) // Accept refuses a path that is not plain.
	_, matched := p.router.Find("", path)
	return matched
}

// Accept implements protocol.Server.
func (p *Server) Accept(s stream.Server, _ protocol.Methods) (protocol.Request, protocol.Exchange) {
	if p.document != nil && protocol.PathOf(s.Request()) == p.config.DocumentPath {
		p.serveDocument(s)
		return protocol.Request{}, nil
	}
	e := &exchange{server: p, stream: s}
	req := protocol.Request{BadMessageIsInvalid: true}
	if refusal := e.accept(&req); refusal != nil {
		_ = p.sendFailure(s, *refusal) // A client that left needs no answer.
		return req, nil
	}
	return req, e
}

func (e *exchange) accept(req *protocol.Request) *failure {
	head := e.stream.Request()
	text, query, _ := strings.Cut(head.Path, "?")
	path, err := httprule.SplitPath(e.room[:], text)
	if err != nil {
		return invalid(err)
	}
	e.path, e.query = path, query
	if refusal := e.route(head); refusal != nil {
		return refusal
	}
	req.Method = e.binding.FullMethod
	e.raw = e.binding.RawBody && (e.server.config.RawRequests || !mayBeJSON(head.Get("content-type")))
	return e.readHeader(head, req)
}

const formType = "application/x-www-form-urlencoded"

// mayBeJSON reports whether clients give JSON a content type. Unless they are told
// otherwise, curl gives it a form's, a browser's fetch gives it text's, and Go gives it none.
func mayBeJSON(contentType string) bool {
	switch protocol.MediaType(contentType) {
	case jsonType, formType, "text/plain", "":
		return true
	}
	return false
}

// route finds the call's binding. A form that is posted may stand for a request with
// another method, whose query would be too long: the method that it names, or GET.
func (e *exchange) route(head *stream.Head) *failure {
	method := head.Method
	mayHaveForm := method == http.MethodPost || method == http.MethodPut || method == http.MethodPatch
	isForm := mayHaveForm && protocol.MediaType(head.Get("content-type")) == formType
	standsIn := isForm && method == http.MethodPost
	override := ""
	if standsIn {
		override = strings.ToUpper(head.Get("x-http-method-override"))
	}
	router := e.server.router
	method = cmp.Or(override, method)
	e.binding, _ = router.Find(method, e.path)
	if e.binding == nil && standsIn && method == http.MethodPost {
		method = http.MethodGet
		e.binding, _ = router.Find(method, e.path)
	}
	if e.binding == nil {
		return wrongMethod(router.Allowed(e.path))
	}
	if err := router.CheckSlashes(method, e.path, e.binding); err != nil {
		return invalid(err)
	}
	// curl gives JSON a form's content type unless it is told otherwise.
	e.form = isForm && (override != "" || !e.binding.HasBody)
	return nil
}

func (p *Server) serveDocument(s stream.Server) {
	if method := s.Request().Method; method != http.MethodGet && method != http.MethodHead {
		_ = p.sendFailure(s, *wrongMethod([]string{http.MethodGet, http.MethodHead})) // A client that left needs no answer.
		return
	}
	_ = response{httpStatus: http.StatusOK, contentType: jsonType}.sendCopy(s, p.document) // A client that left needs no document.
}

// NotFound implements protocol.Routed.
func (p *Server) NotFound() protocol.Server { return notFound{p} }

type notFound struct{ server *Server }

// Claims leaves out what is plainly a call in another protocol, whose client expects another answer.
func (notFound) Claims(head *stream.Head, methods protocol.Methods) bool {
	_, isMethod := methods.Lookup(protocol.PathOf(head))
	return !isMethod && head.Get("connect-protocol-version") == ""
}

func (n notFound) Accept(s stream.Server, _ protocol.Methods) (protocol.Request, protocol.Exchange) {
	refusal := failure{httpStatus: http.StatusNotFound, status: status.New(codes.NotFound, http.StatusText(http.StatusNotFound))}
	_ = n.server.sendFailure(s, refusal) // A client that left needs no answer.
	return protocol.Request{}, nil
}

// guard runs one of the user's hooks, and reports false if that panicked. No handler's
// frame may be there to recover, and a send that is abandoned would block the call.
func (p *Server) guard(hook func()) (returned bool) {
	if p.crash {
		hook()
		return true
	}
	defer func() {
		if value := recover(); value != nil {
			p.logger.Error("godwit: a REST hook panicked", "panic", fmt.Sprint(value), "stack", string(debug.Stack()))
		}
	}()
	hook()
	return true
}
