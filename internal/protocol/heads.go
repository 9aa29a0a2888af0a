package protocol

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/godwit/godwit/internal/stream"
)

// Heads makes the heads of successful responses with one content type. Those
// without further fields are shared, so that a small reply allocates none.
type Heads struct {
	contentType string
	always      []stream.Field
	unsized     *stream.Head
	sized       [1024]atomic.Pointer[stream.Head] // by body length, filled on demand
}

// NewHeads returns the Heads of a content type, each with the fields in always.
func NewHeads(contentType string, always ...stream.Field) *Heads {
	return &Heads{contentType: contentType, always: always, unsized: NewHead(http.StatusOK, contentType, -1, always...)}
}

// Get returns the head for a body of length bytes, or -1 if that is not known.
// The result must not be changed.
func (h *Heads) Get(length int) *stream.Head {
	if length < 0 {
		return h.unsized
	}
	if length >= len(h.sized) {
		return NewHead(http.StatusOK, h.contentType, length, h.always...)
	}
	head := h.sized[length].Load()
	if head == nil {
		head = NewHead(http.StatusOK, h.contentType, length, h.always...)
		h.sized[length].Store(head)
	}
	return head
}

// A Media is the content type of a response, with its shared heads if the type
// is a common one.
type Media struct {
	Type   string
	Always []stream.Field // on every head
	Heads  *Heads         // may be nil
}

// NewMedia returns a Media with shared heads, each with the fields in always.
func NewMedia(contentType string, always ...stream.Field) Media {
	return Media{contentType, always, NewHeads(contentType, always...)}
}

// Head returns the head of a successful response, as Heads.Get does, with the
// extra fields, to which it may append.
func (m Media) Head(length int, extra []stream.Field) *stream.Head {
	if m.Heads != nil && len(extra) == 0 {
		return m.Heads.Get(length)
	}
	return NewHead(http.StatusOK, m.Type, length, append(extra, m.Always...)...)
}

// NewHead returns the head of a response whose body has length bytes, or -1 if
// that is not known.
func NewHead(status int, contentType string, length int, extra ...stream.Field) *stream.Head {
	own := &struct {
		head   stream.Head
		fields [2]stream.Field
	}{}
	fields := append(own.fields[:0], stream.Field{Name: "content-type", Value: contentType})
	if length >= 0 {
		fields = append(fields, stream.Field{Name: "content-length", Value: strconv.Itoa(length)})
	}
	own.head = stream.Head{Status: status, Fields: append(fields, extra...)}
	return &own.head
}

// WithoutFraming returns metadata's fields without those that would tell a
// browser, a proxy or a Connect peer how to read the body. It does not change fields.
func WithoutFraming(fields []stream.Field) []stream.Field {
	framing := func(f stream.Field) bool { return framesBody(f.Name) }
	if !slices.ContainsFunc(fields, framing) {
		return fields
	}
	return slices.DeleteFunc(slices.Clone(fields), framing)
}

func framesBody(name string) bool {
	return name == "content-encoding" || name == "accept-encoding" || strings.HasPrefix(name, "connect-")
}

// MediaType returns a content type in lower case and without its parameters.
func MediaType(contentType string) string {
	bare, _, _ := strings.Cut(contentType, ";")
	return strings.ToLower(strings.TrimRight(bare, " \t"))
}

// PathOf returns a request's path without its query.
func PathOf(head *stream.Head) string {
	path, _, _ := strings.Cut(head.Path, "?")
	return path
}

// AcceptList turns an Accept-Encoding value into the plain list that
// Request.Accept holds, leaving out codings of weight zero.
func AcceptList(value string) string {
	if !strings.ContainsAny(value, "; \t") {
		return value
	}
	var list strings.Builder
	list.Grow(len(value))
	for item := range strings.SplitSeq(value, ",") {
		name, parameter, _ := strings.Cut(item, ";")
		if weight, ok := strings.CutPrefix(strings.TrimSpace(parameter), "q="); ok && strings.Trim(weight, "0.") == "" {
			continue
		}
		if list.Len() > 0 {
			list.WriteByte(',')
		}
		list.WriteString(strings.TrimSpace(name))
	}
	return list.String()
}
