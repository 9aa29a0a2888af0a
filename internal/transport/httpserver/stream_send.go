package httpserver

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
	"github.com/godwit/godwit/internal/transport/httpfield"
)

// maxUnflushed is the most that net/http holds back of an HTTP/1.1 response.
const maxUnflushed = 2 << 10

// Unblock bounds the wait, since there is no queue to put a batch in. It uses a timer,
// because a write deadline could extend the http.Server's own.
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
	if err := s.sendErrLocked(); err != nil {
		s.mu.Unlock()
		return err
	}
	s.sending, s.ended = true, b.End
	if b.Head != nil && s.r.ProtoMajor == 1 && !errors.Is(s.recvErr, io.EOF) {
		s.answerEarlyLocked(b.End)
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

func (s *requestStream) sendErrLocked() error {
	switch {
	case s.reset != nil:
		return s.reset
	case s.ended || s.finished:
		return stream.ErrEnded
	}
	return nil
}

// answerEarlyLocked prepares an HTTP/1.1 response that starts before the request has
// ended, or after StopRecv. Left alone, net/http would first wait for the rest and drop it.
func (s *requestStream) answerEarlyLocked(last bool) {
	control := http.NewResponseController(s.w)
	small := s.r.ContentLength > 0 && s.r.ContentLength <= http1.MaxDrain
	if last && small && !s.reading && s.recvErr == nil {
		err := control.SetReadDeadline(time.Now().Add(http1.DrainTime))
		if err == nil {
			return // net/http drains the rest, and keeps the connection.
		}
	}
	// Nobody may get to the end of this request, and what is left of it must not
	// be taken for the next one. Nor should that wait for a handler past its deadline.
	s.w.Header().Set("Connection", "close")
	_ = control.EnableFullDuplex() // a closing connection is not drained either way
}

func (s *requestStream) writeHead(b stream.Batch) {
	header := s.w.Header()
	delete(header, "Content-Type") // Middleware may have set a default.
	httpfield.AddTo(header, "", s.fieldsToSet(b))
	if s.r.ProtoMajor > 1 && strings.HasPrefix(b.Head.Get("content-type"), "application/grpc") {
		// A gRPC client would show what net/http adds as metadata. A nil value stops it.
		header["Date"] = nil
		if header["Content-Length"] == nil {
			header["Content-Length"] = nil
		}
	} else if _, dated := header["Date"]; !dated {
		header["Date"] = []string{http1.Date()} // net/http would format it anew.
	}
	if !s.foreign && isClosed(s.link.Draining) {
		header.Set("Connection", "close")
	}
	if s.r.ProtoMajor == 1 && b.Trailers != nil {
		header.Set("Transfer-Encoding", "chunked")
	}
	s.w.WriteHeader(b.Head.Status)
}

// fieldsToSet leaves out the length of a small response, which net/http adds at less cost.
func (s *requestStream) fieldsToSet(b stream.Batch) []stream.Field {
	fields := b.Head.Fields
	last := len(fields) - 1
	whole := b.End && b.Head.Status == http.StatusOK
	small := b.Data.Len() > 0 && b.Data.Len() <= maxUnflushed
	if s.foreign && s.r.ProtoMajor == 1 && whole && small && last >= 0 && fields[last].Name == "content-length" {
		return fields[:last]
	}
	return fields
}

func (s *requestStream) write(b stream.Batch) error {
	if b.Head != nil {
		s.writeHead(b)
	}
	header := s.w.Header()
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

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
