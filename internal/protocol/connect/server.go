// Package connect is the Connect protocol. A unary call is a plain HTTP request
// and response; a streaming call is envelopes, the last of which holds the outcome.
package connect

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

const (
	versionField = "connect-protocol-version"
	timeoutField = "connect-timeout-ms"
	// maxTimeoutDigits is the protocol's limit, about 115 days.
	maxTimeoutDigits = 10
	// flagEnd marks the envelope that ends a streamed response.
	flagEnd = 2
)

// A form is one of the protocol's two: unary or streaming.
type form struct {
	typePrefix                 string // the codec's name completes the media type
	encodingField, acceptField string
}

var (
	unaryForm  = &form{"application/", "content-encoding", "accept-encoding"}
	streamForm = &form{"application/connect+", "connect-content-encoding", "connect-accept-encoding"}
)

// Server is the serving side of Connect.
type Server struct {
	strays   bool
	hasCodec func(name string) bool
	// Both hold the common media types. The answers to GET have a further field.
	common, commonGet map[string]protocol.Media
}

// NewServer returns a Server for the codecs that hasCodec knows. With strays it
// also claims calls of methods that are not registered, if they say that they
// are Connect.
func NewServer(hasCodec func(name string) bool, strays bool) *Server {
	p := &Server{strays: strays, hasCodec: hasCodec, common: map[string]protocol.Media{}, commonGet: map[string]protocol.Media{}}
	for _, codec := range []string{"proto", "json"} {
		unaryType, streamType := unaryForm.typePrefix+codec, streamForm.typePrefix+codec
		p.common[unaryType] = protocol.NewMedia(unaryType)
		p.common[streamType] = protocol.NewMedia(streamType)
		p.commonGet[unaryType] = protocol.NewMedia(unaryType, alwaysOnGet...)
	}
	return p
}

// Claims implements protocol.Server. Every request to a method's path is
// claimed, so the protocols with content types of their own are asked first.
func (p *Server) Claims(head *stream.Head, methods protocol.Methods) bool {
	if _, known := methods.Lookup(protocol.PathOf(head)); known {
		return true
	}
	return p.strays && (head.Get(versionField) != "" ||
		strings.HasPrefix(protocol.MediaType(head.Get("content-type")), streamForm.typePrefix))
}

// Accept implements protocol.Server.
func (p *Server) Accept(s stream.Server, methods protocol.Methods) (protocol.Request, protocol.Exchange) {
	head := s.Request()
	req := protocol.Request{Method: protocol.PathOf(head), BadMessageIsInvalid: true}
	mediaType := protocol.MediaType(head.Get("content-type"))
	kind, known := methods.Lookup(req.Method)
	f := streamForm
	if known && kind.Unary() || !known && !strings.HasPrefix(mediaType, streamForm.typePrefix) {
		f = unaryForm
	}

	var (
		query   getQuery
		problem error
	)
	get := head.Method == http.MethodGet && f == unaryForm && takesGet(methods, req.Method)
	switch {
	case get:
		query, problem = parseQuery(head.Path)
		if problem != nil {
			return req, refuse(s, failure(status.Convert(problem)))
		}
		mediaType = f.typePrefix + query.codec
	case head.Method != http.MethodPost:
		return req, refuse(s, wrongMethod(head.Method, req.Method, f, methods))
	}

	var ok bool
	req.Codec, ok = strings.CutPrefix(mediaType, f.typePrefix)
	media, common := p.common[mediaType]
	if !ok || req.Codec == "" || strings.HasPrefix(req.Codec, "connect+") || !common && !p.hasCodec(req.Codec) {
		return req, refuse(s, wrongType(mediaType, req.Method, f))
	}
	media.Type = mediaType

	problem = parseFields(head, f, &req)
	if get {
		req.Compression = query.compression
	}
	if problem == nil {
		problem = unary.SetCompression(&req)
	}

	var e protocol.Exchange
	switch compressed := req.Compression != ""; {
	case get:
		e = &unary.Exchange{Name: protocol.Connect, Stream: s, Media: p.mediaOfGet(mediaType), Fail: failGet, Compressed: compressed, Query: query.message, InQuery: true}
	case f == unaryForm:
		e = &unary.Exchange{Name: protocol.Connect, Stream: s, Media: media, Fail: failReply, Compressed: compressed}
	default:
		e = &streamExchange{stream: s, media: media}
	}
	if problem != nil {
		_ = e.Send(protocol.Reply{Start: true, End: true, Status: status.Convert(problem)}) // a client that left needs no answer
		return req, nil
	}
	return req, e
}

func (p *Server) mediaOfGet(mediaType string) protocol.Media {
	if media, common := p.commonGet[mediaType]; common {
		return media
	}
	return protocol.Media{Type: mediaType, Always: alwaysOnGet}
}

func refuse(s stream.Server, f unary.Failure) protocol.Exchange {
	_ = f.Send(s) // a client that left needs no answer
	return nil
}

// httpFailure is a refusal that the protocol states by HTTP status alone. The
// body is for people, and has the code that a client derives from that status.
func httpFailure(httpStatus int, hint stream.Field, message string) unary.Failure {
	f := failure(status.New(grpcwire.CodeOfHTTP(httpStatus), message))
	f.HTTPStatus, f.Fields = httpStatus, []stream.Field{hint}
	return f
}

func wrongMethod(httpMethod, method string, f *form, methods protocol.Methods) unary.Failure {
	allow, reason := http.MethodPost, ""
	if f == unaryForm && takesGet(methods, method) {
		allow = "GET, POST"
	} else if httpMethod == http.MethodGet {
		reason = "; GET needs a unary method with idempotency_level = NO_SIDE_EFFECTS"
	}
	return httpFailure(http.StatusMethodNotAllowed, stream.Field{Name: "allow", Value: allow},
		fmt.Sprintf("HTTP method %s is not allowed: %s takes %s%s", httpMethod, method, allow, reason))
}

func wrongType(mediaType, method string, f *form) unary.Failure {
	types := f.typePrefix + "json, " + f.typePrefix + "proto"
	message := fmt.Sprintf("unsupported content type %q: %s takes %s", mediaType, method, types)
	refusal := httpFailure(http.StatusUnsupportedMediaType, stream.Field{Name: "accept-post", Value: types}, message)
	if !strings.HasPrefix(mediaType, unaryForm.typePrefix) { // no Connect client sent it
		refusal.Text, refusal.Body = true, []byte(message+"\n")
	}
	return refusal
}

// parseFields reads the fields that describe the call. Its errors are statuses.
func parseFields(head *stream.Head, f *form, req *protocol.Request) error {
	for _, field := range head.Fields {
		switch field.Name {
		case versionField:
			if field.Value != "1" {
				return status.Errorf(codes.InvalidArgument, "%s must be 1, not %q", versionField, field.Value)
			}
		case timeoutField:
			ms, err := strconv.ParseUint(field.Value, 10, 63)
			if err != nil || len(field.Value) > maxTimeoutDigits {
				return status.Errorf(codes.InvalidArgument, "%s must be one to ten digits, not %q", timeoutField, field.Value)
			}
			req.Timeout, req.HasTimeout = time.Duration(ms)*time.Millisecond, true // ten digits fit
		case f.encodingField:
			req.Compression = field.Value
		case f.acceptField:
			unary.AddAccepted(req, field.Value)
		default:
			if err := protocol.AddField(nil, field); err != nil {
				return status.Error(codes.InvalidArgument, err.Error())
			}
		}
	}
	return nil
}

type streamExchange struct {
	stream stream.Server
	reader envelope.Reader
	media  protocol.Media
}

func (*streamExchange) Protocol() protocol.Name { return protocol.Connect }
func (e *streamExchange) Metadata() metadata.MD { return protocol.WebMetadata(e.stream) }
func (e *streamExchange) Release()              { e.reader.Release() }

func (e *streamExchange) Recv(limit int) (protocol.Message, error) {
	flags, data, err := e.reader.Next(e.stream, limit)
	if err != nil {
		return protocol.Message{}, err
	}
	return grpcwire.Message(flags, data, e.reader.Owner())
}

func (e *streamExchange) Send(r protocol.Reply) error {
	batch := grpcwire.Frame(protocol.Part{Message: r.Message, Compressed: r.Compressed, End: r.End})
	if r.End {
		end := buffer.From(encodeEnd(r.Status, r.Trailer))
		envelope.Wrap(end, flagEnd)
		if batch.Data == nil {
			batch.Data = end
		} else {
			batch.Data.Append(end.Bytes())
			end.Free()
		}
	}
	if r.Start {
		fields := protocol.WithoutFraming(protocol.AppendMetadata(nil, "", r.Header))
		if r.Compression != "" {
			fields = append(fields, stream.Field{Name: streamForm.encodingField, Value: r.Compression})
		}
		batch.Head = e.media.Head(-1, fields)
	}
	return e.stream.Send(batch)
}
