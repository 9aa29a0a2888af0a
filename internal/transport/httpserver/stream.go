package httpserver

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
	"github.com/godwit/godwit/internal/transport/httpfield"
)

// maxUnflushed is the most that net/http holds back of an HTTP/1.1 response.
const maxUnflushed = 2 << 10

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
		panic(http.ErrAbortHandler) // net/http's only way to reset a stream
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

func (s *requestStream) Trailers() []stream.Field { return httpfield.AppendEndToEnd(nil, s.r.Trailer) }

func (s *requestStream) Complete() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.complete
}

func (s *requestStream) Watch(w stream.Watcher) {
	s.mu.Lock()
	late := s.aborted || s.r.Context().Err() != nil
	s.watcher = w
	if !late && !s.finished {
		s.unwatch = context.AfterFunc(s.r.Context(), s.tellWatcher)
		s.readAheadLocked()
	}
	s.mu.Unlock()
	if late {
		s.tellWatcher()
	}
}

// readAheadLocked comes with Watch, which every streaming call uses at its start.
func (s *requestStream) readAheadLocked() {
	if s.r.ProtoMajor > 1 && s.account.CountsBytes() && s.recvErr == nil && !s.reading && s.ahead == nil {
		s.ahead = startReadAhead(s.r.Body, s.account)
	}
}

func (s *requestStream) tellWatcher() {
	s.mu.Lock()
	w := s.watcher
	s.watcher = nil
	// Interrupting a read makes HTTP/1.1 cancel the context too.
	own := s.finished || s.cut && s.r.ProtoMajor == 1 && !s.aborted
	s.mu.Unlock()
	if w != nil && !own {
		w.Aborted(s.abortCause())
		s.StopRecv(s.abortCause()) // middleware may have cancelled it, and the client be waiting for a status
	}
}

// abortCause is the error of a request whose client went away. net/http does
// not say whether it reset the stream or lost the connection.
func (*requestStream) abortCause() error {
	return &stream.ResetError{Code: stream.Cancel, Remote: true}
}

func (s *requestStream) Recv(held *buffer.Buf, want int) (*buffer.Buf, error) {
	s.mu.Lock()
	err := s.recvErr
	s.reading = err == nil
	var body io.Reader = s.r.Body
	if s.ahead != nil {
		body = s.ahead
	}
	s.mu.Unlock()
	if err != nil {
		return held, err
	}

	held, err = stream.RecvCounted(s.account, body, held, want)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.reading = false
	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	switch {
	case err == nil || s.recvErr != nil:
	case errors.Is(err, io.EOF):
		s.recvErr, s.complete = io.EOF, true
	case errors.Is(err, stream.ErrOverloaded):
		s.recvErr = err
	case tooLarge: // middleware's limit
		s.recvErr = status.Error(codes.ResourceExhausted, err.Error())
	case s.r.Context().Err() != nil:
		s.recvErr = s.abortCause()
	default:
		s.recvErr = &stream.ConnError{Cause: err}
	}
	return held, s.recvErr
}

func (s *requestStream) StopRecv(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopRecv(err)
}

func (s *requestStream) stopRecv(err error) {
	if s.finished {
		return
	}
	if s.recvErr == nil || s.complete {
		s.recvErr = err
	}
	s.ahead.stop(err)
	if !s.reading || s.cut {
		return
	}
	s.cut = true
	if http.NewResponseController(s.w).SetReadDeadline(longAgo) != nil && s.r.ProtoMajor > 1 {
		_ = s.r.Body.Close() // middleware hid the deadlines; over HTTP/1.1 Close would wait for the read
	}
}

func (s *requestStream) Reset(code stream.Code) {
	s.mu.Lock()
	defer s.mu.Unlock()
	err := &stream.ResetError{Code: code}
	s.stopRecv(err)
	if s.finished || s.reset != nil || s.ended && !s.sending {
		return
	}
	s.reset = err
	_ = http.NewResponseController(s.w).SetWriteDeadline(longAgo) // without deadlines, Send ends when the client does
}

// Unblock bounds the wait, since there is no queue to put a batch in.
// A write deadline could extend the http.Server's own.
func (s *requestStream) Unblock() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.giveUp == nil && !s.finished {
		s.giveUp = time.AfterFunc(http1.LastSendTime, func() { s.Reset(stream.Cancel) })
	}
}

func (s *requestStream) Send(b stream.Batch) error {
	defer b.Data.Free()
	s.sendMu.Lock()
	defer s.sendMu.Unlock()

	s.mu.Lock()
	if err := s.sendErr(); err != nil {
		s.mu.Unlock()
		return err
	}
	s.sending, s.ended = true, b.End
	if b.Head != nil && s.r.ProtoMajor == 1 && !errors.Is(s.recvErr, io.EOF) {
		s.answerEarly(b.End)
	}
	s.mu.Unlock()

	err := s.write(b)
	s.account.Sent(0, quota.OwnTurn)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.sending = false
	switch {
	case err == nil:
		return nil
	case s.reset != nil:
		return s.reset
	}
	return s.abortCause()
}

func (s *requestStream) sendErr() error {
	switch {
	case s.reset != nil:
		return s.reset
	case s.ended || s.finished:
		return stream.ErrEnded
	}
	return nil
}

// answerEarly prepares an HTTP/1.1 response that starts before the request has
// ended, or after StopRecv. Left alone, net/http would first wait for the rest and drop it.
func (s *requestStream) answerEarly(last bool) {
	control := http.NewResponseController(s.w)
	if size := s.r.ContentLength; last && !s.reading && s.recvErr == nil && size > 0 && size <= http1.MaxDrain &&
		control.SetReadDeadline(time.Now().Add(http1.DrainTime)) == nil {
		return
	}
	// Nobody may get to the end of this request, and what is left of it must not
	// be taken for the next one. Nor should that wait for a handler past its deadline.
	s.w.Header().Set("Connection", "close")
	_ = control.EnableFullDuplex() // a closing connection is not drained either way
}

func (s *requestStream) write(b stream.Batch) error {
	header := s.w.Header()
	if b.Head != nil {
		fields := b.Head.Fields
		// net/http adds the length of a small response at less cost than a field.
		if last := len(fields) - 1; s.foreign && s.r.ProtoMajor == 1 && b.End && b.Head.Status == http.StatusOK &&
			b.Data.Len() > 0 && b.Data.Len() <= maxUnflushed && last >= 0 && fields[last].Name == "content-length" {
			fields = fields[:last]
		}
		delete(header, "Content-Type") // middleware's default
		httpfield.AddTo(header, "", fields)
		if s.r.ProtoMajor > 1 && strings.HasPrefix(b.Head.Get("content-type"), "application/grpc") {
			// A gRPC client would show what net/http adds as metadata.
			header["Date"] = nil
			if header["Content-Length"] == nil {
				header["Content-Length"] = nil
			}
		} else if _, dated := header["Date"]; !dated {
			header["Date"] = []string{http1.Date()} // net/http would format it anew
		}
		if !s.foreign && isClosed(s.link.Draining) {
			header.Set("Connection", "close")
		}
		if s.r.ProtoMajor == 1 && b.Trailers != nil {
			header.Set("Transfer-Encoding", "chunked")
		}
		s.w.WriteHeader(b.Head.Status)
	}
	err := s.account.Write(s.w, b.Data.Bytes(), b.End)
	if err != nil {
		return err
	}
	if len(b.Trailers) > 0 {
		httpfield.AddTo(header, http.TrailerPrefix, b.Trailers)
	}
	// Returning from the handler sends the end, in the same packet. Over HTTP/1.1
	// a flush costs nothing more, and completes a reply whose deadline has passed
	// while its handler is still running.
	if b.End && (s.r.ProtoMajor > 1 || header["Content-Length"] == nil) {
		return nil
	}
	if err := http.NewResponseController(s.w).Flush(); !errors.Is(err, http.ErrNotSupported) {
		return err
	}
	return nil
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
	if s.finished { // handed over
		return true
	}
	s.stopRecv(stream.ErrEnded)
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

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// HTTPRequest implements stream.Parsed.
func (s *requestStream) HTTPRequest() *http.Request { return s.r }
