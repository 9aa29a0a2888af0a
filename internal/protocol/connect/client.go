package connect

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/inband"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

// maxURL is the longest path and query sent by GET. Common proxies refuse a
// request line above 8 KiB.
const maxURL = 8000

// Client is the calling side of Connect.
type Client struct {
	// Get calls methods that are free of side effects by GET, when the request
	// fits in a URL.
	Get bool
}

// Protocol implements protocol.Client.
func (Client) Protocol() protocol.Name { return protocol.Connect }

// Prepare implements protocol.Client.
func (c Client) Prepare(s protocol.Shape) (protocol.Opener, error) {
	p := &opener{form: streamForm, codec: cmp.Or(s.Codec, "proto"), compression: s.Compression}
	if s.Kind.Unary() {
		p.form = unaryForm
	}
	p.dialect = unary.Dialect{MediaType: p.form.typePrefix + p.codec, ParseError: parseError}
	head := stream.Head{Method: http.MethodGet, Scheme: s.Scheme, Authority: s.WebAuthority(), Path: s.PathPrefix + s.Method, Fields: []stream.Field{
		{Name: "user-agent", Value: s.UserAgent},
		{Name: p.form.acceptField, Value: cmp.Or(s.Accept, "identity")},
	}}
	if c.Get && s.Kind.Unary() && (s.DeclaredFree || freeOfSideEffects(s.Method)) {
		p.get = new(head)
	}
	head.Method = http.MethodPost
	head.Fields = append(head.Fields,
		stream.Field{Name: "content-type", Value: p.dialect.MediaType},
		stream.Field{Name: versionField, Value: "1"})
	if p.form == streamForm && s.Compression != "" && s.Compression != "identity" {
		head.Fields = append(head.Fields, stream.Field{Name: streamForm.encodingField, Value: s.Compression})
	}
	p.post = &head
	return p, nil
}

type opener struct {
	form               *form
	dialect            unary.Dialect
	post, get          *stream.Head // get is nil unless GET may be used
	codec, compression string
}

func (p *opener) Open(ctx context.Context, conn stream.ClientConn, o protocol.Opening) (protocol.ClientExchange, error) {
	timeout := formatTimeout(o.Timeout)
	if p.form == streamForm {
		first := grpcwire.Frame(o.Part)
		first.Head = unary.CallHead(p.post, timeout, o.Fields)
		s, err := conn.Open(ctx, first)
		if err != nil {
			return nil, err
		}
		return &streamClient{Frames: inband.Frames{Stream: s}, mediaType: p.dialect.MediaType}, nil
	}
	if p.get != nil && o.Message.Len() < maxURL {
		q := getQuery{codec: p.codec, message: o.Message.Bytes()}
		if o.Compressed {
			q.compression = p.compression
		}
		if path := p.get.Path + "?" + q.String(); len(path) <= maxURL {
			o.Message.Free()
			head := unary.CallHead(p.get, timeout, o.Fields)
			head.Path = path
			return p.dialect.Open(ctx, conn, stream.Batch{Head: head, End: true})
		}
	}
	return p.dialect.Post(ctx, conn, p.post, p.compression, timeout, o)
}

// formatTimeout returns the field for a timeout, rounded up, or no field if
// there is none or it is too long to write.
func formatTimeout(d time.Duration) stream.Field {
	if d <= 0 {
		return stream.Field{}
	}
	value := strconv.FormatInt(int64((d-1)/time.Millisecond)+1, 10)
	if len(value) > maxTimeoutDigits {
		return stream.Field{}
	}
	return stream.Field{Name: timeoutField, Value: value}
}

type streamClient struct {
	inband.Frames
	mediaType string
	head      *stream.Head
	trailers  []stream.Field
	status    *status.Status
	ended     bool
}

func (e *streamClient) Response() (protocol.Response, error) {
	var err error
	e.head, _, err = e.Stream.Response()
	if err != nil {
		return protocol.Response{}, err
	}
	if e.head.Status == http.StatusOK {
		e.status = unary.CheckResponse(e.head, e.mediaType, streamForm.typePrefix)
	} else {
		e.status = unary.QuotePage(e.head, e.Stream)
	}
	e.ended = e.status != nil
	if e.ended {
		return protocol.Response{StatusOnly: true}, nil
	}
	e.Compression = e.head.Get(streamForm.encodingField)
	return protocol.Response{Compression: e.Compression}, nil
}

func (e *streamClient) Recv(limit int) (protocol.Message, error) {
	if e.ended {
		return protocol.Message{}, io.EOF
	}
	message, last, err := e.Next(limit, flagEnd)
	switch {
	case errors.Is(err, io.EOF):
		e.status = status.New(codes.Internal, "server closed the stream without an end-of-stream message")
	case err != nil || !last:
		return message, err
	default:
		e.status, e.trailers = parseEnd(message.Data)
		if err := e.Finish(); err != nil {
			return protocol.Message{}, err
		}
	}
	e.ended = true
	return protocol.Message{}, io.EOF
}

func (e *streamClient) Header() metadata.MD    { return grpcwire.ResponseMetadata(e.head.Fields) }
func (e *streamClient) Trailer() metadata.MD   { return grpcwire.ResponseMetadata(e.trailers) }
func (e *streamClient) Status() *status.Status { return e.status }
