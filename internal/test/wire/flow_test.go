package wire

import (
	"bytes"
	"slices"
	"testing"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/fixture"
	"github.com/godwit/godwit/internal/test/h2test"
)

// smallWindows fixes both windows at the protocol's initial size, so that
// a leak of credit soon stalls the test.
func smallWindows() []godwit.ServerOption {
	return []godwit.ServerOption{godwit.InitialWindowSize(1 << 16), godwit.InitialConnWindowSize(1 << 16)}
}

func window(n uint32) http2.Setting {
	return http2.Setting{ID: http2.SettingInitialWindowSize, Val: n}
}

func TestReplyWaitsForTheStreamWindow(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr, window(0))
	reply := h2test.Envelope(0, encodedHello)
	peer.Call(1, unaryMethod, encodedHello)
	peer.ExpectHeaders(1)
	peer.ExpectSilence()
	peer.WindowUpdate(1, 3)
	peer.ExpectData(1, reply[:3])
	peer.ExpectSilence()
	peer.WindowUpdate(1, uint32(len(reply)-3))
	peer.ExpectData(1, reply[3:])
	peer.ExpectStatus(1, codes.OK) // trailers need no window
}

func TestReplyWaitsForTheConnectionWindow(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr, window(1<<20))
	message := encodeMessage(100_000)
	reply := h2test.Envelope(0, message)
	peer.Call(1, unaryMethod, message)
	peer.ExpectHeaders(1)
	peer.ExpectData(1, reply[:h2test.InitialWindow])
	peer.ExpectSilence()
	peer.WindowUpdate(0, 1<<20)
	peer.ExpectData(1, reply[h2test.InitialWindow:])
	peer.ExpectStatus(1, codes.OK)
}

func TestWindowGoesNegative(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr, window(100))
	message := encodeMessage(300)
	reply := h2test.Envelope(0, message)
	peer.Call(1, unaryMethod, message)
	peer.ExpectHeaders(1)
	peer.ExpectData(1, reply[:100])
	peer.Settings(http2.SettingInitialWindowSize, 40) // the window is now -60
	peer.WindowUpdate(1, 60)
	peer.ExpectSilence()
	peer.WindowUpdate(1, 10)
	peer.ExpectData(1, reply[100:110])
	peer.ExpectSilence()
	peer.Settings(http2.SettingInitialWindowSize, 1000)
	peer.ExpectData(1, reply[110:])
	peer.ExpectStatus(1, codes.OK)
}

func TestBlockedReplyStallsOnlyItself(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr, window(100))
	request := encodeRepeat(1000, 1_000_000)
	peer.Call(1, serverStreamMethod, request)
	peer.ExpectHeaders(1)
	peer.ExpectData(1, h2test.Envelope(0, request)[:100])
	wantHealthy(t, peer, 3)
}

func TestHandlerThatDoesNotReadStallsOnlyItself(t *testing.T) {
	for name, options := range map[string][]godwit.ServerOption{"adaptive": nil, "fixed": smallWindows()} {
		t.Run(name, func(t *testing.T) {
			peer := h2test.Dial(t, startServer(t, newGate(t).handle, options...).addr)
			for stream := uint32(1); stream < 9; stream += 2 {
				peer.Open(stream, customMethod)
				peer.Data(stream, false, make([]byte, peer.Window(stream)))
			}
			wantHealthy(t, peer, 9)
		})
	}
}

func TestEarlyAnswerEndsTheUploadWithNoError(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, func(grpc.ServerStream) error { return nil }, smallWindows()...).addr)
	stream := uint32(1)
	for ; stream < 40; stream += 2 {
		peer.Open(stream, customMethod)
		peer.Data(stream, false, make([]byte, 10_000))
		peer.ExpectStatus(stream, codes.OK)
		peer.ExpectReset(stream, http2.ErrCodeNo)
		peer.Data(stream, false, make([]byte, 20_000)) // as if already in flight
	}
	wantHealthy(t, peer, stream)
}

func TestEarlyAnswerIsFinishedBeforeTheReset(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, func(stream grpc.ServerStream) error {
		return stream.SendMsg(helloMessage())
	}).addr, window(0))
	peer.Open(1, customMethod)
	peer.ExpectHeaders(1)
	peer.ExpectSilence()
	peer.WindowUpdate(1, 100)
	peer.ExpectData(1, h2test.Envelope(0, encodedHello))
	peer.ExpectStatus(1, codes.OK)
	peer.ExpectReset(1, http2.ErrCodeNo)
}

func TestResetReturnsUnreadBytesToTheConnection(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, newGate(t).handle, smallWindows()...).addr)
	stream := uint32(1)
	for ; stream < 40; stream += 2 {
		peer.Open(stream, customMethod)
		peer.Data(stream, false, make([]byte, 30_000))
		peer.Reset(stream, http2.ErrCodeCancel)
	}
	wantHealthy(t, peer, stream)
}

func TestPaddingIsCountedAndReturned(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil, smallWindows()...).addr)
	message := encodeMessage(1500) // with its padding, six windows
	peer.Open(1, unaryMethod)
	for piece := range slices.Chunk(h2test.Envelope(0, message), 1) {
		peer.PaddedData(1, false, piece, 255)
	}
	peer.PaddedData(1, true, nil, 255)
	peer.ExpectReply(1, message)
}

func TestMessagesAreIndependentOfFrames(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	body := slices.Concat(h2test.Envelope(0, encodedHello), h2test.Envelope(0, nil), h2test.Envelope(0, encodeMessage(20)))
	for size := 1; size <= len(body); size++ {
		stream := uint32(2*size - 1)
		peer.Open(stream, bidiMethod)
		for piece := range slices.Chunk(body, size) {
			peer.Data(stream, false, piece)
		}
		peer.Data(stream, true, nil)
		peer.ExpectHeaders(stream)
		peer.ExpectData(stream, body)
		peer.ExpectStatus(stream, codes.OK)
	}
}

func TestMessageLargerThanTheWindow(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil, smallWindows()...).addr, window(1<<24))
	peer.WindowUpdate(0, 1<<24)
	message := encodeMessage(1 << 20)
	peer.Call(1, unaryMethod, message)
	peer.ExpectReply(1, message)
}

func TestDataBeyondTheStreamWindow(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, newGate(t).handle, godwit.InitialWindowSize(1<<17), godwit.InitialConnWindowSize(1<<20)).addr)
	peer.Ping()
	if stream, conn := peer.Window(1), peer.Window(0); stream != 1<<17 || conn != 1<<20 {
		t.Fatalf("the windows are %d and %d, want those of the options", stream, conn)
	}
	peer.Open(1, customMethod)
	peer.Data(1, false, make([]byte, peer.Window(1)))
	peer.ForceData(1, make([]byte, h2test.FrameSize))
	peer.ExpectReset(1, http2.ErrCodeFlowControl)
	wantHealthy(t, peer, 3)
}

func TestBadWindowUpdateResetsOnlyItsStream(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	peer.Open(1, bidiMethod)
	peer.WindowUpdate(1, 1<<31-1)
	peer.ExpectReset(1, http2.ErrCodeFlowControl)
	peer.Open(3, bidiMethod)
	peer.WindowUpdate(3, 0)
	peer.ExpectReset(3, http2.ErrCodeProtocol)
	wantHealthy(t, peer, 5)
}

func TestConnectionErrors(t *testing.T) {
	for name, c := range map[string]struct {
		kind    http2.FrameType
		flags   http2.Flags
		stream  uint32
		payload []byte
		want    http2.ErrCode
	}{
		"DATA on stream 0":        {http2.FrameData, 0, 0, []byte{1}, http2.ErrCodeProtocol},
		"DATA on an idle stream":  {http2.FrameData, 0, 99, []byte{1}, http2.ErrCodeProtocol},
		"padding beyond a frame":  {http2.FrameData, http2.FlagDataPadded, 1, []byte{9, 1}, http2.ErrCodeProtocol},
		"even stream":             {http2.FrameHeaders, http2.FlagHeadersEndHeaders, 4, []byte{0x83}, http2.ErrCodeProtocol},
		"HPACK index too high":    {http2.FrameHeaders, http2.FlagHeadersEndHeaders, 3, []byte{0xfe}, http2.ErrCodeCompression},
		"HPACK string cut short":  {http2.FrameHeaders, http2.FlagHeadersEndHeaders, 3, []byte{0x04, 0x20, 'a'}, http2.ErrCodeCompression},
		"oversized frame":         {http2.FrameHeaders, 0, 3, bytes.Repeat([]byte{0x83}, h2test.FrameSize+1), http2.ErrCodeFrameSize},
		"stray CONTINUATION":      {http2.FrameContinuation, 0, 1, nil, http2.ErrCodeProtocol},
		"PUSH_PROMISE":            {http2.FramePushPromise, http2.FlagPushPromiseEndHeaders, 1, []byte{0, 0, 0, 2}, http2.ErrCodeProtocol},
		"short PING":              {http2.FramePing, 0, 0, []byte{1}, http2.ErrCodeFrameSize},
		"short SETTINGS":          {http2.FrameSettings, 0, 0, []byte{1}, http2.ErrCodeFrameSize},
		"initial window overflow": {http2.FrameSettings, 0, 0, []byte{0, 4, 0x80, 0, 0, 0}, http2.ErrCodeFlowControl},
		"window overflow":         {http2.FrameWindowUpdate, 0, 0, []byte{0x7f, 0xff, 0xff, 0xff}, http2.ErrCodeFlowControl},
	} {
		t.Run(name, func(t *testing.T) {
			gate := newGate(t)
			server := startServer(t, gate.handle)
			bystander, peer := h2test.Dial(t, server.addr), h2test.Dial(t, server.addr)
			peer.Open(1, customMethod)
			call := fixture.Await(t, gate.started, "the handler")
			peer.Must(peer.Framer.WriteRawFrame(c.kind, c.flags, c.stream, c.payload))
			peer.ExpectGoAway(c.want)
			peer.ExpectClose()
			fixture.Await(t, call.Done(), "the open call's cancellation")
			wantHealthy(t, bystander, 1)
		})
	}
}
