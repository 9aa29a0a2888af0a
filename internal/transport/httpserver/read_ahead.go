package httpserver

import (
	"bytes"
	"io"
	"sync"

	"github.com/godwit/godwit/internal/quota"
)

const (
	// maxReadAhead is the least window of an HTTP/3 stream.
	maxReadAhead  = 256 << 10
	readAheadStep = 16 << 10
)

// A readAhead takes a request's body before its handler asks for it. Neither QUIC nor
// net/http's HTTP/2 says how much it holds. Reading ahead lets the account count unread
// messages, and so shows that a call which leaves them unread has stalled.
type readAhead struct {
	account *quota.Account

	mu      sync.Mutex // guards the fields below
	changed sync.Cond
	held    bytes.Buffer
	err     error // follows held
}

func startReadAhead(body io.Reader, account *quota.Account) *readAhead {
	r := &readAhead{account: account}
	r.changed.L = &r.mu
	go r.fill(body)
	return r
}

// fill ends with the body, which its server closes after the response.
func (r *readAhead) fill(body io.Reader) {
	piece := make([]byte, readAheadStep)
	for r.awaitRoom() {
		n, err := body.Read(piece)
		r.add(piece[:n], err)
	}
}

// awaitRoom reports false once nothing more is wanted.
func (r *readAhead) awaitRoom() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.err == nil && r.held.Len() >= maxReadAhead {
		r.changed.Wait()
	}
	return r.err == nil
}

func (r *readAhead) add(data []byte, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err == nil {
		r.held.Write(data)
		r.err = err
		r.changedLocked()
	}
}

func (r *readAhead) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.err == nil && r.held.Len() == 0 {
		r.changed.Wait()
	}
	if r.held.Len() == 0 {
		return 0, r.err
	}
	n := copy(p, r.held.Next(len(p)))
	r.changedLocked()
	return n, nil
}

// stop drops what is held, and makes Read fail. It accepts a nil receiver.
func (r *readAhead) stop(err error) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held, r.err = bytes.Buffer{}, err
	r.changedLocked()
}

func (r *readAhead) changedLocked() {
	r.account.Received(r.held.Len())
	r.changed.Broadcast()
}
