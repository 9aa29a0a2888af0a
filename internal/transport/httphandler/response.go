package httphandler

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/http1"
	"github.com/godwit/godwit/internal/transport/httpfield"
)

const (
	// heldBytes is how much of a body waits for more. As in net/http, a handler
	// that writes no more than this gets a Content-Length.
	heldBytes = 4 << 10
	// maxPiece bounds the copy of a large Write, so that a slow reader holds
	// back the handler and not memory.
	maxPiece = 256 << 10
)

var errFinished = errors.New("http: response used after its handler returned")

// A responseWriter is an http.ResponseWriter on a stream. It supports all of
// http.ResponseController but Hijack, which HTTP/2 does not have.
type responseWriter struct {
	exchange *exchange
	ctx      context.Context // the request's, for CloseNotify
	headOnly bool
	header   http.Header

	// WriteHeader fixes these.
	head                        stream.Head
	fields                      [4]stream.Field
	trailerKeys                 []string
	length                      int64 // declared, or -1
	hasLength, hasType, hasDate bool

	held     *buffer.Buf
	written  int64
	sentHead bool
	ended    bool
	err      error
	expired  atomic.Bool
}

func (w *responseWriter) Header() http.Header {
	if w.header == nil {
		w.header = http.Header{}
	}
	return w.header
}

// appendValid appends a handler's field, unless HTTP/2 cannot carry it.
func appendValid(fields []stream.Field, key string, values []string) []stream.Field {
	if !httpguts.ValidHeaderFieldName(key) {
		return fields
	}
	name := httpfield.Name(key)
	if stream.HopByHop(name) {
		return fields
	}
	for _, value := range values {
		if httpguts.ValidHeaderFieldValue(value) {
			fields = append(fields, stream.Field{Name: name, Value: strings.Trim(value, " \t")})
		}
	}
	return fields
}

func (w *responseWriter) WriteHeader(status int) {
	if w.head.Status != 0 {
		return
	}
	if status < 100 || status > 999 {
		panic(fmt.Sprintf("invalid WriteHeader code %v", status))
	}
	if status < http.StatusOK {
		w.sendInterim(status)
		return
	}
	w.head, w.length = stream.Head{Status: status, Fields: w.fields[:0]}, -1
	for key, values := range w.header {
		// A key with no values still stops the field from being added.
		switch key {
		case "Content-Length":
			w.hasLength = len(values) == 0
			if size, err := strconv.ParseUint(w.header.Get(key), 10, 63); err == nil {
				w.length, w.hasLength, values = int64(size), true, values[:1]
			} else {
				continue
			}
		case "Content-Type":
			w.hasType = true
		case "Content-Encoding":
			w.hasType = w.hasType || w.header.Get(key) != "" // encoded bytes cannot be sniffed
		case "Date":
			w.hasDate = true
		case "Trailer":
			w.trailerKeys = slices.Collect(trailerKeys(values))
		}
		w.head.Fields = appendValid(w.head.Fields, key, values)
	}
}

func (w *responseWriter) sendInterim(status int) {
	head := &stream.Head{Status: status}
	for key, values := range w.header {
		if key != "Content-Length" {
			head.Fields = appendValid(head.Fields, key, values)
		}
	}
	x := w.exchange
	x.headMu.Lock()
	defer x.headMu.Unlock()
	x.owesContinue = x.owesContinue && status != http.StatusContinue
	w.err = x.stream.Send(stream.Batch{Head: head})
}

func (w *responseWriter) bodyAllowed() bool {
	return w.head.Status != http.StatusNoContent && w.head.Status != http.StatusNotModified
}

func (w *responseWriter) Write(p []byte) (int, error)       { return write(w, p) }
func (w *responseWriter) WriteString(p string) (int, error) { return write(w, p) }

func write[T []byte | string](w *responseWriter, p T) (int, error) {
	w.WriteHeader(http.StatusOK)
	if !w.bodyAllowed() {
		return 0, http.ErrBodyNotAllowed
	}
	w.written += int64(len(p))
	if w.length >= 0 && w.written > w.length {
		return 0, http.ErrContentLength
	}
	n := 0
	for n < len(p) && w.err == nil {
		size := min(len(p)-n, maxPiece)
		if w.held == nil {
			w.held = buffer.Get(size)
		}
		n += copy(w.held.Extend(size), p[n:])
		if w.held.Len() > heldBytes {
			w.send(false)
		}
	}
	return n, w.err
}

func (w *responseWriter) Flush() { _ = w.FlushError() } // the next Write reports it

func (w *responseWriter) FlushError() error {
	if w.err == nil {
		w.send(false)
	}
	return w.err
}

// finish ends the response when the handler has returned.
func (w *responseWriter) finish() {
	if w.err == nil {
		w.send(true)
	}
	w.err = errFinished
}

// send sends what is held.
func (w *responseWriter) send(last bool) {
	w.WriteHeader(http.StatusOK)
	batch := stream.Batch{Data: w.held, End: last}
	w.held = nil
	if !w.sentHead {
		w.sentHead = true
		w.exchange.forgoContinue()
		w.completeHead(batch.Data.Bytes(), last)
		batch.Head = &w.head
	}
	if w.headOnly {
		batch.Data.Free()
		batch.Data, batch.End = nil, true
	} else if last {
		batch.Trailers = w.trailers()
	}
	if w.ended {
		return
	}
	w.ended = batch.End
	if batch.Head == nil && batch.Data == nil && !batch.End {
		return
	}
	w.err = w.exchange.stream.Send(batch)
	if w.err != nil && w.expired.Load() {
		w.err = os.ErrDeadlineExceeded
	}
}

// completeHead adds the fields that net/http supplies when a handler does not.
func (w *responseWriter) completeHead(start []byte, whole bool) {
	add := func(name, value string) {
		w.head.Fields = append(w.head.Fields, stream.Field{Name: name, Value: value})
	}
	if !w.hasType && len(start) > 0 {
		add("content-type", http.DetectContentType(start))
	}
	if !w.hasLength && whole && w.bodyAllowed() && (len(start) > 0 || !w.headOnly) {
		add("content-length", strconv.Itoa(len(start)))
	}
	if !w.hasDate {
		add("date", http1.Date())
	}
}

func (w *responseWriter) trailers() []stream.Field {
	var fields []stream.Field
	for key, values := range w.header {
		name, prefixed := strings.CutPrefix(key, http.TrailerPrefix)
		if prefixed && httpguts.ValidTrailerHeader(name) {
			fields = appendValid(fields, name, values)
			continue
		}
		// As in net/http, a key with the prefix takes the place of a declared one.
		if slices.Contains(w.trailerKeys, key) && w.header[http.TrailerPrefix+key] == nil {
			fields = appendValid(fields, key, values)
		}
	}
	return fields
}

func (w *responseWriter) SetReadDeadline(deadline time.Time) error {
	x := w.exchange
	x.setDeadline(&x.readTimer, deadline, x.body.expire)
	return nil
}

func (w *responseWriter) SetWriteDeadline(deadline time.Time) error {
	x := w.exchange
	x.setDeadline(&x.writeTimer, deadline, func() {
		w.expired.Store(true)
		x.stream.Reset(stream.InternalError)
		x.cancel()
	})
	return nil
}

// EnableFullDuplex has nothing to do: a stream always is.
func (*responseWriter) EnableFullDuplex() error { return nil }

// CloseNotify implements http.CloseNotifier, which routers such as Gin assume.
func (w *responseWriter) CloseNotify() <-chan bool {
	closed := make(chan bool, 1)
	context.AfterFunc(w.ctx, func() { closed <- true })
	return closed
}
