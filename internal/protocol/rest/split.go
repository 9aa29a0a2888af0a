package rest

import (
	"bytes"
	"errors"
	"io"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
)

const (
	jsonSpace = " \t\r\n"
	// maxChunk is the most data in one google.api.HttpBody of a stream of requests.
	maxChunk = 64 << 10
)

// A splitter cuts a body into the requests of a stream. What it returns is valid
// until its next use.
type splitter struct {
	source  stream.Receiver
	account *quota.Account // may be nil
	held    *buffer.Buf
	err     error // what follows held
	arrived int   // the size of the last read
}

// fill waits for at least one more byte, and reports false if none will come.
func (s *splitter) fill() bool {
	if s.err != nil {
		return false
	}
	s.release()
	if s.account.RefusesMore(s.held.Len()) {
		s.held.Free()
		s.held, s.err = nil, stream.ErrOverloaded
		return false
	}
	s.account.Decoded(s.held.Len())
	// A value announces no length. A transport that is given no bytes back returns all
	// that it has at hand, as far as the buffer has room. That room follows the last read,
	// so an upload is read in large pieces, and a trickle waits with a small buffer.
	arrived := buffer.Get(min(2*s.arrived, maxChunk/2))
	arrived, s.err = s.source.Recv(arrived, 1)
	s.arrived = arrived.Len()
	if s.held == nil {
		s.held = arrived
	} else {
		s.held.Append(arrived.Bytes())
		arrived.Free()
	}
	return s.arrived > 0
}

func (s *splitter) release() {
	if s.held != nil && s.held.Len() == 0 {
		s.held.Free()
		s.held = nil
	}
}

func (s *splitter) take(n int) []byte {
	data := s.held.Bytes()[:n:n]
	s.held.Discard(n)
	return data
}

// nextChunk returns the bytes that have arrived.
func (s *splitter) nextChunk(limit int) ([]byte, error) {
	if s.held.Len() == 0 && !s.fill() {
		return nil, s.err
	}
	return s.take(min(s.held.Len(), maxChunk, max(limit, 1))), nil
}

// nextValue returns the next JSON value. It finds only where that ends, and leaves
// it to the decoder to refuse one that is malformed or cut short.
func (s *splitter) nextValue(limit int) ([]byte, error) {
	if !s.skipSpace() {
		return nil, s.err
	}
	var scan valueScanner
	for {
		ended := scan.advance(s.held.Bytes())
		if scan.at > limit {
			return nil, &envelope.TooLargeError{Size: int64(scan.at), Limit: limit}
		}
		if ended {
			return s.take(scan.at), nil
		}
		if s.fill() {
			continue
		}
		if errors.Is(s.err, io.EOF) {
			return s.take(scan.at), nil
		}
		return nil, s.err
	}
}

// skipSpace reports whether anything follows.
func (s *splitter) skipSpace() bool {
	for s.held.Len() > 0 || s.fill() {
		data := s.held.Bytes()
		rest := bytes.TrimLeft(data, jsonSpace)
		s.held.Discard(len(data) - len(rest))
		if len(rest) > 0 {
			return true
		}
	}
	return false
}

// A valueScanner looks at each byte of a JSON value once, however that arrives.
type valueScanner struct {
	at, depth       int
	quoted, escaped bool
}

// advance reports whether the value has ended, in which case at is its length.
func (v *valueScanner) advance(data []byte) bool {
	for v.at < len(data) {
		c := data[v.at]
		v.at++
		closed := false
		switch {
		case v.escaped:
			v.escaped = false
		case c == '"':
			closed = v.quoted
			v.quoted = !v.quoted
		case v.quoted:
			v.escaped = c == '\\'
		case c == '{' || c == '[':
			v.depth++
		case c == '}' || c == ']':
			v.depth--
			closed = true
		default:
			closed = c <= ' ' // A number or a word ends at a space.
		}
		if closed && v.depth <= 0 {
			return true
		}
	}
	return false
}
