package http1

import (
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/quota"
	"github.com/godwit/godwit/internal/stream"
)

// maxCopied is the most data that is copied behind its head, for one small write.
const maxCopied = 16 << 10

func (r *request) Send(b stream.Batch) error {
	defer b.Data.Free()
	r.sendMu.Lock()
	defer r.sendMu.Unlock()
	draining := b.Head != nil && r.conn.isDraining()

	r.mu.Lock()
	err := r.sendErr
	if err == nil && b.End {
		r.sendErr = stream.ErrEnded
	}
	if err == nil && b.Head != nil {
		// With recvErr the call was ended over its handler's head, as by a deadline.
		// The next request would have to wait for that handler.
		r.closing = draining || r.unread > MaxDrain || r.recvErr != nil
	}
	r.mu.Unlock()
	if err != nil {
		return err
	}

	err = r.write(b)
	r.account.Sent(0, quota.OwnTurn)
	if err != nil {
		err = r.lose(err)
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	r.ended = b.End && err == nil
	if err != nil {
		r.sendErr = err
	}
	return err
}

func (r *request) write(b stream.Batch) error {
	data := b.Data.Bytes()
	scratch := buffer.Get(512 + min(len(data), maxCopied))
	defer scratch.Free()
	out := scratch.Spare()[:0]
	if b.Head != nil {
		out, r.chunked = appendHead(out, b.Head, r.closing)
	}
	var after string
	if r.chunked {
		const endOfChunk = "\r\n"
		if len(data) > 0 {
			out, after = append(strconv.AppendInt(out, int64(len(data)), 16), "\r\n"...), endOfChunk
		}
		if b.End {
			after += lastChunk(b.Trailers)
		}
	}
	if len(data) <= maxCopied {
		return r.account.Write(r.conn.socket, append(append(out, data...), after...), b.End)
	}
	b.Data.Append([]byte(after))
	if r.account == nil {
		_, err := (&net.Buffers{out, b.Data.Bytes()}).WriteTo(r.conn.socket)
		return err
	}
	r.account.Queued(b.Data.Len(), quota.OwnTurn)
	_, err := r.conn.socket.Write(out)
	if err != nil {
		return err
	}
	return r.account.Write(r.conn.socket, b.Data.Bytes(), b.End)
}

func lastChunk(trailers []stream.Field) string {
	text := "0\r\n"
	for _, f := range trailers {
		if httpguts.ValidHeaderFieldName(f.Name) && httpguts.ValidHeaderFieldValue(f.Value) {
			text += http.CanonicalHeaderKey(f.Name) + ": " + f.Value + "\r\n"
		}
	}
	return text + "\r\n"
}

// appendHead also reports whether the body must go in chunks. It leaves out
// fields that HTTP does not allow: a line break in one could forge a response.
func appendHead(out []byte, head *stream.Head, closing bool) (_ []byte, chunked bool) {
	out = strconv.AppendInt(append(out, "HTTP/1.1 "...), int64(head.Status), 10)
	out = append(append(out, ' '), http.StatusText(head.Status)...)
	sized, dated := head.Status == http.StatusNoContent || head.Status == http.StatusNotModified, false
	for _, f := range head.Fields {
		if !httpguts.ValidHeaderFieldName(f.Name) || !httpguts.ValidHeaderFieldValue(f.Value) {
			continue
		}
		sized, dated = sized || f.Name == "content-length", dated || f.Name == "date"
		out = append(out, "\r\n"...)
		// In the usual case, for the sake of clients that compare names literally.
		first := true
		for _, c := range []byte(f.Name) {
			if first && 'a' <= c && c <= 'z' {
				c -= 'a' - 'A'
			}
			out, first = append(out, c), c == '-'
		}
		out = append(append(out, ": "...), f.Value...)
	}
	if !dated {
		out = append(append(out, "\r\nDate: "...), Date()...)
	}
	if !sized {
		out = append(out, "\r\nTransfer-Encoding: chunked"...)
	}
	if closing {
		out = append(out, "\r\nConnection: close"...)
	}
	return append(out, "\r\n\r\n"...), !sized
}

type formattedDate struct {
	second int64
	text   string
}

var lastDate atomic.Pointer[formattedDate]

// Date returns the Date field's value, formatting it once a second.
func Date() string {
	now := time.Now()
	d := lastDate.Load()
	if d == nil || d.second != now.Unix() {
		d = &formattedDate{now.Unix(), now.UTC().Format(http.TimeFormat)}
		lastDate.Store(d)
	}
	return d.text
}
