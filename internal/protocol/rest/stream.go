package rest

import (
	"fmt"
	"strings"

	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// This file sends a stream of replies, as lines of JSON or as server-sent events.

const eventsType = "text/event-stream"

var (
	varyAccept = stream.Field{Name: "vary", Value: "Accept"}
	noCache    = stream.Field{Name: "cache-control", Value: "no-cache"}
)

// asksForEvents reports whether a client lists events, and not after JSON.
func asksForEvents(accept string) bool {
	for item := range strings.SplitSeq(protocol.AcceptList(strings.ToLower(accept)), ",") {
		if item == eventsType || item == jsonType {
			return item == eventsType
		}
	}
	return false
}

// sendsEvents is false for a google.api.HttpBody, which has the type that its handler chose.
func (e *exchange) sendsEvents() bool { return e.events && !e.binding.RawResponse }

func (e *exchange) sendStreamed(r protocol.Reply) error {
	failed := r.Status.Err() != nil
	if !e.begun && failed {
		r.Message.Free()
		f := e.failure(r.Status, nil)
		f.streamed = !r.BadMessage
		return e.server.sendFailure(e.stream, f)
	}
	// The head waits for the first reply, so that an early error still has its HTTP
	// status. A browser reports an open EventSource only once it has the head.
	if r.Message == nil && !r.End && !e.sendsEvents() {
		return nil
	}
	if failed && e.binding.RawResponse && e.server.config.RawStreams {
		e.stream.Reset(stream.InternalError) // Any text would be taken for more of the data.
		return nil
	}
	batch := stream.Batch{Data: r.Message, End: r.End}
	if r.Message != nil {
		e.frame(r.Message)
	} else if r.End {
		batch.Data = e.ending(r.Status)
	}
	if !e.begun {
		e.begun = true
		batch.Head = e.streamHead()
	}
	if !statusAllowsBody(e.streamStatus) {
		batch.Data.Free()
		batch.Data = nil
	}
	return e.stream.Send(batch)
}

func (e *exchange) streamHead() *stream.Head {
	e.streamStatus = e.successStatus()
	switch {
	case e.sendsEvents():
		return protocol.NewHead(e.streamStatus, eventsType, -1, append(e.fields, noCache, varyAccept)...)
	case e.binding.RawResponse:
		return protocol.NewHead(e.streamStatus, e.contentType(), -1, e.fields...)
	}
	return protocol.NewHead(e.streamStatus, jsonType, -1, append(e.fields, varyAccept)...)
}

// frame puts a reply in its line or its event.
func (e *exchange) frame(message *buffer.Buf) {
	switch {
	case e.sendsEvents():
		surround(message, "data: ", "\n\n")
	case !e.binding.RawResponse:
		surround(message, `{"result":`, "}\n")
	case !e.server.config.RawStreams:
		surround(message, "", "\n")
	}
}

// ending returns what follows a stream's last reply, or nil. An EventSource takes a
// response that just ends for a lost connection, and calls again.
func (e *exchange) ending(st *status.Status) *buffer.Buf {
	failed := st.Err() != nil
	switch {
	case failed && e.sendsEvents():
		encoded := e.server.encodeStatus(st)
		defer encoded.Free()
		return buffer.From(fmt.Appendf(nil, "event: error\ndata: %s\n\n", encoded.Bytes()))
	case failed:
		return errorLine(e.server.encodeStatus(st))
	case e.sendsEvents():
		return buffer.From([]byte("event: end\ndata: {}\n\n"))
	}
	return nil
}

func errorLine(encodedStatus *buffer.Buf) *buffer.Buf {
	return surround(encodedStatus, `{"error":`, "}\n")
}

// surround returns text, changed in place. before must fit in buffer.Headroom.
func surround(text *buffer.Buf, before, after string) *buffer.Buf {
	copy(text.Prepend(len(before)), before)
	text.Append([]byte(after))
	return text
}
