package grpcweb

import (
	"cmp"
	"context"
	"errors"
	"io"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/inband"
	"github.com/godwit/godwit/internal/stream"
)

// Client is the calling side of gRPC-Web, in its binary form.
type Client struct{}

// Protocol implements protocol.Client.
func (Client) Protocol() protocol.Name { return protocol.GRPCWeb }

// Prepare implements protocol.Client.
func (Client) Prepare(s protocol.Shape) (protocol.Opener, error) {
	s.Codec = cmp.Or(s.Codec, "proto")
	s.Authority = s.WebAuthority()
	return &opener{head: grpcwire.RequestHead(s, binaryType, stream.Field{Name: "x-grpc-web", Value: "1"}), codec: s.Codec}, nil
}

type opener struct {
	head  *stream.Head
	codec string
}

func (p *opener) Open(ctx context.Context, conn stream.ClientConn, o protocol.Opening) (protocol.ClientExchange, error) {
	first := grpcwire.Frame(o.Part)
	o.Fields = withoutTextAccept(protocol.WithoutFraming(o.Fields))
	first.Head = grpcwire.CallHead(p.head, &o)
	s, err := conn.Open(ctx, first)
	if err != nil {
		return nil, err
	}
	return &clientExchange{Frames: inband.Frames{Stream: s}, codec: p.codec}, nil
}

// withoutTextAccept leaves out a browser's Accept that a handler has forwarded,
// since this client cannot read a reply in text. It does not change fields.
func withoutTextAccept(fields []stream.Field) []stream.Field {
	asksForText := func(f stream.Field) bool { return f.Name == "accept" && acceptsText(f.Value) }
	if !slices.ContainsFunc(fields, asksForText) {
		return fields
	}
	return slices.DeleteFunc(slices.Clone(fields), asksForText)
}

type clientExchange struct {
	inband.Frames
	codec    string
	head     *stream.Head // nil for a response that is not gRPC-Web
	trailers []stream.Field
	status   *status.Status
	started  bool // a message has arrived
	ended    bool
}

func (e *clientExchange) Response() (protocol.Response, error) {
	head, bare, err := e.Stream.Response()
	if err != nil {
		return protocol.Response{}, err
	}
	compression, st := grpcwire.ParseResponse(head, binaryType)
	codec, _ := grpcwire.Subtype(head.Get("content-type"), binaryType)
	switch {
	case head.Get("grpc-status") != "" && bare: // proxies that answer for the server often name no type
		// Servers also fold their headers into such a response, so its fields
		// count as both.
		e.head, e.trailers, e.status = head, head.Fields, grpcwire.ParseStatus(head.Fields)
	case st != nil:
		e.status = grpcwire.QuoteBody(st, head, binaryType, e.Stream)
	case codec != "" && codec != e.codec:
		e.status = status.Newf(codes.Internal, "the response has codec %q, want %q", codec, e.codec)
	default:
		e.head, e.Compression = head, compression
		return protocol.Response{Compression: compression}, nil
	}
	e.ended = true
	return protocol.Response{StatusOnly: true}, nil
}

func (e *clientExchange) Recv(limit int) (protocol.Message, error) {
	if e.ended {
		return protocol.Message{}, io.EOF
	}
	message, last, err := e.Next(limit, flagTrailers)
	switch {
	case errors.Is(err, io.EOF) && !e.started && e.head.Get("grpc-status") != "":
		e.trailers, e.status = e.head.Fields, grpcwire.ParseStatus(e.head.Fields)
	case errors.Is(err, io.EOF):
		e.status = status.New(codes.Internal, "server closed the stream without sending trailers")
	case err != nil || !last:
		e.started = true
		return message, err
	default:
		e.trailers, err = parseTrailers(message.Data)
		err = cmp.Or(err, e.Finish())
		if err != nil {
			return protocol.Message{}, err
		}
		e.status = grpcwire.ParseStatus(e.trailers)
	}
	e.ended = true
	return protocol.Message{}, io.EOF
}

func (e *clientExchange) Header() metadata.MD {
	if e.head == nil {
		return nil
	}
	return grpcwire.ResponseMetadata(e.head.Fields)
}

func (e *clientExchange) Status() *status.Status { return e.status }
func (e *clientExchange) Trailer() metadata.MD   { return grpcwire.ResponseMetadata(e.trailers) }

// TrailerFields returns the trailers as they arrived, with the status among them.
func (e *clientExchange) TrailerFields() []stream.Field { return e.trailers }
