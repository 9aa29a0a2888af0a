package unary

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/stream"
)

// MaxOutcome bounds an error's body, and the last frame of a stream that ends in
// one. It equals the limit on a header list, which is where gRPC has these.
const MaxOutcome = 1 << 20

// Expand returns an outcome's bytes with the named compression undone.
func Expand(compression string, data []byte) ([]byte, error) {
	compressor := encoding.GetCompressor(compression)
	if compressor == nil {
		return nil, status.Errorf(codes.Internal, "the server used the unknown compression %q", compression)
	}
	plain, err := codec.Decompress(compressor, data, MaxOutcome)
	if err != nil {
		return nil, err
	}
	defer plain.Free()
	return slices.Clone(plain.Bytes()), nil
}

// CheckResponse returns the status of a call whose 200 response cannot be read,
// or nil. want is the media type that the request had, and family the prefix
// that the protocol's other media types share.
func CheckResponse(head *stream.Head, want, family string) *status.Status {
	if got := protocol.MediaType(head.Get("content-type")); got != want {
		code := codes.Unknown
		if strings.HasPrefix(got, family) {
			code = codes.Internal
		}
		return status.Newf(code, "the response has content type %q, want %q", got, want)
	}
	for _, f := range head.Fields {
		if err := protocol.AddField(nil, f); err != nil {
			return status.New(codes.Internal, err.Error())
		}
	}
	return nil
}

// QuotePage returns the status of an HTTP error that is not in the protocol,
// quoting the start of its body, since a proxy's page usually names the trouble.
func QuotePage(head *stream.Head, body stream.Receiver) *status.Status {
	page, _ := body.Recv(nil, 1) // only the first bytes: the page may never end
	defer page.Free()
	return httpFailure(head, page.Bytes())
}

func httpFailure(head *stream.Head, body []byte) *status.Status {
	message := fmt.Sprintf("unexpected HTTP status code received from server: %d (%s)", head.Status, http.StatusText(head.Status))
	if len(body) > 0 {
		message += fmt.Sprintf("\ndata: %q", body[:min(len(body), 1024)])
	}
	return status.New(grpcwire.CodeOfHTTP(head.Status), message)
}

// A Dialect is what a protocol adds to the client's side of its calls.
type Dialect struct {
	MediaType string
	// ParseError reads the JSON body of an error, or returns nil if it is not one.
	ParseError func(head *stream.Head, body []byte) *status.Status
}

// Post starts a call whose message is the body. Its head is shared followed by
// timeout, if that has a name, and the Opening's fields.
func (d *Dialect) Post(ctx context.Context, conn stream.ClientConn, shared *stream.Head, compression string, timeout stream.Field, o protocol.Opening) (protocol.ClientExchange, error) {
	// An empty message comes uncompressed, but only a compressed body can tell
	// the server which compression the call uses.
	if compressor := encoding.GetCompressor(compression); compressor != nil && !o.Compressed {
		packed, err := codec.Compress(compressor, o.Message.Bytes())
		o.Message.Free()
		if err != nil {
			return nil, status.Errorf(codes.Internal, "grpc: error while compressing: %v", err)
		}
		o.Message, o.Compressed = packed, true
	}
	head := CallHead(shared, timeout, o.Fields)
	head.Fields = append(head.Fields, stream.Field{Name: "content-length", Value: strconv.Itoa(o.Message.Len())})
	if o.Compressed {
		head.Fields = append(head.Fields, stream.Field{Name: "content-encoding", Value: compression})
	}
	return d.Open(ctx, conn, stream.Batch{Head: head, Data: o.Message, End: true})
}

// CallHead returns a copy of shared with timeout, if that has a name, and fields.
func CallHead(shared *stream.Head, timeout stream.Field, fields []stream.Field) *stream.Head {
	head := *shared
	head.Fields = append(make([]stream.Field, 0, len(shared.Fields)+len(fields)+3), shared.Fields...)
	if timeout.Name != "" {
		head.Fields = append(head.Fields, timeout)
	}
	head.Fields = append(head.Fields, protocol.WithoutFraming(fields)...)
	return &head
}

// Open starts a call with its whole request.
func (d *Dialect) Open(ctx context.Context, conn stream.ClientConn, request stream.Batch) (protocol.ClientExchange, error) {
	s, err := conn.Open(ctx, request)
	if err != nil {
		return nil, err
	}
	return &clientExchange{dialect: d, stream: s}, nil
}

type clientExchange struct {
	dialect    *Dialect
	stream     stream.Client
	head       *stream.Head
	body       *buffer.Buf
	status     *status.Status
	compressed bool
	received   bool
}

func (*clientExchange) Send(p protocol.Part) error {
	if p.Message != nil {
		p.Message.Free()
		return stream.ErrEnded
	}
	return nil
}

func (e *clientExchange) Response() (protocol.Response, error) {
	head, _, err := e.stream.Response()
	if err != nil {
		return protocol.Response{}, err
	}
	e.head = head
	compression := head.Get("content-encoding")
	if compression == "identity" {
		compression = ""
	}
	if head.Status == http.StatusOK {
		e.status = CheckResponse(head, e.dialect.MediaType, "application/")
	} else {
		e.status = e.failure(compression)
	}
	if e.status != nil {
		e.received = true
		return protocol.Response{StatusOnly: true}, nil
	}
	e.compressed = compression != ""
	return protocol.Response{Compression: compression}, nil
}

// failure reads an error response. Whatever is wrong with its body, the HTTP
// status still says how the call went.
func (e *clientExchange) failure(compression string) *status.Status {
	if protocol.MediaType(e.head.Get("content-type")) != "application/json" {
		return QuotePage(e.head, e.stream)
	}
	body, err := ReadBody(e.stream, e.head.Get("content-length"), MaxOutcome)
	defer body.Free()
	data := body.Bytes()
	if err == nil && compression != "" && len(data) > 0 {
		data, err = Expand(compression, data)
	}
	if err != nil {
		st := httpFailure(e.head, nil)
		return status.Newf(st.Code(), "%s; reading its body: %v", st.Message(), err)
	}
	if st := e.dialect.ParseError(e.head, data); st != nil {
		return st
	}
	return httpFailure(e.head, data)
}

func (e *clientExchange) Recv(limit int) (protocol.Message, error) {
	if e.received {
		return protocol.Message{}, io.EOF
	}
	e.received = true
	var err error
	e.body, err = ReadBody(e.stream, e.head.Get("content-length"), limit)
	if err != nil {
		return protocol.Message{}, err
	}
	data := e.body.Bytes()
	return protocol.Message{Data: data, Owner: e.body, Compressed: e.compressed && len(data) > 0, WireLength: len(data)}, nil
}

func (e *clientExchange) Release() {
	e.body.Free()
	e.body = nil
}

func (e *clientExchange) Header() metadata.MD  { return e.metadata(false) }
func (e *clientExchange) Trailer() metadata.MD { return e.metadata(true) }

func (e *clientExchange) metadata(trailing bool) metadata.MD {
	var fields []stream.Field
	for _, f := range e.head.Fields {
		name, isTrailer := strings.CutPrefix(f.Name, trailerPrefix)
		if isTrailer == trailing {
			fields = append(fields, stream.Field{Name: name, Value: f.Value})
		}
	}
	return grpcwire.ResponseMetadata(fields)
}

func (e *clientExchange) Status() *status.Status { return e.status }
func (e *clientExchange) Close()                 { e.stream.Reset(stream.Cancel) }
