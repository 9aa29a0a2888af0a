// Package grpcweb is the gRPC-Web protocol: gRPC with its trailers in the body,
// where a browser can read them, and optionally all in base64.
package grpcweb

import (
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/stream"
)

const (
	binaryType = "application/grpc-web"
	textType   = "application/grpc-web-text"
)

// Server is the serving side of gRPC-Web.
type Server struct {
	strays       bool
	hasCodec     func(name string) bool
	binary, text map[string]protocol.Media // by codec
}

// NewServer returns a Server for the codecs that hasCodec knows. With strays it
// also claims calls of methods that are not registered.
func NewServer(hasCodec func(name string) bool, strays bool) *Server {
	common := func(base string) map[string]protocol.Media {
		return map[string]protocol.Media{
			"":      protocol.NewMedia(base),
			"proto": protocol.NewMedia(base + "+proto"),
			"json":  protocol.NewMedia(base + "+json"),
		}
	}
	return &Server{strays: strays, hasCodec: hasCodec, binary: common(binaryType), text: common(textType)}
}

// family returns binaryType or textType for a content type of gRPC-Web, or "".
func family(contentType string) string {
	if _, ok := grpcwire.Subtype(contentType, binaryType); ok {
		return binaryType
	}
	if _, ok := grpcwire.Subtype(contentType, textType); ok {
		return textType
	}
	return ""
}

// acceptsText reports whether the first of gRPC-Web's types in an Accept list is text.
func acceptsText(accept string) bool {
	for item := range strings.SplitSeq(accept, ",") {
		if base := family(strings.TrimSpace(item)); base != "" {
			return base == textType
		}
	}
	return false
}

// Claims implements protocol.Server.
func (p *Server) Claims(head *stream.Head, methods protocol.Methods) bool {
	if family(head.Get("content-type")) == "" {
		return false
	}
	_, known := methods.Lookup(protocol.PathOf(head))
	return known || p.strays
}

// Accept implements protocol.Server.
func (p *Server) Accept(s stream.Server, _ protocol.Methods) (protocol.Request, protocol.Exchange) {
	head := s.Request()
	base := family(head.Get("content-type"))
	var req protocol.Request
	refusal := grpcwire.ParseRequest(head, base, &req)
	req.Method = protocol.PathOf(head)
	if coding := head.Get("content-encoding"); refusal == nil && coding != "" && coding != "identity" {
		refusal = &grpcwire.Refusal{HTTPStatus: http.StatusOK, Status: status.Newf(codes.Unimplemented,
			"content-encoding %q is not supported: gRPC-Web compresses messages, with grpc-encoding", coding)}
	}

	e := &exchange{stream: s, source: s}
	if base == textType {
		e.source = &textReceiver{Receiver: s, account: s.Account()}
	} else if acceptsText(head.Get("accept")) {
		base = textType
	}
	common := p.binary
	e.text = base == textType
	if e.text {
		common = p.text
	}
	var ok bool
	e.media, ok = common[req.Codec]
	if !ok {
		e.media.Type = base + "+" + req.Codec
		if !p.hasCodec(req.Codec) {
			e.media = common[""]
			refusal = &grpcwire.Refusal{HTTPStatus: http.StatusUnsupportedMediaType, Status: status.Newf(codes.Unimplemented,
				"unsupported content type %.200q: send +proto or +json", head.Get("content-type"))}
		}
	}
	if refusal != nil {
		reply := protocol.NewHead(refusal.HTTPStatus, e.media.Type, 0, grpcwire.Trailers(refusal.Status, nil)...)
		if refusal.HTTPStatus == http.StatusMethodNotAllowed {
			reply.Fields = append(reply.Fields, stream.Field{Name: "allow", Value: http.MethodPost})
		}
		_ = s.Send(stream.Batch{Head: reply, End: true}) // a client that left needs no answer
		return req, nil
	}
	return req, e
}

// maxStatusInHead is within the 4 KiB that nginx takes by default. A larger status goes
// in the body, where no limit on heads applies.
const maxStatusInHead = 3 << 10

type exchange struct {
	stream stream.Server
	source stream.Receiver // the stream, decoded if the request is text
	reader envelope.Reader
	media  protocol.Media
	text   bool // the response is
}

func (*exchange) Protocol() protocol.Name { return protocol.GRPCWeb }
func (e *exchange) Metadata() metadata.MD { return protocol.WebMetadata(e.stream) }
func (e *exchange) Release()              { e.reader.Release() }

func (e *exchange) Recv(limit int) (protocol.Message, error) {
	flags, data, err := e.reader.Next(e.source, limit)
	if err != nil {
		return protocol.Message{}, err
	}
	return grpcwire.Message(flags, data, e.reader.Owner())
}

func (e *exchange) Send(r protocol.Reply) error {
	if r.Start && r.End && r.Message == nil && len(r.Header) == 0 {
		// The status is all in the head or all in the body: clients look in one.
		fields := protocol.WithoutFraming(grpcwire.Trailers(r.Status, r.Trailer))
		if stream.ListSize(fields) <= min(maxStatusInHead, protocol.FieldRoom(e.stream)) {
			return e.stream.Send(stream.Batch{Head: e.media.Head(0, fields), End: true})
		}
	}
	batch := grpcwire.Frame(protocol.Part{Message: r.Message, Compressed: r.Compressed, End: r.End})
	if r.End {
		if batch.Data == nil {
			batch.Data = buffer.Get(0)
		}
		appendTrailers(batch.Data, grpcwire.Trailers(r.Status, r.Trailer))
	}
	if e.text && batch.Data != nil {
		batch.Data = encodeText(batch.Data)
	}
	if r.Start {
		length := -1
		if r.End {
			length = batch.Data.Len()
		}
		fields := protocol.WithoutFraming(protocol.AppendMetadata(nil, "", r.Header))
		if r.Compression != "" {
			fields = append(fields, stream.Field{Name: "grpc-encoding", Value: r.Compression})
		}
		batch.Head = e.media.Head(length, fields)
	}
	return e.stream.Send(batch)
}
