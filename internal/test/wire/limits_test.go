package wire

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/demo/echopb"
	"github.com/godwit/godwit/internal/demo/flexpb"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

const messageLimit = 4 << 20

// prefix announces a message of n bytes.
func prefix(n uint32) []byte { return binary.BigEndian.AppendUint32([]byte{0}, n) }

func gzipped(t *testing.T, data []byte) []byte {
	t.Helper()
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	if err = errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// discard reads every request and sends nothing.
func discard(stream grpc.ServerStream) error {
	for {
		if err := stream.RecvMsg(new(echopb.Message)); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func TestMessageLimit(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, discard).addr)
	largest, tooLarge := encodeMessage(messageLimit-5), encodeMessage(messageLimit-4)
	if len(largest) != messageLimit {
		t.Fatalf("the test's message has %d bytes", len(largest))
	}
	peer.Call(1, customMethod, largest)
	peer.ExpectStatus(1, codes.OK)

	// The prefix is enough for a refusal.
	peer.Open(3, customMethod)
	peer.Data(3, false, prefix(messageLimit+1))
	if f := peer.ExpectStatus(3, codes.ResourceExhausted); !strings.Contains(f.Get("grpc-message"), strconv.Itoa(messageLimit)) {
		t.Errorf("got %v, want the limit in the message", f)
	}
	peer.Open(5, unaryMethod)
	peer.Data(5, false, prefix(1<<32-1))
	peer.ExpectStatus(5, codes.ResourceExhausted)

	peer.Open(7, customMethod, "grpc-encoding", "gzip")
	peer.Data(7, true, h2test.Envelope(1, gzipped(t, largest)))
	peer.ExpectStatus(7, codes.OK)
	peer.Open(9, customMethod, "grpc-encoding", "gzip")
	peer.Data(9, true, h2test.Envelope(1, gzipped(t, tooLarge)))
	peer.ExpectStatus(9, codes.ResourceExhausted)
	wantHealthy(t, peer, 11)
}

func TestDecompressionStopsAtTheLimit(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	// A reader that went on to the end would report the corrupt tail instead.
	body := append(bytes.Repeat(gzipped(t, make([]byte, 1<<20)), 64), "not gzip, and long enough for a header"...)
	peer.Open(1, unaryMethod, "grpc-encoding", "gzip")
	peer.Data(1, true, h2test.Envelope(1, body))
	peer.ExpectStatus(1, codes.ResourceExhausted)
}

func TestMemoryFollowsBytesReceived(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	before := liveMemory()
	const streams = 200 // announcing 800 MiB
	for i := range uint32(streams) {
		peer.Open(2*i+1, []string{unaryMethod, bidiMethod}[i%2])
		peer.Data(2*i+1, false, append(prefix(messageLimit), make([]byte, 100)...))
	}
	wantHealthy(t, peer, 2*streams+1)
	peer.ExpectSilence()
	wantBounded(t, before, 32<<20)
}

func TestMalformedMessages(t *testing.T) {
	var deep []byte
	nested := (&flexpb.ComplexType{}).ProtoReflect().Descriptor().Fields().ByName("msg_field").Number()
	for range 10_001 {
		deep = protowire.AppendBytes(protowire.AppendTag(nil, nested, protowire.BytesType), deep)
	}
	hello, compressed := h2test.Envelope(0, encodedHello), []string{"grpc-encoding", "gzip"}
	for name, c := range map[string]struct {
		method string
		extra  []string
		body   []byte
		want   codes.Code
	}{
		"prefix cut short":       {unaryMethod, nil, hello[:3], codes.Internal},
		"message cut short":      {unaryMethod, nil, hello[:len(hello)-1], codes.Internal},
		"streamed and cut short": {bidiMethod, nil, hello[:len(hello)-1], codes.Internal},
		"not protobuf":           {unaryMethod, nil, h2test.Envelope(0, []byte{0xff}), codes.Internal},
		"not UTF-8":              {unaryMethod, nil, h2test.Envelope(0, []byte{0x12, 1, 0xff}), codes.Internal},
		"too deep":               {flexpb.FlexService_NormalRPC_FullMethodName, nil, h2test.Envelope(0, protowire.AppendBytes([]byte{0x0a}, deep)), codes.Internal},
		"unknown flags":          {unaryMethod, nil, h2test.Envelope(2, encodedHello), codes.Internal},
		"compressed, no name":    {unaryMethod, nil, h2test.Envelope(1, gzipped(t, encodedHello)), codes.Internal},
		"not gzip":               {unaryMethod, compressed, h2test.Envelope(1, encodedHello), codes.Internal},
		"no request":             {unaryMethod, nil, nil, codes.Unimplemented},
		"two requests":           {unaryMethod, nil, slices.Concat(hello, hello), codes.Unimplemented},
		"two to a server stream": {serverStreamMethod, nil, slices.Concat(hello, hello), codes.Unimplemented},
	} {
		t.Run(name, func(t *testing.T) {
			peer := h2test.Dial(t, startServer(t, nil).addr)
			peer.Open(1, c.method, c.extra...)
			peer.Data(1, true, c.body)
			if f := peer.ExpectStatus(1, c.want); f.Get("grpc-message") == "" {
				t.Errorf("got %v, want a message", f)
			}
			wantHealthy(t, peer, 3)
		})
	}
}

// expectTooLarge accepts each refusal that RFC 9113, section 10.5.1 allows,
// and reports whether the connection is still usable.
func expectTooLarge(t *testing.T, peer *h2test.Peer, stream uint32) bool {
	t.Helper()
	f := peer.Next(stream)
	if f.Get(":status") != "431" && f.Code == http2.ErrCodeNo {
		t.Fatalf("got %v, want status 431, a reset or GOAWAY", f)
	}
	return f.Type != http2.FrameGoAway
}

func TestHeaderListLimit(t *testing.T) {
	for limit, options := range map[int][]godwit.ServerOption{1 << 20: nil, 4096: {godwit.MaxHeaderListSize(4096)}} {
		t.Run(strconv.Itoa(limit), func(t *testing.T) {
			peer := h2test.Dial(t, startServer(t, nil, options...).addr)
			room := limit
			for pair := range slices.Chunk(h2test.Request(unaryMethod, "filler", ""), 2) {
				room -= len(pair[0]) + len(pair[1]) + 32
			}
			peer.Call(1, unaryMethod, encodedHello, "filler", strings.Repeat("a", room))
			peer.ExpectReply(1, encodedHello)
			peer.Call(3, unaryMethod, encodedHello, "filler", strings.Repeat("a", room+1))
			if !expectTooLarge(t, peer, 3) {
				t.Fatal("one byte too many ended the connection")
			}
			wantHealthy(t, peer, 5)
		})
	}
}

func TestHeaderListIsMeasuredAfterDecoding(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	block := peer.Block(h2test.Request(unaryMethod, "filler", strings.Repeat("a", 3000))...)
	const newestEntry = 0x80 | 62
	peer.Fragments(1, true, append(block, bytes.Repeat([]byte{newestEntry}, 10_000)...), h2test.FrameSize) // 30 MB
	if expectTooLarge(t, peer, 1) {
		wantHealthy(t, peer, 3)
	}
}

// callWhenFree repeats a call until the server has room for it, and returns the next stream.
func callWhenFree(t *testing.T, peer *h2test.Peer, stream uint32) uint32 {
	t.Helper()
	for deadline := time.Now().Add(h2test.Patience); time.Now().Before(deadline); stream += 2 {
		peer.Call(stream, unaryMethod, encodedHello)
		if f := peer.Next(stream); f.Code != http2.ErrCodeRefusedStream {
			peer.ExpectData(stream, h2test.Envelope(0, encodedHello))
			peer.ExpectStatus(stream, codes.OK)
			return stream + 2
		}
		time.Sleep(10 * time.Millisecond)
	}
	t.Fatal("the stream's slot was never freed")
	return 0
}

func TestDefaultStreamLimit(t *testing.T) {
	gate := newGate(t)
	peer := h2test.Dial(t, startServer(t, gate.handle).addr)
	limit, _ := peer.Setting(http2.SettingMaxConcurrentStreams)
	for i := range limit {
		peer.Open(2*i+1, customMethod)
	}
	for range limit {
		fixture.Await(t, gate.started, "every handler to run at once")
	}
	peer.Open(2*limit+1, customMethod)
	peer.ExpectReset(2*limit+1, http2.ErrCodeRefusedStream)
}

// A client that keeps to the limit may open a stream as soon as it sees another end.
func TestStreamSlotIsFreeOnceTheReplyEnds(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil, godwit.MaxConcurrentStreams(1)).addr)
	for i := range uint32(500) {
		wantHealthy(t, peer, 2*i+1)
	}
}

func TestRepeatedResetFreesOneSlot(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil, godwit.MaxConcurrentStreams(2)).addr)
	peer.Open(1, bidiMethod)
	peer.Open(3, bidiMethod)
	for range 3 {
		peer.Reset(3, http2.ErrCodeCancel)
	}
	next := callWhenFree(t, peer, 5)
	peer.Reset(next-2, http2.ErrCodeCancel) // after it closed
	peer.Reset(3, http2.ErrCodeCancel)

	peer.Open(next, bidiMethod)
	peer.Data(next, false, h2test.Envelope(0, encodedHello))
	peer.ExpectHeaders(next)
	peer.Open(next+2, bidiMethod)
	peer.ExpectReset(next+2, http2.ErrCodeRefusedStream)
}

func TestResetStreamHoldsItsSlotUntilTheHandlerReturns(t *testing.T) {
	gate := newGate(t)
	peer := h2test.Dial(t, startServer(t, gate.handle, godwit.MaxConcurrentStreams(1)).addr)
	peer.Open(1, customMethod)
	first := fixture.Await(t, gate.started, "the handler")
	peer.Reset(1, http2.ErrCodeCancel)
	fixture.Await(t, first.Done(), "the cancellation")

	// By the client's count no stream is open, so this one must wait, not fail.
	peer.Call(3, unaryMethod, encodedHello)
	peer.ExpectSilence()
	close(gate.release)
	peer.ExpectReply(3, encodedHello)
}

func TestDeadlineEndsACallWithoutTheClient(t *testing.T) {
	gate := newGate(t)
	peer := h2test.Dial(t, startServer(t, gate.handle).addr)
	// One handler never looks at its context; the other call never gets its request.
	for i, method := range []string{customMethod, unaryMethod} {
		stream := uint32(2*i + 1)
		peer.Open(stream, method, "grpc-timeout", "50m")
		if f := peer.Next(stream); f.Code != http2.ErrCodeCancel && f.Get("grpc-status") != "4" {
			t.Errorf("%s: got %v, want DeadlineExceeded or CANCEL", method, f)
		}
	}
}
