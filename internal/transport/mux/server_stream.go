package mux

import (
	"context"
	"time"

	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
)

// A serverStream implements stream.Server.
type serverStream struct {
	Stream
	arrived time.Duration  // by now
	watcher stream.Watcher // guarded by Stream.mu
}

func (c *Server) newStream(id uint32, head *stream.Head, length int64, end bool) *serverStream {
	s := &serverStream{arrived: time.Duration(c.lastRead.Load())}
	s.conn, s.side, s.id = &c.Conn, s, id
	s.head, s.length = head, length
	if end {
		s.endRecvLocked(nil) // Nobody else has the stream yet.
	}
	return s
}

func (s *serverStream) server() *Server {
	c, _ := s.conn.role.(*Server)
	return c
}

type handlerTask serverStream

func (t *handlerTask) Run() {
	s := (*serverStream)(t)
	defer s.handlerReturned()
	s.server().handler.ServeStream(s)
}

func (s *serverStream) handlerReturned() {
	s.stopRecv(stream.ErrEnded)
	c := s.server()
	c.mu.Lock()
	if s.state == sending {
		c.resetStreamLocked(&s.Stream, &stream.ResetError{Code: stream.InternalError})
	}
	// Below the limit, waiting streams are the reader's to start, with their messages.
	limited := c.running == c.config.MaxStreams
	c.running--
	if limited {
		c.dispatchLocked()
	}
	if !c.openLocked() {
		c.finishIfDoneLocked()
	}
	c.flushAndUnlock()
}

func (s *serverStream) Request() *stream.Head   { return s.head }
func (s *serverStream) Link() *stream.Link      { return &s.server().link }
func (s *serverStream) Account() *quota.Account { return s.account }
func (s *serverStream) Complete() bool          { return s.peerEnded.Load() }
func (s *serverStream) StopRecv(err error)      { s.stopRecv(err) }

func (s *serverStream) Watch(w stream.Watcher) {
	s.mu.Lock()
	cause := s.aborted
	if cause == nil {
		s.watcher = w
	}
	s.mu.Unlock()
	if cause != nil {
		w.Aborted(cause)
	}
}

func (s *serverStream) Unblock() {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	s.unblocked = true
	if s.backlog != nil {
		s.backlog.senders.wake()
	}
}

// Arrived implements stream.Multiplexed.
func (s *serverStream) Arrived() time.Time {
	// The wall clock is read afresh, since it may have been set since epoch.
	t := time.Now()
	return t.Add(s.arrived - t.Sub(epoch))
}

func (s *serverStream) HeadLimit() int64 {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	return s.conn.peer.headList
}

// DeliverBy implements stream.Multiplexed.
func (s *serverStream) DeliverBy(deadline time.Time) {
	s.conn.mu.Lock()
	defer s.conn.mu.Unlock()
	if s.state == endQueued && s.backlog.expiry == nil {
		s.backlog.expiry = time.AfterFunc(time.Until(deadline), func() { s.Reset(stream.Cancel) })
	}
}

// Evict implements quota.Holder.
func (s *serverStream) Evict() { s.Reset(stream.EnhanceYourCalm) }

func (*serverStream) waitContext() context.Context { return context.Background() }

// endReceived has nothing to do: a server's stream closes with its response.
func (*serverStream) endReceived() {}

func (s *serverStream) endFramed() {
	c := s.conn
	if s.peerEnded.Load() {
		c.closeStreamLocked(&s.Stream, nil)
		return
	}
	// The client may stop uploading, and must keep the response (RFC 9113, section 8.1).
	c.sendResetLocked(s.id, stream.NoError)
	c.closeStreamLocked(&s.Stream, nil)
	s.stopRecv(stream.ErrEnded)
}

func (s *serverStream) abort(cause error) {
	s.mu.Lock()
	s.aborted = cause
	s.stopRecvLocked(cause)
	watcher := s.watcher
	s.watcher = nil
	s.mu.Unlock()
	if watcher != nil {
		watcher.Aborted(cause)
	}
}
