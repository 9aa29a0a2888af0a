package server

import (
	"net"
	"sync"
	"time"

	"google.golang.org/grpc"
)

// After a temporary failure to accept, such as a full descriptor table, Serve
// pauses for a time that doubles between these lengths.
const (
	minAcceptPause = 5 * time.Millisecond
	maxAcceptPause = time.Second
)

// Serve accepts connections on l until the server stops or l fails, and closes l.
func (s *Server) Serve(l net.Listener) error {
	if err := s.start(); err != nil {
		_ = l.Close() // It was never used.
		return err
	}
	listener := &onceListener{Listener: l, closed: make(chan struct{})}
	accept := func() error { return s.accept(listener) }
	if s.stock != nil {
		return s.stock.Serve(emptyingListener{listener}, accept)
	}
	if !s.addListener(listener) {
		_ = listener.Close() // It was never used.
		return grpc.ErrServerStopped
	}
	err := accept()
	_ = listener.Close() // The failure to accept is the error that matters.
	if stopping := s.removeListener(listener); !stopping {
		return err
	}
	<-s.stopped
	return nil
}

func (s *Server) accept(l *onceListener) error {
	s.countAccepting(1)
	defer s.countAccepting(-1)
	var pause time.Duration
	for {
		nc, err := l.Accept()
		if err == nil {
			pause = 0
			s.startConn(nc, true)
			continue
		}
		// A listener that wraps a temporary error has chosen not to pass it on as one.
		failure, ok := err.(interface{ Temporary() bool })
		if !ok || !failure.Temporary() {
			return err
		}
		pause = min(max(2*pause, minAcceptPause), maxAcceptPause)
		s.config.Call.Logger.Warn("godwit: accept failed", "error", err, "pause", pause)
		select {
		case <-time.After(pause):
		case <-l.closed:
			return net.ErrClosed
		}
	}
}

// A onceListener is closed by whichever of Serve and a stop comes first.
type onceListener struct {
	net.Listener
	once   sync.Once
	closed chan struct{}

	backlog backlog
}

func (l *onceListener) Close() (err error) {
	l.once.Do(func() {
		close(l.closed)
		err = l.Listener.Close()
	})
	return err
}
