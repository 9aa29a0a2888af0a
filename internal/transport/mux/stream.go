package mux

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/godwit/godwit/internal/quota"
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
// The state says how far our end has got, and peerEnded whether the peer's has
// come. A client whose response has ended stops sending and resets.
type Stream struct {
	conn      *Conn
	side      side
	account   *quota.Account // nil on a client, and without limits
	id        uint32
	peerEnded atomic.Bool

	// The sending half is guarded by conn.mu.
	sendWindow int64
	backlog    *backlog // nil unless something could not be framed at once
	list       *list    // the one that it is in, or nil
	prev, next *Stream
	state      streamState
	unblocked  bool // Send does not wait for the backlog.

	mu       sync.Mutex   // guards the receiving half, which is the fields below
	want     int32        // what the waiting reader needs, as far as a window can reach
	head     *stream.Head // the peer's; on a server it never changes
	in       inbox
	window   window
	trailers *stream.Head // only its fields; a pointer keeps the stream in a smaller size class
	recvErr  error        // follows in
	aborted  error        // why the stream closed early; set under both locks
	readers  waiters
	length   int64 // what is left of a request's content-length, or -1
}

type streamState uint8

const (
	sending   streamState = iota
	endQueued             // Send has been given the end, which waits in the backlog.
	endFramed             // The end is on its way to the socket.
	gone                  // The stream is closed, and off its connection.
)

// A side is all that differs between a server's stream and a client's.
type side interface {
	// waitContext ends the stream's waits.
	waitContext() context.Context
	// endFramed is called with Conn.mu held.
	endFramed()
	// endReceived is called by the reader, with no lock held.
	endReceived()
	// abort sets the stream's aborted. It is called with Conn.mu held.
	abort(cause error)
}

// addStreamLocked opens s, which has its id.
func (c *Conn) addStreamLocked(s *Stream) {
	s.sendWindow = c.peer.streamWindow
	c.openWindowLocked(&s.window)
	if c.streams == nil {
		c.streams = map[uint32]*Stream{}
	}
	c.streams[s.id] = s
	c.stats.streams++
}

// Reset implements stream.Stream.
func (s *Stream) Reset(code stream.Code) {
	cause := &stream.ResetError{Code: code}
	s.stopRecv(cause)
	c := s.conn
	c.mu.Lock()
	defer c.flushAndUnlock()
	c.resetStreamLocked(s, cause)
}

// resetStreamLocked closes s and tells the peer.
func (c *Conn) resetStreamLocked(s *Stream, cause *stream.ResetError) {
	if s.state != gone {
		c.sendResetLocked(s.id, cause.Code)
		c.closeStreamLocked(s, cause)
	}
}

func (c *Conn) sendResetLocked(id uint32, code stream.Code) {
	if !c.openLocked() {
		return
	}
	c.framer.Reset(c.tailLocked(), id, code)
	c.writer.out.resets++
	c.lastReset = max(c.lastReset, id)
	c.stats.resetsSent++
}

// closeStreamLocked takes s off the connection: cleanly, or aborted by cause.
func (c *Conn) closeStreamLocked(s *Stream, cause error) {
	s.state = gone
	delete(c.streams, s.id)
	if c.credit.owed != nil {
		delete(c.credit.owed, s)
	}
	s.leaveList()
	if s.backlog != nil {
		s.backlog.drop()
		s.backlog = nil
	}
	s.account.Close()
	if cause != nil {
		s.side.abort(cause)
	}
	c.role.streamClosedLocked()
}
