package wire

import (
	"bytes"
	"context"
	"net"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// tightListener shrinks the kernel's buffers, which would otherwise absorb
// megabytes of a flood and hide what the server does with it.
type tightListener struct{ net.Listener }

func (l tightListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return conn, tighten(conn)
}

func tighten(conn net.Conn) error {
	tcp := conn.(*net.TCPConn)
	if err := tcp.SetReadBuffer(64 << 10); err != nil {
		return err
	}
	return tcp.SetWriteBuffer(64 << 10)
}

func tightPair(t *testing.T, custom customHandler, options ...godwit.ServerOption) (testServer, *h2test.Peer) {
	t.Helper()
	server := serveOn(t, tightListener{fixture.Listen(t)}, custom, options...)
	peer := h2test.Dial(t, server.addr)
	peer.Must(tighten(peer.Conn))
	return server, peer
}

// flood writes size bytes of frames and reads nothing. It reports whether
// the server took them all, as opposed to hanging up or ceasing to read.
// Meanwhile, and afterwards, another client must be served.
func flood(t *testing.T, server testServer, peer *h2test.Peer, size int, frame func(w *http2.Framer, i uint32) error) (absorbed bool) {
	t.Helper()
	bystander := h2test.Dial(t, server.addr)
	var batch bytes.Buffer
	framer := http2.NewFramer(&batch, nil)
	framer.AllowIllegalWrites = true
	var i uint32
	stream := uint32(1)
	absorbed = true
	for sent := 0; sent < size && absorbed; sent += batch.Len() {
		for batch.Reset(); batch.Len() < 128<<10; i++ {
			peer.Must(frame(framer, i))
		}
		peer.Must(peer.Conn.SetWriteDeadline(time.Now().Add(2 * time.Second)))
		_, err := peer.Conn.Write(batch.Bytes())
		absorbed = err == nil
		wantHealthy(t, bystander, stream)
		stream += 2
	}
	wantHealthy(t, h2test.Dial(t, server.addr), 1)
	return absorbed
}

// opener returns a function that writes the HEADERS of a call.
func opener(peer *h2test.Peer, fields []string) func(w *http2.Framer, stream uint32) error {
	// The first block fills the HPACK table; every later one is the same indexes.
	block, again := peer.Block(fields...), peer.Block(fields...)
	return func(w *http2.Framer, stream uint32) error {
		defer func() { block = again }()
		return w.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, BlockFragment: block, EndHeaders: true})
	}
}

// Each of these frames asks for an answer, which the peer never reads.
func TestFloodOfUnreadAnswersIsStopped(t *testing.T) {
	ping := func(*h2test.Peer) func(*http2.Framer, uint32) error {
		return func(w *http2.Framer, _ uint32) error { return w.WritePing(false, [8]byte{}) }
	}
	calls := func(fields []string) func(*h2test.Peer) func(*http2.Framer, uint32) error {
		return func(peer *h2test.Peer) func(*http2.Framer, uint32) error {
			open := opener(peer, fields)
			return func(w *http2.Framer, i uint32) error { return open(w, 2*i+1) }
		}
	}
	for name, c := range map[string]struct {
		frames  func(*h2test.Peer) func(*http2.Framer, uint32) error
		options []godwit.ServerOption
	}{
		"pings": {ping, nil},
		"permitted pings": {ping, []godwit.ServerOption{
			godwit.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Nanosecond, PermitWithoutStream: true}),
		}},
		"settings": {func(*h2test.Peer) func(*http2.Framer, uint32) error {
			return func(w *http2.Framer, _ uint32) error { return w.WriteSettings() }
		}, nil},
		"malformed requests": {calls(h2test.Request(unaryMethod, "UPPER", "case")), nil},
		"unknown methods":    {calls(h2test.Request("/no.Such/Method")), nil},
		"refused streams":    {calls(h2test.Request(bidiMethod)), []godwit.ServerOption{godwit.MaxConcurrentStreams(1)}},
	} {
		t.Run(name, func(t *testing.T) {
			server, peer := tightPair(t, nil, c.options...)
			before := liveMemory()
			if flood(t, server, peer, 16<<20, c.frames(peer)) {
				t.Error("the server took 16 MiB of requests without delivering one answer")
			}
			wantBounded(t, before, 48<<20)
		})
	}
}

// These ask for nothing, so the server may hang up or discard them.
func TestFloodOfIdleFramesKeepsNothing(t *testing.T) {
	for name, frame := range map[string]func(*http2.Framer, uint32) error{
		"empty DATA":     func(w *http2.Framer, _ uint32) error { return w.WriteData(1, false, nil) },
		"one-byte DATA":  func(w *http2.Framer, _ uint32) error { return w.WriteData(1, false, []byte{0}) },
		"window updates": func(w *http2.Framer, i uint32) error { return w.WriteWindowUpdate(i%2, 1) },
		"resets":         func(w *http2.Framer, _ uint32) error { return w.WriteRSTStream(1, http2.ErrCodeCancel) },
		"unknown frames": func(w *http2.Framer, _ uint32) error { return w.WriteRawFrame(0xee, 0, 0, nil) },
		"priorities": func(w *http2.Framer, i uint32) error {
			return w.WritePriority(2*i+3, http2.PriorityParam{StreamDep: 2*i + 1})
		},
	} {
		t.Run(name, func(t *testing.T) {
			server, peer := tightPair(t, newGate(t).handle)
			peer.Open(1, customMethod)
			before := liveMemory()
			flood(t, server, peer, 2<<20, frame)
			wantBounded(t, before, 1<<20) // 8 bytes kept for each frame would be more
		})
	}
}

func TestEndlessHeaderBlockIsStopped(t *testing.T) {
	for name, fragment := range map[string][]byte{
		"empty frames": nil,
		"fields":       bytes.Repeat([]byte{0, 1, 'a', 1, 'b'}, 3000),
	} {
		t.Run(name, func(t *testing.T) {
			server, peer := tightPair(t, nil)
			peer.Must(peer.Framer.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: peer.Block(h2test.Request(unaryMethod)...)}))
			if flood(t, server, peer, 32<<20, func(w *http2.Framer, _ uint32) error { return w.WriteContinuation(1, false, fragment) }) {
				t.Error("the server took a header block of 32 MiB")
			}
			peer.ExpectClose()
		})
	}
}

func TestRapidResetStartsBoundedWork(t *testing.T) {
	const limit = 10
	for name, abort := range map[string]func(*http2.Framer, uint32) error{
		"by the client": func(w *http2.Framer, stream uint32) error { return w.WriteRSTStream(stream, http2.ErrCodeCancel) },
		"by the server": func(w *http2.Framer, stream uint32) error { return w.WriteWindowUpdate(stream, 0) },
	} {
		t.Run(name, func(t *testing.T) {
			gate := newGate(t)
			server, peer := tightPair(t, gate.handle, godwit.MaxConcurrentStreams(limit))
			before := liveMemory()
			open := opener(peer, h2test.Request(customMethod))
			flood(t, server, peer, 1<<20, func(w *http2.Framer, i uint32) error {
				if err := open(w, 2*i+1); err != nil {
					return err
				}
				return abort(w, 2*i+1)
			})
			if n := len(gate.started); n > limit {
				t.Errorf("%d handlers run at once; the limit is %d", n, limit)
			}
			wantBounded(t, before, 4<<20)
		})
	}
}

func TestPeerThatNeverReadsHoldsBackItsHandlers(t *testing.T) {
	const streams, size = 20, 32 << 10
	var sent atomic.Int64
	ended := make(chan context.Context, streams)
	server, peer := tightPair(t, func(stream grpc.ServerStream) error {
		defer func() { ended <- stream.Context() }()
		for message := (&echopb.Message{Payload: make([]byte, size)}); sent.Add(size) < 256<<20; {
			if err := stream.SendMsg(message); err != nil {
				return err
			}
		}
		return nil
	})
	// With windows this large, only the socket pushes back.
	peer.Settings(http2.SettingInitialWindowSize, 1<<31-1)
	peer.WindowUpdate(0, 1<<31-1-h2test.InitialWindow)
	for i := range uint32(streams) {
		peer.Open(2*i+1, customMethod)
	}
	for last := int64(0); last == 0 || last != sent.Load(); time.Sleep(200 * time.Millisecond) {
		last = sent.Load()
	}
	if n := sent.Load(); n > 32<<20 {
		t.Fatalf("handlers sent %d MiB to a peer that reads nothing", n>>20)
	}
	wantHealthy(t, h2test.Dial(t, server.addr), 1)

	// The server still reads, and a handler blocked in Send still hears of a cancellation.
	for i := range uint32(streams) {
		peer.Reset(2*i+1, http2.ErrCodeCancel)
	}
	for range streams {
		if fixture.Await(t, ended, "a cancelled handler to return").Err() == nil {
			t.Error("Send failed while the call's context was live")
		}
	}
}

func TestPeerThatNeverReadsCannotQueueReplies(t *testing.T) {
	server, peer := tightPair(t, nil, godwit.MaxConcurrentStreams(100))
	peer.Settings(http2.SettingInitialWindowSize, 1<<31-1)
	peer.WindowUpdate(0, 1<<31-1-h2test.InitialWindow)
	before := liveMemory()
	open := opener(peer, h2test.Request(serverStreamMethod))
	request := h2test.Envelope(0, encodeRepeat(10, 1000)) // 19 bytes for 20 KB of replies
	flood(t, server, peer, 1<<20, func(w *http2.Framer, i uint32) error {
		if err := open(w, 2*i+1); err != nil {
			return err
		}
		return w.WriteData(2*i+1, true, request)
	})
	wantBounded(t, before, 32<<20)
}
