// Package unary carries a call as one plain HTTP body each way, which is how
// Twirp and Connect's unary form both work. They differ in how they route a
// request and write an error, and keep that to themselves.
package unary

import (
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"math"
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
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// trailerPrefix marks the header fields that hold trailing metadata.
const trailerPrefix = "trailer-"

// maxAccept is the length at which further Accept-Encoding fields are ignored,
// since joining each one copies those before it.
const maxAccept = 256

// VaryEncoding tells a cache that a response's body depends on Accept-Encoding.
var VaryEncoding = stream.Field{Name: "vary", Value: "Accept-Encoding"}

// A Failure is an error as an HTTP response, in general with a JSON body.
type Failure struct {
	HTTPStatus int
	Body       []byte
	Fields     []stream.Field
	Text       bool // the body is plain text, not JSON
}

// Send answers a request with the failure.
func (f Failure) Send(s stream.Server) error {
	// A cache would apply a type or a length to the body that it has kept.
	if f.HTTPStatus == http.StatusNotModified {
		return s.Send(stream.Batch{Head: &stream.Head{Status: f.HTTPStatus, Fields: f.Fields}, End: true})
	}
	contentType := "application/json"
	if f.Text {
		contentType = "text/plain; charset=utf-8"
	}
	head := protocol.NewHead(f.HTTPStatus, contentType, len(f.Body), f.Fields...)
	if s.Request().Method == "HEAD" {
		return s.Send(stream.Batch{Head: head, End: true})
	}
	return s.Send(stream.Batch{Head: head, Data: buffer.From(f.Body), End: true})
}

// ReadBody returns all of a body of at most limit bytes. announced is its
// Content-Length, or "".
func ReadBody(src stream.Receiver, announced string, limit int) (*buffer.Buf, error) {
	limit = min(limit, math.MaxInt-1)
	want, exact := limit, false
	if announced != "" {
		if size, err := strconv.ParseInt(announced, 10, 64); err == nil && size >= 0 {
			if size > int64(limit) {
				return nil, &envelope.TooLargeError{Size: size, Limit: limit}
			}
			want, exact = int(size), true
		}
	}
	// Asking for one byte too many waits for the end.
	body, err := src.Recv(nil, want+1)
	if err == nil && body.Len() <= limit {
		body, err = src.Recv(body, limit+1)
	}
	if size := body.Len(); size > limit {
		err = &envelope.TooLargeError{Size: int64(size), Limit: limit}
	} else if exact && size != want && errors.Is(err, io.EOF) { // RFC 9113, section 8.1.1
		err = status.Errorf(codes.Internal, "the body has %d bytes, and its content-length says %d", size, want)
	}
	if !errors.Is(err, io.EOF) {
		body.Free()
		return nil, err
	}
	return body, nil
}

// An Exchange is the server's side of a call.
type Exchange struct {
	Stream stream.Server
	Media  protocol.Media
	// Fail writes the last Reply of a call that failed.
	Fail func(protocol.Reply) Failure
	Name protocol.Name
	// Compressed says that the request's message is.
	Compressed bool
	// Query is the request's message if InQuery is set: it came in the URL.
	Query   []byte
	InQuery bool

	// The receiving side.
	body     *buffer.Buf
	received bool

	// The sending side. The HTTP status depends on the outcome, so everything
	// waits here for the end of the call.
	fields      []stream.Field
	compression string
	message     *buffer.Buf
	packed      bool
}

// Protocol implements protocol.Exchange.
func (e *Exchange) Protocol() protocol.Name { return e.Name }

// Metadata implements protocol.Exchange.
func (e *Exchange) Metadata() metadata.MD { return protocol.WebMetadata(e.Stream) }

// Recv implements protocol.Exchange.
func (e *Exchange) Recv(limit int) (protocol.Message, error) {
	if e.received {
		return protocol.Message{}, io.EOF
	}
	e.received = true
	data := e.Query
	if !e.InQuery {
		var err error
		e.body, err = ReadBody(e.Stream, e.Stream.Request().Get("content-length"), limit)
		if err != nil {
			return protocol.Message{}, err
		}
		data = e.body.Bytes()
	} else if len(data) > limit {
		return protocol.Message{}, &envelope.TooLargeError{Size: int64(len(data)), Limit: limit}
	}
	return protocol.Message{Data: data, Owner: e.body, Compressed: e.Compressed && len(data) > 0, WireLength: len(data)}, nil
}

// Release implements protocol.Exchange.
func (e *Exchange) Release() {
	e.body.Free()
	e.body = nil
}

// Send implements protocol.Exchange.
func (e *Exchange) Send(r protocol.Reply) error {
	if r.Start {
		e.compression = r.Compression
		e.fields = protocol.WithoutFraming(protocol.AppendMetadata(nil, "", r.Header))
	}
	if r.Message != nil {
		if e.message != nil {
			r.Message.Free()
			return errSecondMessage
		}
		e.message, e.packed = r.Message, r.Compressed
	}
	if !r.End {
		return nil
	}
	message := e.message
	e.message = nil
	if r.Status.Err() == nil && message == nil {
		r.Status = noMessage
	}
	if r.Status.Err() != nil {
		message.Free()
		failure := e.Fail(r)
		failure.Fields = slices.Concat(failure.Fields, e.failureFields(r.Trailer), e.Media.Always)
		return failure.Send(e.Stream)
	}
	fields := protocol.AppendMetadata(e.fields, trailerPrefix, r.Trailer)
	if e.packed {
		fields = append(fields, stream.Field{Name: "content-encoding", Value: e.compression})
		if !slices.Contains(e.Media.Always, VaryEncoding) {
			fields = append(fields, VaryEncoding)
		}
	}
	return e.Stream.Send(stream.Batch{Head: e.Media.Head(message.Len(), fields), Data: message, End: true})
}

// failureFields returns an error's metadata. Trailers that the client has no room for
// are left out, since they would cost it the whole error.
func (e *Exchange) failureFields(trailer metadata.MD) []stream.Field {
	if len(trailer) == 0 {
		return e.fields
	}
	room := protocol.FieldRoom(e.Stream) - stream.ListSize(e.fields)
	return protocol.AppendMetadata(e.fields, trailerPrefix, protocol.MetadataWithin(trailer, trailerPrefix, room))
}

var (
	errSecondMessage = status.Error(codes.Internal, "cardinality violation: a unary method sent a second response message")
	noMessage        = status.New(codes.Internal, "cardinality violation: a unary method sent no response message")
)

// JSON encodes an error's body, which is a struct of strings and valid JSON.
func JSON[T any](body T) []byte {
	data, err := json.Marshal(body)
	if err != nil {
		panic("unary: " + err.Error())
	}
	return data
}

// AddAccepted adds one Accept-Encoding field to a request's Accept. A field that
// leaves no coding is not the same as no field: it means identity alone.
func AddAccepted(req *protocol.Request, value string) {
	list := cmp.Or(protocol.AcceptList(strings.ToLower(value)), encoding.Identity)
	if req.Accept == "" {
		req.Accept = list
	} else if len(req.Accept) < maxAccept {
		req.Accept += "," + list
	}
}

// SetCompression checks a request's Compression, and has the reply use it too
// unless the client lists the codings it takes and leaves that one out. Its
// error is a status.
func SetCompression(req *protocol.Request) error {
	name := strings.ToLower(req.Compression)
	if name == "" || name == encoding.Identity {
		req.Compression = ""
		return nil
	}
	if encoding.GetCompressor(name) == nil {
		return status.Errorf(codes.Unimplemented, "unknown compression %q: send one of %s,identity", req.Compression, codec.Compressors())
	}
	req.Compression, req.Accept = name, cmp.Or(req.Accept, name)
	if slices.Contains(strings.Split(req.Accept, ","), name) {
		req.ReplyCompression = name
	}
	return nil
}
