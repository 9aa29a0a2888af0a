package mux

import (
	"errors"
	"io"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
)

// Recv implements stream.Receiver.
func (s *Stream) Recv(held *buffer.Buf, want int) (*buffer.Buf, error) {
	s.mu.Lock()
	r := reading{had: held.Len(), want: want}
	s.window.handed = 0
	held = s.in.take(held, want)
	var err error
	if held.Len() < want && s.recvErr == nil {
		r.waited = true
		held, err = s.awaitLocked(held, want)
	}
	if err == nil && s.in.len() == 0 {
		err = s.recvErr
	}
	r.has = held.Len()
	s.account.Handed(r.has, s.in.len())
	s.tookLocked(r)
	credit := s.creditLocked()
	paced := s.window.pace != nil
	s.mu.Unlock()

	s.sendCredit(credit)
	if paced && errors.Is(err, io.EOF) {
		s.conn.learn(s.lesson())
	}
	return held, err
}

// awaitLocked lets the inbox, which is empty, add to held until that has want bytes
// or no more will come. Its error is that of a caller's context that ends first.
func (s *Stream) awaitLocked(held *buffer.Buf, want int) (_ *buffer.Buf, err error) {
	s.in.resume(held)
	s.want = int32(min(want, MaxWindow))
	s.account.Handed(0, s.in.len())
	for s.in.len() < want && s.recvErr == nil && err == nil {
		if credit := s.creditLocked(); credit > 0 {
			s.mu.Unlock()
			s.sendCredit(credit)
			s.mu.Lock()
			continue
		}
		err = s.readers.wait(s.side.waitContext(), &s.mu, &s.conn.waiters)
	}
	s.want = 0
	return s.in.take(nil, want), err
}

// Trailers implements stream.Receiver.
func (s *Stream) Trailers() []stream.Field {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.trailers == nil {
		return nil
	}
	return s.trailers.Fields
}

func (s *Stream) stopRecv(err error) {
	s.mu.Lock()
	s.stopRecvLocked(err)
	s.mu.Unlock()
}

// stopRecvLocked drops what has not been received. A stream that had arrived whole
// and been taken still ends with io.EOF.
func (s *Stream) stopRecvLocked(err error) {
	if s.recvErr == nil || s.in.len() > 0 {
		s.recvErr = err
	}
	s.in.drop()
	s.account.Received(0)
	s.repayLocked()
	s.readers.wake()
}

// An arrival is what one frame brings to a stream.
type arrival struct {
	data     []byte
	size     int // in flow control, which includes any padding
	trailers *stream.Head
	end      bool
}

// deliver is called by the reader.
func (c *Conn) deliver(s *Stream, a *arrival) error {
	s.mu.Lock()
	if code, reason := s.checkLocked(a); code != stream.NoError {
		s.mu.Unlock()
		return c.OnFault(s.id, code, reason)
	}
	if s.recvErr == nil && len(a.data) > 0 {
		s.storeLocked(a.data)
	}
	if a.end {
		s.endRecvLocked(a.trailers)
	}
	if a.end || s.in.len() >= int(s.want) {
		s.wakeReadersLocked()
	}
	credit := s.creditLocked()
	s.mu.Unlock()

	s.sendCredit(credit)
	if a.end {
		s.side.endReceived()
	}
	return nil
}

// checkLocked counts an arrival against the window and the content-length. It
// returns the peer's fault, or NoError.
func (s *Stream) checkLocked(a *arrival) (code stream.Code, reason string) {
	s.window.open -= int64(a.size)
	if a.size > 0 && s.window.open < 0 && !s.conn.mayOverdraw() {
		return stream.FlowControlError, "more DATA than the window allows"
	}
	if s.length < 0 {
		return stream.NoError, ""
	}
	s.length -= int64(len(a.data))
	if s.length < 0 || a.end && s.length > 0 { // RFC 9113, section 8.1.1
		return stream.ProtocolError, "the body's length is not its content-length"
	}
	return stream.NoError, ""
}

// storeLocked keeps data for the stream's reader.
func (s *Stream) storeLocked(data []byte) {
	if s.account.RefusesMore(s.in.len()) {
		s.stopRecvLocked(stream.ErrOverloaded)
		return
	}
	s.in.add(data, forecast{want: int(s.want), remaining: s.length, window: int(s.window.size)})
	s.account.Received(s.in.reserved(int(s.want)))
}

func (s *Stream) endRecvLocked(trailers *stream.Head) {
	s.peerEnded.Store(true)
	if s.recvErr == nil {
		s.recvErr, s.trailers = io.EOF, trailers
	}
	s.repayLocked()
}

// wakeReadersLocked is called by the connection's reader.
func (s *Stream) wakeReadersLocked() {
	if !s.readers.empty() {
		s.conn.reader.woken++
		s.readers.wake()
	}
}
