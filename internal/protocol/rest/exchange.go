package rest

import (
	"errors"
	"io"
	"sync/atomic"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/httprule"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

// An exchange is one call, and that call's codec.
type exchange struct {
	server *Server
	stream stream.Server

	// These are set when the call is accepted.
	binding    *httprule.Binding
	path       httprule.Path
	room       [usualSegments]string
	query      string
	form       bool // The body holds parameters.
	raw        bool // The body is the data of a google.api.HttpBody.
	compressed bool
	events     bool // The client asked for server-sent events.
	trailers   bool // The client takes trailers.

	// These belong to the receiving side.
	received bool
	body     *buffer.Buf
	splitter *splitter

	// These belong to the sending side.
	begun        bool // The response's head has gone.
	streamStatus int  // of a stream's head
	packed       bool
	fields       []stream.Field
	compression  string
	message      *buffer.Buf

	chosenStatus atomic.Int32           // by SetStatus
	rawType      atomic.Pointer[string] // the content type of the first google.api.HttpBody
}

// Protocol implements protocol.Exchange.
func (*exchange) Protocol() protocol.Name { return protocol.REST }

// Codec implements protocol.Coder.
func (e *exchange) Codec() codec.Codec { return e }

// Name implements codec.Codec.
func (*exchange) Name() string { return "json" }

// SetStatus chooses the HTTP status of a call in this protocol, and does nothing to any other.
func SetStatus(call protocol.Exchange, httpStatus int) {
	if e, ok := call.(*exchange); ok {
		e.chosenStatus.Store(int32(httpStatus))
	}
}

// Recv implements protocol.Exchange. The message is the body alone, which may be empty.
func (e *exchange) Recv(limit int) (protocol.Message, error) {
	if e.binding.TakesQuery && len(e.query) > limit {
		return protocol.Message{}, &envelope.TooLargeError{Size: int64(len(e.query)), Limit: limit}
	}
	if e.binding.Method.IsStreamingClient() {
		return e.recvNext(limit)
	}
	if e.received {
		return protocol.Message{}, io.EOF
	}
	e.received = true
	if !e.readsBody() {
		return protocol.Message{}, e.discardBody(limit)
	}
	body, err := e.readBody(limit)
	if err != nil {
		return protocol.Message{}, err
	}
	e.body = body
	return protocol.Message{Data: body.Bytes(), Compressed: e.compressed && body.Len() > 0, WireLength: body.Len()}, nil
}

func (e *exchange) readsBody() bool { return e.binding.HasBody || e.form }

func (e *exchange) readBody(limit int) (*buffer.Buf, error) {
	return unary.ReadBody(e.stream, e.stream.Request().Get("content-length"), limit)
}

// discardBody waits for a body that the rule has no use for, unless it is too large. A
// response that came first would end with a reset, which some clients take for a failure.
func (e *exchange) discardBody(limit int) error {
	if e.stream.Complete() {
		return nil
	}
	body, err := e.readBody(limit)
	body.Free()
	if _, tooLarge := errors.AsType[*envelope.TooLargeError](err); tooLarge {
		return nil
	}
	return err
}

func (e *exchange) recvNext(limit int) (protocol.Message, error) {
	if e.splitter == nil {
		e.splitter = &splitter{source: e.stream, account: e.stream.Account()}
	}
	next := e.splitter.nextValue
	if e.raw {
		next = e.splitter.nextChunk
	}
	data, err := next(limit)
	if errors.Is(err, io.EOF) {
		e.splitter.release()
	}
	return protocol.Message{Data: data, WireLength: len(data)}, err
}

// Release implements protocol.Exchange.
func (e *exchange) Release() {
	e.body.Free()
	e.body = nil
	if e.splitter != nil {
		e.splitter.release()
	}
}
