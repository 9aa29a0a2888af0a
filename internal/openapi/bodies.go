package openapi

import (
	"maps"

	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/internal/httprule"
)

const jsonType = "application/json"

// rawContent is that of a google.api.HttpBody.
var rawContent = content{"*/*": {&schema{Type: "string", Format: "binary"}}}

func (w *writer) requestBody(b *httprule.Binding) *requestBody {
	if !b.RawBody {
		return w.jsonBody(b)
	}
	if w.options.RawRequests {
		return &requestBody{Content: rawContent}
	}
	body := w.jsonBody(b)
	maps.Copy(body.Content, rawContent)
	return body
}

func (w *writer) jsonBody(b *httprule.Binding) *requestBody {
	body := new(requestBody)
	if b.Method.IsStreamingClient() {
		body.Description = "Any number of these, one after the other."
	}
	if len(b.Body) == 0 {
		body.Content = content{jsonType: {w.message(b.Method.Input())}}
		return body
	}
	body.Description = joinText(comment(b.Body.Last()), body.Description)
	body.Content = content{jsonType: {w.field(b.Body.Last(), w.value)}}
	return body
}

func (w *writer) success(b *httprule.Binding) response {
	if b.RawResponse {
		return response{"The data of the reply.", rawContent}
	}
	reply := w.reply(b)
	if !b.Method.IsStreamingServer() {
		return response{"The reply.", content{jsonType: {reply}}}
	}
	line := &schema{Type: "object", Properties: properties{{"result", reply}, {"error", w.status()}}}
	return response{
		"One line of JSON for each reply, or one server-sent event.",
		content{jsonType: {line}, "text/event-stream": {&schema{Type: "string"}}},
	}
}

func (w *writer) reply(b *httprule.Binding) *schema {
	if message := b.ResponseBody.Message(b.Method.Output()); message != nil {
		return w.message(message)
	}
	field := b.ResponseBody.Last()
	s := w.field(field, w.bareValue)
	if field.HasPresence() {
		return orNull(s)
	}
	return s
}

// bareValue is value for a response_body, where a 64-bit integer is a number.
func (w *writer) bareValue(field protoreflect.FieldDescriptor) *schema {
	s := w.value(field)
	if field.Message() == nil && (s.Format == "int64" || s.Format == "uint64") {
		s.Type = "integer"
	}
	return s
}

func (w *writer) failure(b *httprule.Binding) response {
	switch {
	case w.options.OwnErrors:
		return response{Description: "An error."}
	case b.Method.IsStreamingServer():
		line := &schema{Type: "object", Properties: properties{{"error", w.status()}}, Required: []string{"error"}}
		return response{"An error.", content{jsonType: {&schema{AnyOf: []*schema{line, w.status()}}}}}
	}
	return response{"An error.", content{jsonType: {w.status()}}}
}

func (w *writer) status() *schema { return w.message(new(status.Status).ProtoReflect().Descriptor()) }

// joinText makes paragraphs of two texts, either of which may be empty.
func joinText(first, second string) string {
	if first == "" || second == "" {
		return first + second
	}
	return first + "\n\n" + second
}
