package httpclient

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/httpfield"
)

// errReleased ends the request of a stream that its caller has finished with.
var errReleased = &stream.ResetError{Code: stream.Cancel}

// A clientStream is one request through a RoundTripper.
type clientStream struct {
	conn   *RoundTripConn
	caller context.Context // a stream lasts as long as its request
	ctx    context.Context // caller, and also ended by Reset and RoundTripConn.Close
	cancel context.CancelCauseFunc
	upload *upload // nil if the request was whole when it was opened

	// roundTrip sets these and then closes answered.
	answered chan struct{}
	head     stream.Head
	bare     bool
	err      error
	response *http.Response
	peeked   *buffer.Buf

	recvErr error // belongs to the receiving goroutine

	mu       sync.Mutex
	body     io.Closer // set once there is a response to close
	released bool
}

func newClientStream(ctx context.Context, conn *RoundTripConn, first stream.Batch) (*clientStream, *http.Request, error) {
	head := first.Head
	target, err := url.ParseRequestURI(head.Path)
	if err != nil {
		first.Data.Free()
		return nil, nil, fmt.Errorf("the request's path: %w", err)
	}
	target.Scheme, target.Host = head.Scheme, head.Authority
	s := &clientStream{conn: conn, caller: ctx, answered: make(chan struct{})}
	s.ctx, s.cancel = context.WithCancelCause(ctx)
	r := &http.Request{Method: head.Method, URL: target, Host: head.Authority, Header: make(http.Header, len(head.Fields))}
	httpfield.AddTo(r.Header, "", head.Fields)
	// net/http repeats a request with one of these keys, even if it may have been
	// executed. It does not look for them in lower case.
	for _, key := range [...]string{"Idempotency-Key", "X-Idempotency-Key"} {
		if values := r.Header[key]; values != nil {
			delete(r.Header, key)
			r.Header[httpfield.Name(key)] = values
		}
	}
	if !first.End {
		s.upload = &upload{
			held: first.Data, parts: make(chan *buffer.Buf, 1), canceled: s.ctx.Done(),
			begun: make(chan struct{}), closed: make(chan struct{}),
		}
		r.Body, r.ContentLength = s.upload, -1
		return s, r.WithContext(httptrace.WithClientTrace(s.ctx, &httptrace.ClientTrace{GotConn: s.upload.watch})), nil
	}
	if first.Data.Len() > 0 {
		// net/http sends head and body in one write only for its own reader types,
		// and they do not say when it has finished with the bytes: hence a copy.
		data := bytes.Clone(first.Data.Bytes())
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(data)), int64(len(data))
		// With GetBody it repeats a request of which nothing was written.
		r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	}
	first.Data.Free()
	return s, r.WithContext(s.ctx), nil
}

func (s *clientStream) roundTrip(request *http.Request) {
	defer close(s.answered)
	response, err := s.conn.carrier.RoundTripper.RoundTrip(request) // Reset closes it
	if err != nil {
		s.err = s.translate(err)
		return
	}
	s.mu.Lock()
	s.body = response.Body
	released := s.released
	s.mu.Unlock()
	if released {
		_ = response.Body.Close() // nobody is reading
	}
	s.response = response
	s.head = stream.Head{Status: response.StatusCode, Fields: httpfield.AppendEndToEnd(make([]stream.Field, 0, len(response.Header)), response.Header)}
	// A RoundTripper does not say whether a head ended its stream. A head with a
	// status in it nearly always has, so looking costs no wait.
	if response.Body == http.NoBody || response.Header["Grpc-Status"] != nil {
		s.peeked, s.recvErr = s.read(nil, 1)
		s.bare = s.peeked.Len() == 0 && errors.Is(s.recvErr, io.EOF) && s.Trailers() == nil
	}
}

// awaitUpload waits until the head of a request that is sent in parts has left, and
// returns the error of one that failed before. A call keeps only so much of what it
// sends, so it must not start sending on a stream that may yet turn out unsent.
func (s *clientStream) awaitUpload() error {
	select {
	case <-s.upload.begun:
		return nil
	case <-s.answered:
	}
	select {
	case <-s.upload.begun:
		return nil
	default:
		return s.err
	}
}

// translate returns an error of the RoundTripper as package stream has it.
func (s *clientStream) translate(err error) error {
	if err := s.caller.Err(); err != nil {
		return err
	}
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	if translate := s.conn.carrier.Translate; translate != nil {
		if known := translate(err); known != nil {
			return known
		}
	}
	return connError(err)
}

func (s *clientStream) Response() (*stream.Head, bool, error) {
	<-s.answered // RoundTrip returns when its context ends
	if s.err != nil {
		return nil, false, s.err
	}
	return &s.head, s.bare, nil
}

func (s *clientStream) Recv(held *buffer.Buf, want int) (*buffer.Buf, error) {
	if _, _, err := s.Response(); err != nil {
		return held, err
	}
	if s.peeked != nil { // this is the first Recv, so nothing is held
		held.Free()
		held, s.peeked = s.peeked, nil
	}
	if s.recvErr == nil {
		held, s.recvErr = s.read(held, want)
	}
	return held, s.recvErr
}

func (s *clientStream) read(held *buffer.Buf, want int) (*buffer.Buf, error) {
	held, err := stream.RecvFrom(s.response.Body, held, want)
	if err != nil && err != io.EOF { // only io.EOF itself is a body's end
		err = s.translate(err)
	}
	return held, err
}

func (s *clientStream) Trailers() []stream.Field {
	return httpfield.AppendEndToEnd(nil, s.response.Trailer)
}

func (s *clientStream) Send(b stream.Batch) error {
	u := s.upload
	if u == nil || u.ended {
		b.Data.Free()
		return stream.ErrEnded
	}
	if b.Data != nil {
		select {
		case u.parts <- b.Data:
		case <-u.closed:
			b.Data.Free()
			return stream.ErrEnded
		case <-s.ctx.Done():
			b.Data.Free()
			return s.translate(s.ctx.Err())
		}
	}
	u.ended = b.End
	if u.ended {
		close(u.parts)
	}
	return nil
}

func (s *clientStream) Reset(stream.Code) {
	s.mu.Lock()
	body, again := s.body, s.released
	s.released = true
	s.mu.Unlock()
	if again {
		return
	}
	s.cancel(errReleased)
	if body != nil {
		_ = body.Close() // nobody wants the rest
	}
	s.conn.remove(s)
}

// An upload is the body of a request that is sent in parts.
type upload struct {
	parts    chan *buffer.Buf
	begun    chan struct{} // closed at the first Read, which follows the request's head
	begin    sync.Once
	closed   chan struct{}
	once     sync.Once
	canceled <-chan struct{}

	ended bool // belongs to the sending goroutine

	// These belong to the RoundTripper.
	held *buffer.Buf
	lost <-chan struct{}
}

// watch makes Read end when the request's socket closes. net/http does not
// return from RoundTrip while a Read is waiting, even if the server has gone.
func (u *upload) watch(info httptrace.GotConnInfo) {
	if socket, ok := info.Conn.(*pooledSocket); ok {
		u.lost = socket.Closed()
	}
}

func (u *upload) Read(p []byte) (int, error) {
	u.begin.Do(func() { close(u.begun) })
	for u.held.Len() == 0 {
		u.held.Free()
		u.held = nil
		select {
		case part, ok := <-u.parts:
			if !ok {
				return 0, io.EOF
			}
			u.held = part
		case <-u.closed:
			return 0, http.ErrBodyReadAfterClose
		case <-u.lost:
			return 0, io.ErrUnexpectedEOF
		case <-u.canceled:
			return 0, context.Canceled
		}
	}
	n := copy(p, u.held.Bytes())
	u.held.Discard(n)
	return n, nil
}

func (u *upload) Close() error {
	u.once.Do(func() { close(u.closed) })
	return nil
}
