package httpserver

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"sync"
	"time"

	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
	"github.com/godwit/godwit/internal/transport/httpfield"
)

// longAgo is a deadline that has passed.
var longAgo = time.Unix(1, 0)

// A requestStream is a net/http request and its response. net/http forbids using
// w once the handler has returned, while a call's goroutines may go on, so every
// use is under sendMu or mu and follows a check of finished.
type requestStream struct {
	w      http.ResponseWriter
	r      *http.Request
	link   *stream.Link
	head   stream.Head
	fields [6]stream.Field
	// foreign says that the http.Server is not ours.
	foreign bool
	account *quota.Account
	// overdue is closed when a handler that was untethered returns. It is nil for others.
	overdue <-chan struct{}

	sendMu sync.Mutex // held through each Send; taken before mu

	mu       sync.Mutex
	recvErr  error // ends Recv
	complete bool  // the whole request has been read
	reading  bool
	cut      bool // a read was interrupted
	sending  bool
	ended    bool
	reset    *stream.ResetError
	finished bool
	aborted  bool
	watcher  stream.Watcher
	unwatch  func() bool
	ahead    *readAhead  // nil unless the body is being read ahead
	giveUp   *time.Timer // set by Unblock
	// cancelRoute ends the context of a request that was handed over.
	cancelRoute context.CancelFunc
}

func (s *requestStream) init(w http.ResponseWriter, r *http.Request, link *stream.Link) {
	s.w, s.r, s.link = w, r, link
	s.head = stream.Head{Method: r.Method, Scheme: "http", Authority: r.Host, Path: r.RequestURI}
	if r.RequestURI != r.URL.Path || r.URL.RawQuery != "" { // middleware may have changed the URL
		s.head.Path = requestTarget(r.URL)
	}
	if r.TLS != nil {
		s.head.Scheme = "https"
	}
	s.head.Fields = httpfield.AppendAll(s.fields[:0], r.Header)
	if r.Body == nil || r.Body == http.NoBody {
		s.recvErr, s.complete = io.EOF, true
	}
}

// requestTarget is u.RequestURI with the path's own escapes. Package url escapes a path
// afresh if it has a byte that should have been escaped, which turns "%2F" into a slash.
func requestTarget(u *url.URL) string {
	plain, err := url.PathUnescape(u.RawPath)
	if u.RawPath == "" || err != nil || plain != u.Path {
		return u.RequestURI()
	}
	if u.RawQuery == "" && !u.ForceQuery {
		return u.RawPath
	}
	return u.RawPath + "?" + u.RawQuery
}

func (s *requestStream) serve(handler stream.Handler) {
	s.account = s.link.Peer.Open(s)
	defer s.account.Close()
	handler.ServeStream(s)
	if !s.finish() {
		panic(http.ErrAbortHandler) // net/http has no other way to reset a stream.
	}
}

func (s *requestStream) Request() *stream.Head { return &s.head }
func (s *requestStream) Link() *stream.Link    { return s.link }

func (s *requestStream) Account() *quota.Account { return s.account }
func (*requestStream) HeadLimit() int64          { return stream.AssumedHeadLimit }

// Tethered implements stream.Tethered. net/http ends a response only when its handler returns.
func (*requestStream) Tethered(bool) bool { return true }

// Untether implements stream.Tethered.
func (s *requestStream) Untether(returned <-chan struct{}) { s.overdue = returned }

// Evict implements quota.Holder.
func (s *requestStream) Evict() { s.abort() }

// abort cancels the request and resets its stream.
func (s *requestStream) abort() {
	s.mu.Lock()
	s.aborted = true
	cancel := s.cancelRoute
	s.mu.Unlock()
	if cancel != nil {
		cancel()
	}
	s.Reset(stream.Cancel)
	s.tellWatcher()
}

func (s *requestStream) Reset(code stream.Code) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := &stream.ResetError{Code: code}
	s.stopRecvLocked(err)
	if s.finished || s.reset != nil || s.ended && !s.sending {
		return
	}
	s.reset = err
	_ = http.NewResponseController(s.w).SetWriteDeadline(longAgo) // If w has no deadlines, Send waits for the client.
}

// finish ends all use of the request, and reports whether its response is whole.
func (s *requestStream) finish() bool {
	s.mu.Lock()
	ended := s.ended
	s.mu.Unlock()
	if !ended {
		s.Reset(stream.InternalError)
	}
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.finished { // HandOver has given the request away.
		return true
	}
	s.stopRecvLocked(stream.ErrEnded)
	if s.r.ProtoMajor == 1 && !s.complete && !s.cut && s.w.Header()["Connection"] != nil {
		// net/http reads on before it closes, so that the reply is not lost to a TCP reset.
		_ = http.NewResponseController(s.w).SetReadDeadline(time.Now().Add(http1.DrainTime))
	}
	s.finished = true
	if s.unwatch != nil {
		s.unwatch()
	}
	if s.giveUp != nil {
		s.giveUp.Stop()
	}
	return s.reset == nil
}

// HTTPRequest implements stream.Parsed.
func (s *requestStream) HTTPRequest() *http.Request { return s.r }
