package mux

import (
	"context"
	"net/http"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
)

// maxInterimHeads bounds the 1xx heads before a response.
const maxInterimHeads = 16

// A clientStream implements stream.Client.
type clientStream struct {
	Stream
	ctx         context.Context
	trailersLen int   // set by the reader before it delivers the end
	interim     int32 // the reader's own
	bare        bool  // guarded by Stream.mu
}

func (c *Client) newStream(ctx context.Context) *clientStream {
	s := &clientStream{ctx: ctx}
	s.conn, s.side, s.length = &c.Conn, s, -1
	return s
}

func (s *clientStream) Response() (*stream.Head, bool, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.head == nil {
		if s.recvErr != nil {
			return nil, false, s.recvErr
		}
		err := s.readers.wait(s.ctx, &s.mu, &s.conn.waiters)
		if err != nil {
			return nil, false, err
		}
	}
	return s.head, s.bare, nil
}

// TrailersWireLen returns the size of the trailers as they were sent, once Recv
// has returned io.EOF.
func (s *clientStream) TrailersWireLen() int { return s.trailersLen }

// Reset follows every call, so a response that has ended costs it no allocation and
// not the connection's lock. The reader closes such a stream.
func (s *clientStream) Reset(code stream.Code) {
	s.mu.Lock()
	ended := s.peerEnded.Load()
	if ended && s.in.len() > 0 {
		s.stopRecvLocked(&stream.ResetError{Code: code})
	}
	s.mu.Unlock()
	if !ended {
		s.Stream.Reset(code)
	}
}

// onResponse is called by the reader.
func (s *clientStream) onResponse(block *h2wire.Block, end bool) error {
	if fault := block.ResponseFault(); fault != "" {
		return s.conn.OnFault(s.id, stream.ProtocolError, fault)
	}
	if block.Head.Status < http.StatusOK { // RFC 9113, section 8.1
		s.interim++
		if end || s.interim > maxInterimHeads {
			return s.conn.OnFault(s.id, stream.ProtocolError, "1xx heads and no response")
		}
		return nil
	}
	s.mu.Lock()
	s.head, s.bare = &block.Head, end
	if end {
		s.endRecvLocked(nil)
	}
	s.wakeReadersLocked()
	s.mu.Unlock()
	if end {
		s.endReceived()
	}
	return nil
}

func (s *clientStream) waitContext() context.Context { return s.ctx }

// endFramed has nothing to do: a client's stream closes with its response.
func (*clientStream) endFramed() {}

func (s *clientStream) endReceived() {
	c := s.conn
	c.reader.recent = nil
	c.mu.Lock()
	defer c.mu.Unlock()
	if s.state == gone {
		return
	}
	if s.state != endFramed { // Nobody is listening any more.
		c.sendResetLocked(s.id, stream.NoError)
	}
	c.closeStreamLocked(&s.Stream, nil)
}

// abort leaves the caller what came before the error.
func (s *clientStream) abort(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.aborted = cause
	if s.recvErr == nil {
		s.recvErr = cause
		s.readers.wake()
	}
	s.repayLocked()
}
