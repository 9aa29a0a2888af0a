package httpserver

import (
	"bytes"
	"net/http"
	"sync/atomic"
)

const (
	lengthName = "content-length"
	codingName = "transfer-encoding"
)

// A framingWatch finds the requests that a proxy may have taken to end somewhere
// else: those with Transfer-Encoding beside Content-Length, or in HTTP/1.0. Their
// connection must close after them (RFC 9112, section 6.1), but net/http drops
// one of the fields before any handler sees it, and reads on.
//
// It reads lines without knowing heads from bodies. So it misses no such head,
// and a body that looks like one costs no more than a new connection.
type framingWatch struct {
	// These belong to the socket's reader.
	start        [len(codingName)]byte // of the current line
	held         int
	sized, coded bool // since the last empty line

	sawCoding, sawBoth atomic.Bool
	// off is set by a hijack. No request follows, and reads may then overlap.
	off atomic.Bool
}

// scan takes the connection's next bytes.
func (f *framingWatch) scan(data []byte) {
	if f.off.Load() {
		return
	}
	for {
		end := bytes.IndexByte(data, '\n')
		if end < 0 {
			f.held += copy(f.start[f.held:], data)
			return
		}
		f.endLine(f.start[:f.held+copy(f.start[f.held:], data[:end])])
		f.held, data = 0, data[end+1:]
	}
}

func (f *framingWatch) endLine(start []byte) {
	switch {
	case len(start) == 0 || string(start) == "\r":
		f.sized, f.coded = false, false
	case len(start) >= len(lengthName) && bytes.EqualFold(start[:len(lengthName)], []byte(lengthName)):
		f.sized = true
	case bytes.EqualFold(start, []byte(codingName)):
		f.coded = true
		f.sawCoding.Store(true)
	}
	if f.sized && f.coded {
		f.sawBoth.Store(true)
	}
}

// doubts reports whether r, whose head has been scanned, may be such a request.
func (f *framingWatch) doubts(r *http.Request) bool {
	if !r.ProtoAtLeast(1, 1) {
		return f.sawCoding.Load()
	}
	return len(r.TransferEncoding) > 0 && f.sawBoth.Load()
}
