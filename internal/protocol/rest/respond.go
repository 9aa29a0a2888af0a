package rest

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

const (
	jsonType = "application/json"
	// untypedBytes is for a google.api.HttpBody that names no type. A browser would otherwise guess one.
	untypedBytes = "application/octet-stream"
)

var (
	errSecondMessage = status.Error(codes.Internal, "cardinality violation: a unary method sent a second response message")
	noMessage        = status.New(codes.Internal, "cardinality violation: a unary method sent no response message")
)

// Send implements protocol.Exchange. The HTTP status of a single reply depends on the
// outcome, so everything waits here for the end of the call.
func (e *exchange) Send(r protocol.Reply) error {
	if r.Start {
		fields, ok := e.server.outgoing(r.Header, e.server.config.OutgoingHeaders, MetadataPrefix)
		if !ok {
			return e.abandon(r)
		}
		e.fields, e.compression = fields, r.Compression
	}
	if r.Message != nil && r.Message.Len() == 0 && !e.binding.RawResponse {
		r.Message.Append([]byte("{}")) // The handler's reply was nil, about which no codec is asked.
	}
	if e.binding.Method.IsStreamingServer() {
		return e.sendStreamed(r)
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
	r.Message, e.message = e.message, nil
	return e.sendWhole(r)
}

// abandon ends a call whose hook has panicked.
func (e *exchange) abandon(r protocol.Reply) error {
	r.Message.Free()
	refusal := hookPanicked()
	_ = e.server.sendFailure(e.stream, *refusal) // The call fails either way.
	return refusal.status.Err()
}

func (e *exchange) sendWhole(r protocol.Reply) error {
	trailers, ok := e.trailerFields(r.Trailer)
	if !ok {
		return e.abandon(r)
	}
	if r.Status.Err() == nil && r.Message == nil {
		r.Status = noMessage
	}
	if r.Status.Err() != nil {
		r.Message.Free()
		return e.server.sendFailure(e.stream, e.failure(r.Status, trailers))
	}
	if e.packed {
		e.fields = append(e.fields, stream.Field{Name: "content-encoding", Value: e.compression}, unary.VaryEncoding)
	}
	whole := response{e.successStatus(), e.contentType(), e.fields, trailers}
	usual := whole.httpStatus == http.StatusOK && whole.contentType == jsonType && trailers == nil
	if usual {
		return e.stream.Send(stream.Batch{Head: e.server.media.Head(r.Message.Len(), e.fields), Data: r.Message, End: true})
	}
	return whole.send(e.stream, r.Message)
}

func (e *exchange) trailerFields(trailer metadata.MD) ([]stream.Field, bool) {
	if !e.trailers {
		return nil, true
	}
	return e.server.outgoing(trailer, e.server.config.OutgoingTrailers, trailerPrefix)
}

func (e *exchange) successStatus() int { return cmp.Or(int(e.chosenStatus.Load()), http.StatusOK) }

// failure keeps a status that the handler chose only if that cannot be taken for success.
func (e *exchange) failure(st *status.Status, trailers []stream.Field) failure {
	f := failure{httpStatus: httpStatusOf(st.Code()), status: st, fields: e.fields, trailers: trailers}
	if chosen := int(e.chosenStatus.Load()); chosen >= http.StatusBadRequest {
		f.httpStatus = chosen
	}
	return f
}

func (e *exchange) contentType() string {
	if !e.binding.RawResponse {
		return jsonType
	}
	named := e.rawType.Load()
	if named == nil || *named == "" || !httpguts.ValidHeaderFieldValue(*named) {
		return untypedBytes
	}
	return *named
}

// A response is all of one but its body.
type response struct {
	httpStatus       int
	contentType      string
	fields, trailers []stream.Field
}

func (r response) sendCopy(s stream.Server, body []byte) error { return r.send(s, buffer.From(body)) }

// send takes body. It sends the body of a HEAD too, which the call layer drops.
func (r response) send(s stream.Server, body *buffer.Buf) error {
	head := &stream.Head{Status: r.httpStatus, Fields: slices.Clip(r.fields)}
	if r.contentType != "" && r.httpStatus != http.StatusNotModified {
		head.Fields = append(head.Fields, stream.Field{Name: "content-type", Value: r.contentType})
	}
	bodiless := !statusAllowsBody(r.httpStatus)
	if bodiless || s.Request().Method == http.MethodHead {
		r.trailers = nil
	}
	for _, f := range r.trailers {
		announcement := stream.Field{Name: "trailer", Value: http.CanonicalHeaderKey(f.Name)}
		if !slices.Contains(head.Fields, announcement) {
			head.Fields = append(head.Fields, announcement)
		}
	}
	// HTTP/1.1 has trailers only after a body of unknown length.
	if r.trailers == nil && !bodiless {
		head.Fields = append(head.Fields, stream.Field{Name: "content-length", Value: strconv.Itoa(body.Len())})
	}
	if bodiless {
		body.Free()
		body = nil
	}
	return s.Send(stream.Batch{Head: head, Data: body, Trailers: r.trailers, End: true})
}

func statusAllowsBody(httpStatus int) bool {
	return httpStatus != http.StatusNoContent && httpStatus != http.StatusNotModified
}
