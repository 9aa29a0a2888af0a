package httpserver

import (
	"errors"
	"io"
	"net/http"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/httpfield"
)

func (s *requestStream) Trailers() []stream.Field { return httpfield.AppendEndToEnd(nil, s.r.Trailer) }

func (s *requestStream) Complete() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.complete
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
	s.stopRecvLocked(err)
}

func (s *requestStream) stopRecvLocked(err error) {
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
	// Middleware may hide the deadlines. Over HTTP/1.1, Close would wait for the read.
	unsupported := http.NewResponseController(s.w).SetReadDeadline(longAgo) != nil
	if unsupported && s.r.ProtoMajor > 1 {
		_ = s.r.Body.Close()
	}
}
