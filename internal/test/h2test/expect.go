package h2test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"slices"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc/codes"
)

// quiet is how long ExpectSilence listens. A slow machine can only make that
// check miss a frame, never fail wrongly.
const quiet = 50 * time.Millisecond

// take returns the earliest frame that matches, and leaves the others queued.
func (p *Peer) take(what string, match func(Frame) bool) Frame {
	p.t.Helper()
	deadline := time.Now().Add(Patience)
	for i := 0; ; i++ {
		for i == len(p.queue) {
			if err := p.receive(deadline); err != nil {
				p.t.Fatalf("waiting for %s: %v; last frames: %v", what, err, p.recent())
			}
		}
		if f := p.queue[i]; match(f) {
			p.queue = slices.Delete(p.queue, i, i+1)
			return f
		}
	}
}

func (p *Peer) recent() []Frame { return p.queue[max(0, len(p.queue)-8):] }

// AwaitWindow reads until n bytes may be sent on a stream and its connection.
func (p *Peer) AwaitWindow(stream uint32, n int) {
	p.t.Helper()
	deadline := time.Now().Add(Patience)
	for min(p.Window(0), p.Window(stream)) < n {
		if err := p.receive(deadline); err != nil {
			p.t.Fatalf("waiting to send %d bytes with windows of %d (connection) and %d (stream %d): %v; last frames: %v",
				n, p.Window(0), p.Window(stream), stream, err, p.recent())
		}
	}
}

// Next returns the next frame of a stream, or a GOAWAY that reports an error.
func (p *Peer) Next(stream uint32) Frame {
	p.t.Helper()
	return p.take("a frame on stream "+strconv.Itoa(int(stream)), func(f Frame) bool {
		return f.Stream == stream || f.Type == http2.FrameGoAway && f.Code != http2.ErrCodeNo
	})
}

// ExpectSettingsAck waits for the acknowledgement of our settings.
func (p *Peer) ExpectSettingsAck() {
	p.t.Helper()
	p.take("a SETTINGS acknowledgement", func(f Frame) bool { return f.Type == http2.FrameSettings })
}

// ExpectPing returns the payload of a ping held back by HoldPings.
func (p *Peer) ExpectPing() [8]byte {
	p.t.Helper()
	return [8]byte(p.take("a PING", func(f Frame) bool { return f.Type == http2.FramePing && !f.Ack }).Data)
}

// ExpectHeaders wants the head of a successful response that has more to come.
func (p *Peer) ExpectHeaders(stream uint32) Frame {
	p.t.Helper()
	f := p.Next(stream)
	if f.Type != http2.FrameHeaders || f.End || f.Get(":status") != "200" {
		p.t.Fatalf("got %v, want the headers of a 200 response", f)
	}
	return f
}

// ExpectData wants exactly these bytes, in any number of frames.
func (p *Peer) ExpectData(stream uint32, want []byte) {
	p.t.Helper()
	var got []byte
	for len(got) < len(want) {
		f := p.Next(stream)
		if f.Type != http2.FrameData {
			p.t.Fatalf("got %v after %d of %d bytes", f, len(got), len(want))
		}
		got = append(got, f.Data...)
	}
	if !bytes.Equal(got, want) {
		p.t.Fatalf("stream %d carried %d bytes, %.60q; want %d, %.60q", stream, len(got), got, len(want), want)
	}
}

// ExpectStatus wants the header block that ends a call.
func (p *Peer) ExpectStatus(stream uint32, code codes.Code) Frame {
	p.t.Helper()
	f := p.Next(stream)
	if f.Type != http2.FrameHeaders || !f.End || f.Get("grpc-status") != strconv.Itoa(int(code)) {
		p.t.Fatalf("got %v, want the end of the stream with grpc-status %d (%v)", f, code, code)
	}
	return f
}

// ExpectReply wants a whole successful response of one encoded message.
func (p *Peer) ExpectReply(stream uint32, message []byte) {
	p.t.Helper()
	p.ExpectHeaders(stream)
	p.ExpectData(stream, Envelope(0, message))
	p.ExpectStatus(stream, codes.OK)
}

// ExpectReset wants RST_STREAM.
func (p *Peer) ExpectReset(stream uint32, code http2.ErrCode) {
	p.t.Helper()
	if f := p.Next(stream); f.Type != http2.FrameRSTStream || f.Code != code {
		p.t.Fatalf("got %v, want RST_STREAM with %v", f, code)
	}
}

// ExpectGoAway wants GOAWAY.
func (p *Peer) ExpectGoAway(code http2.ErrCode) Frame {
	p.t.Helper()
	f := p.take("GOAWAY", func(f Frame) bool { return f.Type == http2.FrameGoAway })
	if f.Code != code {
		p.t.Fatalf("got %v, want GOAWAY with %v", f, code)
	}
	return f
}

// ExpectSilence wants the connection open, and no frame that the test has not
// already expected.
func (p *Peer) ExpectSilence() {
	p.t.Helper()
	for len(p.queue) == 0 {
		p.Must(p.Conn.SetReadDeadline(time.Now().Add(quiet)))
		// Peeking cannot time out in the middle of a frame.
		_, err := p.reader.Peek(1)
		if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
			return
		}
		if err := p.receive(time.Now().Add(Patience)); err != nil {
			p.t.Fatalf("want silence on an open connection: %v", err)
		}
	}
	p.t.Fatalf("want silence, got %v", p.recent())
}

// ExpectClose reads until the server hangs up, and returns the frames that the
// test had not expected.
func (p *Peer) ExpectClose() []Frame {
	p.t.Helper()
	deadline := time.Now().Add(Patience)
	for {
		err := p.receive(deadline)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
			return p.queue
		}
		if err != nil {
			p.t.Fatalf("waiting for the server to close: %v; last frames: %v", err, p.recent())
		}
	}
}
