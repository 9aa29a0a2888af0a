package rest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// This file shows a call to the user's hooks in the types of net/http.

// HTTPRequest returns the request of a call in this protocol, or nil for any other.
func HTTPRequest(ctx context.Context, call protocol.Exchange) *http.Request {
	e, ok := call.(*exchange)
	if !ok {
		return nil
	}
	r := httpRequest(ctx, e.stream)
	r.Pattern = e.binding.Template.Text
	return r
}

// httpRequest returns a stream's request, without its body.
func httpRequest(ctx context.Context, s stream.Server) *http.Request {
	head, link := s.Request(), s.Link()
	r := &http.Request{
		Method: head.Method, Host: head.Host(), RequestURI: head.Path, ProtoMajor: link.HTTPMajor,
		Header: headerOf(joinCookies(head.Fields, link.HTTPMajor)), Body: http.NoBody, TLS: link.TLS,
	}
	r.Header.Del("Host")
	if link.HTTPMajor == 1 {
		r.ProtoMinor = 1
	}
	r.Proto = fmt.Sprintf("HTTP/%d.%d", r.ProtoMajor, r.ProtoMinor)
	target, err := url.ParseRequestURI(head.Path)
	if err != nil {
		target = &url.URL{Path: protocol.PathOf(head)}
	}
	r.URL = target
	if link.Remote != nil {
		r.RemoteAddr = link.Remote.String()
	}
	return r.WithContext(ctx)
}

func headerOf(fields []stream.Field) http.Header {
	header := make(http.Header, len(fields))
	for _, f := range fields {
		header.Add(f.Name, f.Value)
	}
	return header
}

// A recorder is the http.ResponseWriter of an ErrorWriter.
type recorder struct {
	header     http.Header
	httpStatus int
	body       []byte
	answered   bool // The writer called Write or WriteHeader.
}

func newRecorder(fields []stream.Field) *recorder {
	w := &recorder{header: headerOf(fields)}
	w.header.Set("Content-Type", jsonType)
	return w
}

func (w *recorder) Header() http.Header { return w.header }

func (w *recorder) WriteHeader(httpStatus int) {
	w.answered = true
	if w.httpStatus == 0 && IsFinalStatus(httpStatus) {
		w.httpStatus = httpStatus
	}
}

func (w *recorder) Write(p []byte) (int, error) {
	w.answered = true
	w.body = append(w.body, p...)
	return len(p), nil
}

// response has the failure's own status unless the writer chose one.
func (w *recorder) response(f failure) response {
	r := response{httpStatus: cmp.Or(w.httpStatus, f.httpStatus), contentType: w.header.Get("Content-Type"), trailers: f.trailers}
	for name, values := range w.header {
		for _, value := range values {
			r.fields = appendField(r.fields, name, value)
		}
	}
	return r
}
