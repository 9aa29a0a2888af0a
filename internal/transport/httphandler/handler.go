// Package httphandler serves streams with a user's http.Handler.
package httphandler

import (
	"context"
	"errors"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"net/url"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/httpfield"
)

// maxDeclaredTrailers bounds r.Trailer, as one field can declare any number.
const maxDeclaredTrailers = 1024

// A Handler serves streams with an http.Handler, which sees what net/http's
// HTTP/2 server would show it.
type Handler struct {
	Handler http.Handler
	// Server is the value of http.ServerContextKey, by which handlers such as
	// httputil.ReverseProxy learn that they may abort a response by panicking.
	Server *http.Server
	Logger *slog.Logger
}

// A parsedRequest is a stream that came from net/http, and can give a handler the original.
type parsedRequest interface{ HandOver(http.Handler) }

// ServeStream implements stream.Handler.
func (h *Handler) ServeStream(s stream.Server) {
	if native, ok := s.(parsedRequest); ok {
		native.HandOver(h.Handler)
		return
	}
	x := &exchange{stream: s}
	x.context = connContext{context.WithoutCancel(s.Link().Context), s.Link(), h.Server}
	var ctx context.Context
	ctx, x.cancel = context.WithCancel(&x.context)
	defer x.close()
	r, err := x.newRequest(ctx)
	if err != nil {
		s.Reset(stream.ProtocolError)
		return
	}
	s.Watch(x)
	defer func() {
		if r.MultipartForm != nil {
			_ = r.MultipartForm.RemoveAll() // Nobody is left to hear of a temporary file that stays.
		}
		if cause := recover(); cause != nil {
			s.Reset(stream.InternalError)
			if err, _ := cause.(error); !errors.Is(err, http.ErrAbortHandler) {
				h.Logger.Error("panic in an HTTP handler", "remote", r.RemoteAddr, "panic", cause, "stack", string(debug.Stack()))
			}
		}
	}()
	if r.Method != http.MethodOptions || r.RequestURI != "*" {
		h.Handler.ServeHTTP(&x.response, r)
	}
	x.response.finish()
}

// A connContext adds the values that net/http gives every request.
type connContext struct {
	context.Context
	link   *stream.Link
	server *http.Server
}

func (c *connContext) Value(key any) any {
	switch key {
	case http.LocalAddrContextKey:
		return c.link.Local
	case stream.DrainingKey{}:
		return c.link.Draining
	case http.ServerContextKey:
		return c.server
	}
	return c.Context.Value(key)
}

// An exchange is one request to an http.Handler, in one allocation.
type exchange struct {
	stream   stream.Server
	context  connContext
	cancel   context.CancelFunc
	body     requestBody
	response responseWriter

	// headMu orders the 100 Continue that a reading goroutine sends with the
	// response's own heads.
	headMu       sync.Mutex
	owesContinue bool

	timerMu               sync.Mutex
	readTimer, writeTimer *time.Timer
}

// Aborted implements stream.Watcher.
func (x *exchange) Aborted(error) { x.cancel() }

func (x *exchange) close() {
	x.cancel()
	x.timerMu.Lock()
	defer x.timerMu.Unlock()
	for _, timer := range [...]*time.Timer{x.readTimer, x.writeTimer} {
		if timer != nil {
			timer.Stop()
		}
	}
}

// setDeadline has expire run at a deadline, in place of the one set before.
func (x *exchange) setDeadline(timer **time.Timer, deadline time.Time, expire func()) {
	x.timerMu.Lock()
	defer x.timerMu.Unlock()
	if *timer != nil {
		(*timer).Stop()
	}
	if deadline.IsZero() {
		return
	}
	if wait := time.Until(deadline); wait > 0 {
		*timer = time.AfterFunc(wait, expire)
	} else {
		expire()
	}
}

func (x *exchange) newRequest(ctx context.Context) (*http.Request, error) {
	head, link := x.stream.Request(), x.stream.Link()
	header := make(http.Header, len(head.Fields))
	httpfield.AddTo(header, "", head.Fields)
	r := &http.Request{
		Method: head.Method, Host: head.Host(), RequestURI: head.Path,
		Proto: "HTTP/2.0", ProtoMajor: 2, Header: header, Body: &x.body, ContentLength: -1,
	}
	if link.Remote != nil {
		r.RemoteAddr = link.Remote.String()
	}
	if head.Scheme == "https" {
		r.TLS = link.TLS
	}
	if !acceptsAuthority(head) {
		return nil, errors.New("malformed authority")
	}
	if head.Method == http.MethodConnect {
		r.URL, r.RequestURI = &url.URL{Host: r.Host}, r.Host
	} else {
		var err error
		r.URL, err = parsePath(head)
		if err != nil {
			return nil, err
		}
	}
	if crumbs := header["Cookie"]; len(crumbs) > 1 { // RFC 9113, section 8.2.3
		header["Cookie"] = []string{strings.Join(crumbs, "; ")}
	}
	if expect := header["Expect"]; httpguts.HeaderValuesContainsToken(expect, "100-continue") {
		x.owesContinue = true
		delete(header, "Expect")
	}
	for key := range trailerKeys(header["Trailer"]) {
		if r.Trailer == nil {
			r.Trailer = http.Header{}
		}
		r.Trailer[key] = nil
		if len(r.Trailer) == maxDeclaredTrailers {
			break
		}
	}
	delete(header, "Trailer")

	x.body.exchange, x.body.trailer = x, r.Trailer
	x.response.exchange, x.response.headOnly, x.response.ctx = x, head.Method == http.MethodHead, ctx
	if length := header["Content-Length"]; length != nil {
		size, _ := strconv.ParseInt(length[0], 10, 64) // the transport has checked it
		r.ContentLength = max(size, 0)
	} else if x.stream.Complete() {
		x.body.fill()
		if x.body.held.Len() == 0 {
			r.ContentLength = 0
		}
	}
	return r.WithContext(ctx), nil
}

// acceptsAuthority refuses userinfo, as net/http does. It also refuses a host that
// is followed by a path, which would move the path of a URL that a handler builds
// from it. gRPC's clients are exempt, since they send any target as it was written.
func acceptsAuthority(head *stream.Head) bool {
	authority := head.Host()
	hostAndPath := strings.IndexByte(authority, '/') > 0
	isGRPC := strings.HasPrefix(head.Get("content-type"), "application/grpc")
	return !stream.HasUserinfo(authority) && (!hostAndPath || isGRPC)
}

// parsePath takes only what RFC 9113, section 8.3.1 allows. A whole URL would
// give the handler a second host, which no proxy has checked.
func parsePath(head *stream.Head) (*url.URL, error) {
	wholeServer := head.Path == "*" && head.Method == http.MethodOptions
	if !wholeServer && (!strings.HasPrefix(head.Path, "/") || strings.Contains(head.Path, " ")) {
		return nil, errors.New("malformed path")
	}
	return url.ParseRequestURI(head.Path)
}

// trailerKeys yields the keys that Trailer fields declare and HTTP allows there.
func trailerKeys(declarations []string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, list := range declarations {
			for name := range strings.SplitSeq(list, ",") {
				key := http.CanonicalHeaderKey(strings.TrimSpace(name))
				if key != "" && httpguts.ValidTrailerHeader(key) && !yield(key) {
					return
				}
			}
		}
	}
}

// sendContinue asks for the body of a request that is waiting to be asked.
func (x *exchange) sendContinue() {
	x.headMu.Lock()
	defer x.headMu.Unlock()
	if x.owesContinue {
		x.owesContinue = false
		_ = x.stream.Send(stream.Batch{Head: &stream.Head{Status: http.StatusContinue}}) // the read will report a lost stream
	}
}

// forgoContinue makes way for the final head: no 100 Continue may follow it.
func (x *exchange) forgoContinue() {
	x.headMu.Lock()
	defer x.headMu.Unlock()
	x.owesContinue = false
}

type requestBody struct {
	exchange *exchange
	trailer  http.Header // the request's, with the declared keys
	closed   atomic.Bool

	mu   sync.Mutex // held through each Read
	held *buffer.Buf
	err  error // follows held
}

func (b *requestBody) fill() {
	b.held, b.err = b.exchange.stream.Recv(b.held, 1)
}

func (b *requestBody) Read(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed.Load() {
		return 0, http.ErrBodyReadAfterClose
	}
	if b.held.Len() == 0 && b.err == nil && len(p) > 0 {
		b.exchange.sendContinue()
		b.fill()
	}
	n := copy(p, b.held.Bytes())
	if n < b.held.Len() {
		b.held.Discard(n)
		return n, nil
	}
	b.held.Free()
	b.held = nil
	if errors.Is(b.err, io.EOF) && b.trailer != nil {
		for _, f := range b.exchange.stream.Trailers() {
			key := httpfield.Key(f.Name)
			if values, declared := b.trailer[key]; declared {
				b.trailer[key] = append(values, f.Value)
			}
		}
		b.trailer = nil
	}
	return n, b.err
}

func (b *requestBody) Close() error {
	b.closed.Store(true)
	b.exchange.stream.StopRecv(http.ErrBodyReadAfterClose)
	return nil
}

func (b *requestBody) expire() { b.exchange.stream.StopRecv(os.ErrDeadlineExceeded) }
