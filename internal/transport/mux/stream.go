package mux

import (
	"errors"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
)

// A Stream is one request and its response.
//
//	               the peer's end
//	      open ---------------------> half closed
//	        |                              |
//	our end | (a server then resets        | our end
//	        v  with NO_ERROR)              v
//	   half closed -------------------> closed <-- a reset, from any state
//	               the peer's end
//
// "Our end" is when the last frame is queued for the socket, which may be long
// after Send. A client whose response has ended stops sending and resets.
type Stream struct {
	conn      *Conn
	id        uint32
	peerEnded atomic.Bool
	caller    *caller       // nil on a server
	arrived   time.Duration // on a server, by now

	// The sending half, guarded by conn.mu.
	sendWindow int64
	backlog    *backlog // nil unless something could not be framed at once
	prev, next *Stream  // in conn.ready, or waiting for a handler
	listed     bool
	ending     bool // Send has been given the end
	ended      bool // and has framed it
	closed     bool
	unblocked  bool // Send does not wait for the backlog

	// The receiving half, guarded by mu.
	mu         sync.Mutex
	head       *stream.Head // the peer's; on a server it never changes
	in         inbox
	trailers   []stream.Field
	recvErr    error // follows in
	aborted    error // why the stream closed early
	watcher    stream.Watcher
	readers    waiters
	want       int   // what the waiting reader needs
	recvWindow int64 // what the peer may still send
	remaining  int64 // of a request's content-length, or -1
}

// Recv implements stream.Receiver.
func (s *Stream) Recv(held *buffer.Buf, want int) (*buffer.Buf, error) {
	budget := s.conn.config.Budget
	s.mu.Lock()
	counted := s.in.len()
	held = s.in.take(held, want)
	var err error
	if held.Len() < want && s.recvErr == nil {
		s.in.filling = held
		budget.add(held.Len() - counted)
		err = s.await(want)
		counted = s.in.len()
		held = s.in.take(nil, want)
	}
	left := s.in.len()
	if err == nil && left == 0 {
		err = s.recvErr
	}
	credit := s.credit()
	s.mu.Unlock()

	budget.add(left - counted)
	s.sendCredit(credit)
	return held, err
}

// await waits until the inbox has want bytes or no more will come. It returns the
// error of a caller's context that ends first. s.mu is held.
func (s *Stream) await(want int) (err error) {
	s.want = want
	for s.in.len() < want && s.recvErr == nil && err == nil {
		if credit := s.credit(); credit > 0 {
			s.mu.Unlock()
			s.sendCredit(credit)
			s.mu.Lock()
			continue
		}
		err = s.readers.wait(s.caller.context(), &s.mu, &s.conn.waiters)
	}
	s.want = 0
	return err
}

// Trailers implements stream.Receiver.
func (s *Stream) Trailers() []stream.Field {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.trailers
}

// StopRecv implements stream.Server.
func (s *Stream) StopRecv(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopRecv(err)
}

// stopRecv drops what has not been received. A stream that had arrived whole
// and been taken still ends with io.EOF.
func (s *Stream) stopRecv(err error) {
	if s.recvErr == nil || s.in.len() > 0 {
		s.recvErr = err
	}
	s.conn.config.Budget.add(-s.in.len())
	s.in.drop()
	s.readers.wake()
}

// Reset implements stream.Stream.
func (s *Stream) Reset(code stream.Code) {
	c := s.conn
	s.mu.Lock()
	closed := s.caller != nil && errors.Is(s.recvErr, io.EOF) // by the reader, or about to be
	if s.recvErr == nil || s.in.len() > 0 {
		s.stopRecv(&stream.ResetError{Code: code})
	}
	s.mu.Unlock()
	if closed {
		return
	}
	c.mu.Lock()
	defer c.flushAndUnlock()
	c.resetStream(s, &stream.ResetError{Code: code})
}

// resetStream closes s and tells the peer.
func (c *Conn) resetStream(s *Stream, cause *stream.ResetError) {
	if s.closed {
		return
	}
	// A reset frees its stream's slot, so nothing else bounds those that a client
	// provokes from handlers.
	if c.server != nil && c.out.len() >= highWater {
		c.control++
	}
	c.sendReset(s.id, cause.Code)
	c.closeStream(s, cause)
}

func (c *Conn) sendReset(id uint32, code stream.Code) {
	if c.err == nil {
		c.framer.Reset(c.tail(), id, code)
		c.lastReset = max(c.lastReset, id)
		c.stats.resetsSent++
	}
}

// closeStream takes s off the connection: cleanly, or aborted by cause.
func (c *Conn) closeStream(s *Stream, cause error) {
	s.closed = true
	delete(c.streams, s.id)
	if s.backlog != nil {
		c.ready.remove(s)
		s.backlog.drop(c.config.Budget)
		s.backlog = nil
	} else if c.server != nil {
		c.server.waiting.remove(s)
	}
	if cause != nil {
		s.abort(cause)
	}
	if c.server != nil {
		c.serverStreamClosed()
	} else {
		c.clientStreamClosed()
	}
}

func (s *Stream) abort(cause error) {
	s.mu.Lock()
	s.aborted = cause
	if s.caller == nil {
		s.stopRecv(cause)
	} else if s.recvErr == nil { // a client still gets what came before the error
		s.recvErr = cause
		s.readers.wake()
	}
	watcher := s.watcher
	s.watcher = nil
	s.mu.Unlock()
	if watcher != nil {
		watcher.Aborted(cause)
	}
}
