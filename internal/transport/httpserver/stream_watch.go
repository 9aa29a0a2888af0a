package httpserver

import (
	"context"

	"github.com/godwit/godwit/internal/stream"
)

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
		// If it was middleware that cancelled the request, the client still waits for a status.
		s.StopRecv(s.abortCause())
	}
}

// abortCause is the error of a request whose client went away. net/http does
// not say whether it reset the stream or lost the connection.
func (*requestStream) abortCause() error {
	return &stream.ResetError{Code: stream.Cancel, Remote: true}
}
