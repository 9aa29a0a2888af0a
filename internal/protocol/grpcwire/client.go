package grpcwire

import (
	"context"
	"errors"
	"io"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// Client is the calling side of gRPC.
type Client struct{}

// Protocol implements protocol.Client.
func (Client) Protocol() protocol.Name { return protocol.GRPC }

// Prepare implements protocol.Client. Its result is an *Opener.
func (Client) Prepare(s protocol.Shape) (protocol.Opener, error) {
	head := RequestHead(s, ContentType, stream.Field{Name: "te", Value: "trailers"})
	return &Opener{head: head, protobuf: isProtobuf(s.Codec)}, nil
}

// RequestHead returns the head that calls of one shape share, with a content
// type of the family base.
func RequestHead(s protocol.Shape, base string, extra ...stream.Field) *stream.Head {
	if s.Codec != "" {
		base += "+" + s.Codec
	}
	fields := append([]stream.Field{{Name: "content-type", Value: base}, {Name: "user-agent", Value: s.UserAgent}}, extra...)
	if s.Compression != "" {
		fields = append(fields, stream.Field{Name: "grpc-encoding", Value: s.Compression})
	}
	if s.Accept != "" {
		fields = append(fields, stream.Field{Name: "grpc-accept-encoding", Value: s.Accept})
	}
	return &stream.Head{Method: http.MethodPost, Scheme: s.Scheme, Authority: s.Authority, Path: s.PathPrefix + s.Method, Fields: fields}
}

// CallHead returns the shared head, or a copy with what one call adds to it.
func CallHead(shared *stream.Head, o *protocol.Opening) *stream.Head {
	if o.Timeout == 0 && len(o.Fields) == 0 {
		return shared
	}
	// One allocation holds the head and the usual number of fields.
	own := &struct {
		head   stream.Head
		fields [7]stream.Field
	}{head: *shared}
	fields := own.fields[:0]
	if n := len(shared.Fields) + len(o.Fields) + 1; n > cap(fields) {
		fields = make([]stream.Field, 0, n)
	}
	fields = append(fields, shared.Fields...)
	if o.Timeout != 0 {
		fields = append(fields, stream.Field{Name: "grpc-timeout", Value: FormatTimeout(o.Timeout)})
	}
	fields = append(fields, o.Fields...)
	own.head.Fields = fields
	return &own.head
}

// Frame puts a part's message, if it has one, in its envelope.
func Frame(p protocol.Part) stream.Batch {
	if p.Message != nil {
		var flags byte
		if p.Compressed {
			flags = FlagCompressed
		}
		envelope.Wrap(p.Message, flags)
	}
	return stream.Batch{Data: p.Message, End: p.End}
}

// An Opener starts gRPC calls of one shape.
type Opener struct {
	head     *stream.Head
	protobuf bool
}

func isProtobuf(codec string) bool { return codec == "" || codec == "proto" }

// Open implements protocol.Opener.
func (p *Opener) Open(ctx context.Context, conn stream.ClientConn, o protocol.Opening) (protocol.ClientExchange, error) {
	return p.OpenIn(ctx, conn, o, new(ClientExchange))
}

// OpenIn is Open with the exchange in e, so that it can share the call's memory.
func (p *Opener) OpenIn(ctx context.Context, conn stream.ClientConn, o protocol.Opening, e *ClientExchange) (protocol.ClientExchange, error) {
	first := Frame(o.Part)
	first.Head = CallHead(p.head, &o)
	// gRPC ends even a request of no messages with a DATA frame, not with its head.
	empty := first.End && first.Data == nil
	first.End = first.End && !empty
	s, err := conn.Open(ctx, first)
	if err != nil {
		return nil, err
	}
	if empty {
		_ = s.Send(stream.Batch{End: true}) // Response reports a failure
	}
	e.stream, e.protobuf = s, p.protobuf
	return e, nil
}

// A ClientExchange is the client's side of a gRPC call.
type ClientExchange struct {
	stream     stream.Client
	reader     envelope.Reader
	head       *stream.Head // nil for a response that is only a status
	trailers   []stream.Field
	status     *status.Status
	bareLen    int // of a response that is only trailers
	statusOnly bool
	protobuf   bool // the request's codec
}

// Send implements protocol.ClientExchange.
func (e *ClientExchange) Send(p protocol.Part) error { return e.stream.Send(Frame(p)) }

// Response implements protocol.ClientExchange.
func (e *ClientExchange) Response() (protocol.Response, error) {
	head, bare, err := e.stream.Response()
	if err != nil {
		return protocol.Response{}, err
	}
	compression, st := ParseResponse(head, ContentType)
	switch {
	case st != nil:
		e.failImproper(head, bare, st)
	case bare:
		e.trailers, e.status, e.bareLen = head.Fields, ParseStatus(head.Fields), head.WireLen
	default:
		// Servers that know no other codec answer any request as protobuf, so
		// only the reverse is an error.
		if codec, _ := Subtype(head.Get("content-type"), ContentType); e.protobuf && !isProtobuf(codec) {
			return protocol.Response{}, status.Errorf(codes.Internal, "the server answered a protobuf request with codec %q", codec)
		}
		e.head = head
		return protocol.Response{Compression: compression}, nil
	}
	e.statusOnly = true
	return protocol.Response{StatusOnly: true}, nil
}

// failImproper ends a call whose head is not a proper gRPC response's. An error
// in grpc-status outranks inferred, the status that the head implies (gRPC's
// http-grpc-status-mapping.md). Such an answer is never a success.
func (e *ClientExchange) failImproper(head *stream.Head, bare bool, inferred *status.Status) {
	fields := head.Fields
	if !bare && head.Status != http.StatusOK && Claims(head) && !statesCode(fields) {
		// Only the first bytes are awaited: a body may never end.
		body, err := e.stream.Recv(nil, 1)
		if body.Len() == 0 && errors.Is(err, io.EOF) {
			fields = e.stream.Trailers()
		}
		body.Free()
	}
	switch stated := ParseStatus(fields); {
	case statesCode(fields) && stated.Code() != codes.OK:
		e.trailers, e.status = fields, stated
	case bare:
		e.status = inferred
	default:
		e.status = QuoteBody(inferred, head, ContentType, e.stream)
	}
}

// Header implements protocol.ClientExchange.
func (e *ClientExchange) Header() metadata.MD {
	if e.head == nil {
		return nil
	}
	return ResponseMetadata(e.head.Fields)
}

// Recv implements protocol.ClientExchange.
func (e *ClientExchange) Recv(limit int) (protocol.Message, error) {
	if e.statusOnly {
		return protocol.Message{}, io.EOF
	}
	flags, data, err := e.reader.Next(e.stream, limit)
	if err == nil {
		return Message(flags, data, e.reader.Owner())
	}
	if !errors.Is(err, io.EOF) {
		return protocol.Message{}, err
	}
	e.trailers = e.stream.Trailers()
	if e.trailers == nil {
		e.status = status.New(codes.Internal, "server closed the stream without sending trailers")
	} else {
		e.status = ParseStatus(e.trailers)
	}
	return protocol.Message{}, io.EOF
}

// Release implements protocol.ClientExchange.
func (e *ClientExchange) Release() { e.reader.Release() }

// Status implements protocol.ClientExchange.
func (e *ClientExchange) Status() *status.Status { return e.status }

// Trailer implements protocol.ClientExchange.
func (e *ClientExchange) Trailer() metadata.MD { return ResponseMetadata(e.trailers) }

// TrailerFields returns the trailers as they arrived, with the status among them.
func (e *ClientExchange) TrailerFields() []stream.Field { return e.trailers }

// HeaderWireLen returns the size on the wire of what Header returns, or zero if
// the transport does not know it.
func (e *ClientExchange) HeaderWireLen() int {
	if e.head == nil {
		return 0
	}
	return e.head.WireLen
}

// TrailerWireLen is HeaderWireLen for Trailer.
func (e *ClientExchange) TrailerWireLen() int {
	if sized, ok := e.stream.(interface{ TrailersWireLen() int }); ok && !e.statusOnly {
		return sized.TrailersWireLen()
	}
	return e.bareLen
}

// Close implements protocol.ClientExchange.
func (e *ClientExchange) Close() { e.stream.Reset(stream.Cancel) }
