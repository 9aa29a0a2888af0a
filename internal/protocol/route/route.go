// Package route holds what surrounds the protocols on a shared port: the answer
// to a request that none claims, the rules for a mounted http.Handler, and the
// announcement of HTTP/3.
package route

import (
	"fmt"
	"net/http"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
	"github.com/godwit/godwit/internal/protocol/unary"
	"github.com/godwit/godwit/internal/stream"
)

// Refuse is the last protocol of a server without an HTTP handler.
type Refuse struct{}

// Claims implements protocol.Server.
func (Refuse) Claims(*stream.Head, protocol.Methods) bool { return true }

// Accept implements protocol.Server. The body is Connect's form of an error,
// which people can read too.
func (Refuse) Accept(s stream.Server, methods protocol.Methods) (protocol.Request, protocol.Exchange) {
	head := s.Request()
	path := protocol.PathOf(head)
	httpStatus, body := http.StatusNotFound, map[string]string{"code": "unimplemented", "message": fmt.Sprintf("no method at path %q", path)}
	if _, known := methods.Lookup(path); known {
		httpStatus, body["code"] = http.StatusUnsupportedMediaType, "unknown"
		body["message"] = fmt.Sprintf("no protocol that is enabled here has content type %q at this path", head.Get("content-type"))
	}
	_ = unary.Failure{HTTPStatus: httpStatus, Body: unary.JSON(body)}.Send(s) // a client that left needs no answer
	return protocol.Request{}, nil
}

// Mount returns h as the handler of all that is not registered. That includes
// gRPC and gRPC-Web calls, since h may be another RPC server. But if h answers
// one with a page, the client is told Unimplemented: clients probe for services,
// such as health and reflection, and rely on that code.
func Mount(h http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !isGRPC(r.Header) {
			h.ServeHTTP(w, r)
			return
		}
		checked := &callWriter{ResponseWriter: w, request: r}
		h.ServeHTTP(checked, r)
		checked.WriteHeader(http.StatusOK)
	})
}

func isGRPC(header http.Header) bool {
	return strings.HasPrefix(protocol.MediaType(header.Get("Content-Type")), grpcwire.ContentType)
}

type callWriter struct {
	http.ResponseWriter
	request           *http.Request
	started, replaced bool
}

func (w *callWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w *callWriter) WriteHeader(httpStatus int) {
	if w.started {
		return
	}
	w.started = httpStatus >= http.StatusOK
	header := w.Header()
	// Statuses such as middleware's 401 mean something to a gRPC client.
	code := grpcwire.CodeOfHTTP(httpStatus)
	if w.started && !isGRPC(header) && httpStatus < http.StatusInternalServerError && (code == codes.Unknown || code == codes.Unimplemented) {
		w.replaced, httpStatus = true, http.StatusOK
		clear(header)
		header.Set("Content-Type", protocol.MediaType(w.request.Header.Get("Content-Type")))
		for _, f := range grpcwire.Trailers(status.Newf(codes.Unimplemented, "unknown method %s", w.request.URL.Path), nil) {
			header.Set(f.Name, f.Value)
		}
	}
	w.ResponseWriter.WriteHeader(httpStatus)
}

func (w *callWriter) Write(p []byte) (int, error) {
	w.WriteHeader(http.StatusOK)
	if w.replaced {
		return 0, http.ErrBodyNotAllowed
	}
	return w.ResponseWriter.Write(p)
}

func (w *callWriter) Flush() {
	w.WriteHeader(http.StatusOK)
	if !w.replaced {
		_ = http.NewResponseController(w.ResponseWriter).Flush() // the next Write reports it
	}
}
