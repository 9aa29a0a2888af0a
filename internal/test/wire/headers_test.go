package wire

import (
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit"
	"github.com/godwit/godwit/internal/test/h2test"
)

// mirror sends the request's x-mirror metadata back as a header.
func mirror(stream grpc.ServerStream) error {
	return stream.SendHeader(metadata.MD{"x-mirror": metadata.ValueFromIncomingContext(stream.Context(), "x-mirror")})
}

func expectMirror(t *testing.T, peer *h2test.Peer, stream uint32, value string) h2test.Frame {
	t.Helper()
	peer.Headers(stream, true, h2test.Request(customMethod, "x-mirror", value)...)
	head := peer.ExpectHeaders(stream)
	if got := head.Get("x-mirror"); got != value || head.Get("content-type") != "application/grpc" {
		t.Fatalf("got %v, want gRPC's content type and x-mirror %.40q", head, value)
	}
	peer.ExpectStatus(stream, codes.OK)
	return head
}

func TestSettingsAreSentAndAcknowledgedBeforeAnyRequest(t *testing.T) {
	server := startServer(t, nil)
	peer := h2test.Dial(t, server.addr)
	if n, ok := peer.Setting(http2.SettingMaxConcurrentStreams); !ok || n < 1000 || n > 100_000 {
		t.Errorf("MAX_CONCURRENT_STREAMS = %d (announced: %t), want a bound of at least 1,000", n, ok)
	}
	if n, _ := peer.Setting(http2.SettingMaxHeaderListSize); n != 1<<20 {
		t.Errorf("MAX_HEADER_LIST_SIZE = %d, want 1 MiB", n)
	}
}

func TestServerSpeaksFirst(t *testing.T) {
	for name, options := range map[string][]godwit.ServerOption{
		"gRPC alone":  nil,
		"shared port": {godwit.Protocols(godwit.GRPCWeb, godwit.Connect, godwit.Twirp, godwit.Lean)},
	} {
		t.Run(name, func(t *testing.T) {
			peer := h2test.Connect(t, startServer(t, nil, options...).addr)
			for _, b := range []byte(http2.ClientPreface) {
				peer.Write([]byte{b})
			}
			peer.Must(peer.Framer.WriteSettings())
			peer.ExpectSettingsAck()
			if _, ok := peer.Setting(http2.SettingMaxConcurrentStreams); !ok {
				t.Fatal("the acknowledgement came before the server's own SETTINGS")
			}
			wantHealthy(t, peer, 1)
		})
	}
}

func TestInvalidPrefaceInPlaintext(t *testing.T) {
	const line = "INVALID CONNECTION PREFACE\r\n\r\n" // as h2spec sends it
	t.Run("gRPC alone", func(t *testing.T) {
		peer := h2test.Connect(t, startServer(t, nil).addr)
		peer.Write([]byte(line))
		peer.ExpectGoAway(http2.ErrCodeProtocol)
		peer.ExpectClose()
	})
	t.Run("shared port", func(t *testing.T) {
		peer := h2test.Connect(t, startServer(t, nil, godwit.HTTPHandler(http.NotFoundHandler())).addr)
		peer.Write([]byte(line))
		peer.Must(peer.Conn.SetReadDeadline(time.Now().Add(h2test.Patience)))
		if answer, err := io.ReadAll(peer.Conn); err != nil || !strings.HasPrefix(string(answer), "HTTP/1.1 400 ") {
			t.Errorf("got %q and %v, want a 400 and the end of the connection", answer, err)
		}
	})
}

func TestHeaderTableOfSizeZero(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, mirror).addr, http2.Setting{ID: http2.SettingHeaderTableSize, Val: 0})
	peer.Decoder = hpack.NewDecoder(0, nil)
	if block := expectMirror(t, peer, 1, "same").Data; block[0] != 0x20 {
		t.Errorf("the first block is %x, want it to begin with a table size update to 0", block)
	}
	expectMirror(t, peer, 3, "same")
	wantHealthy(t, peer, 5)
	wantHealthy(t, peer, 7)
}

func TestHeaderTableSizeIsAnnounced(t *testing.T) {
	for _, want := range []uint32{0, 1 << 16} {
		peer := h2test.Dial(t, startServer(t, mirror, godwit.HeaderTableSize(want)).addr)
		if got, ok := peer.Setting(http2.SettingHeaderTableSize); !ok || got != want {
			t.Errorf("the setting is %d, %v; want %d", got, ok, want)
		}
		wantHealthy(t, peer, 1)
	}
}

func TestHeaderTableChangesSize(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, mirror).addr)
	stream := uint32(1)
	exercise := func() {
		t.Helper()
		for i := range 6 {
			expectMirror(t, peer, stream, strings.Repeat("v", 30*(i%3)))
			wantHealthy(t, peer, stream+2)
			stream += 4
		}
	}
	exercise()
	previous := uint32(4096)
	for _, size := range []uint32{70, 0, 4096, 50, 1 << 20} {
		peer.Settings(http2.SettingHeaderTableSize, size)
		peer.Decoder.SetAllowedMaxDynamicTableSize(size)
		if size < previous {
			peer.Decoder.SetMaxDynamicTableSize(size) // evicts, so a stale index fails to decode
		}
		block := expectMirror(t, peer, stream, "first").Data
		// After the first change the server may have kept a table that needs no update.
		if size == 70 && block[0]&0xe0 != 0x20 {
			t.Errorf("after shrinking to %d the block is %x, want a table size update first", size, block)
		}
		stream, previous = stream+2, size
		exercise()
	}
}

func TestHeaderTableShrinksAndGrowsBetweenBlocks(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, mirror).addr)
	expectMirror(t, peer, 1, "same")
	peer.Settings(http2.SettingHeaderTableSize, 0)
	peer.Settings(http2.SettingHeaderTableSize, 4096)
	peer.Decoder.SetMaxDynamicTableSize(0)
	if block := expectMirror(t, peer, 3, "same").Data; block[0] != 0x20 {
		t.Errorf("the block is %x, want the smallest size first (RFC 7541, section 4.2)", block)
	}
}

func TestRequestFieldsSurviveEviction(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, mirror).addr)
	for i := range uint32(200) {
		expectMirror(t, peer, 2*i+1, strings.Repeat(strconv.Itoa(int(i%23)), 1+int(i*37%400)))
	}
}

func TestErrorBeforeAnyMessageIsOneFrame(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, func(stream grpc.ServerStream) error {
		stream.SetTrailer(metadata.Pairs("why", "because"))
		return status.Error(codes.NotFound, "100% gone\n☃")
	}).addr)
	peer.Call(1, customMethod, encodedHello)
	frame := peer.ExpectStatus(1, codes.NotFound)
	for name, want := range map[string]string{
		":status": "200", "content-type": "application/grpc", "why": "because", "grpc-message": "100%25 gone%0A%E2%98%83",
	} {
		if got := frame.Get(name); got != want {
			t.Errorf("%s = %q, want %q", name, got, want)
		}
	}
}

func TestBinaryMetadata(t *testing.T) {
	got := make(chan []string, 1)
	peer := h2test.Dial(t, startServer(t, func(stream grpc.ServerStream) error {
		got <- metadata.ValueFromIncomingContext(stream.Context(), "key-bin")
		return nil
	}).addr)
	a, b := "\xff\x00\xfe\x01", "\xfb\xff"
	padded, bare := base64.StdEncoding.EncodeToString, base64.RawStdEncoding.EncodeToString
	for i, fields := range [][]string{
		{"key-bin", padded([]byte(a)), "key-bin", padded([]byte(b))},
		{"key-bin", bare([]byte(a)), "key-bin", bare([]byte(b))},
		{"key-bin", padded([]byte(a)) + "," + bare([]byte(b))},
		{"key-bin", bare([]byte(a)) + ", " + padded([]byte(b))},
	} {
		stream := uint32(2*i + 1)
		peer.Call(stream, customMethod, encodedHello, fields...)
		peer.ExpectStatus(stream, codes.OK)
		if values := <-got; !slices.Equal(values, []string{a, b}) {
			t.Errorf("%q reached the handler as %q", fields, values)
		}
	}
}

func TestContinuation(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, mirror).addr)
	peer.Fragments(1, false, peer.Block(h2test.Request(unaryMethod)...), 3)
	peer.Data(1, true, h2test.Envelope(0, encodedHello))
	peer.ExpectReply(1, encodedHello)
	expectMirror(t, peer, 3, strings.Repeat("{}", 100_000)) // several frames each way
}

func TestPriorityAndUnknownFramesAreIgnored(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr, http2.Setting{ID: 0xfe03, Val: 1})
	peer.Must(peer.Framer.WritePriority(9, http2.PriorityParam{Weight: 200}))
	peer.Must(peer.Framer.WriteRawFrame(0xee, 0xff, 0, []byte("extension")))
	peer.Must(peer.Framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: 1, BlockFragment: peer.Block(h2test.Request(unaryMethod)...), EndHeaders: true,
		PadLength: 40, Priority: http2.PriorityParam{StreamDep: 9, Exclusive: true, Weight: 3},
	}))
	peer.Must(peer.Framer.WriteRawFrame(0xef, 1, 1, []byte("extension")))
	peer.Data(1, true, h2test.Envelope(0, encodedHello))
	peer.ExpectReply(1, encodedHello)
}

func TestBadPriorityResetsOnlyItsStream(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	peer.Open(1, bidiMethod)
	peer.Must(peer.Framer.WriteRawFrame(http2.FramePriority, 0, 1, []byte{0, 0, 0, 0}))
	peer.ExpectReset(1, http2.ErrCodeFrameSize)
	peer.Open(3, bidiMethod)
	peer.Must(peer.Framer.WritePriority(3, http2.PriorityParam{StreamDep: 3}))
	peer.ExpectReset(3, http2.ErrCodeProtocol)
	peer.Must(peer.Framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: 5, BlockFragment: peer.Block(h2test.Request(bidiMethod)...), Priority: http2.PriorityParam{StreamDep: 5},
	}))
	peer.Must(peer.Framer.WriteContinuation(5, true, nil))
	peer.ExpectReset(5, http2.ErrCodeProtocol)
	wantHealthy(t, peer, 7)
}

func TestTEIsCaseInsensitive(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	peer.Headers(1, false, with("te", "Trailers")...)
	peer.Data(1, true, h2test.Envelope(0, encodedHello))
	peer.ExpectReply(1, encodedHello)
}

// with returns a gRPC request's fields with one value replaced, or removed if it is "".
func with(name, value string) []string {
	fields := h2test.Request(unaryMethod)
	i := slices.Index(fields, name)
	if value == "" {
		return slices.Delete(fields, i, i+2)
	}
	fields[i+1] = value
	return fields
}

func TestMalformedHeadersResetOnlyTheirStream(t *testing.T) {
	for name, fields := range map[string][]string{
		"upper-case name":       h2test.Request(unaryMethod, "X-Upper", "1"),
		"empty name":            h2test.Request(unaryMethod, "", "1"),
		"space in name":         h2test.Request(unaryMethod, "a b", "1"),
		"line feed in value":    h2test.Request(unaryMethod, "a", "1\n2"),
		"NUL in value":          h2test.Request(unaryMethod, "a", "1\x002"),
		"connection header":     h2test.Request(unaryMethod, "connection", "close"),
		"transfer-encoding":     h2test.Request(unaryMethod, "transfer-encoding", "chunked"),
		"te other than trailer": with("te", "gzip"),
		"late pseudo-header":    append(with(":authority", ""), ":authority", "localhost"),
		"unknown pseudo-header": append([]string{":what", "1"}, h2test.Request(unaryMethod)...),
		"two paths":             append([]string{":path", bidiMethod}, h2test.Request(unaryMethod)...),
		"space in method":       with(":method", "GET /other"),
		"no path":               with(":path", ""),
		"no method":             with(":method", ""),
	} {
		t.Run(name, func(t *testing.T) {
			peer := h2test.Dial(t, startServer(t, nil).addr)
			// Twice, because the second block refers to the bad field by its index.
			for _, stream := range []uint32{1, 3} {
				peer.Headers(stream, false, fields...)
				peer.Data(stream, true, h2test.Envelope(0, encodedHello))
				peer.ExpectReset(stream, http2.ErrCodeProtocol)
			}
			wantHealthy(t, peer, 5)
		})
	}
}

func TestConnectionFieldInTrailersIsMalformed(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	peer.Open(1, bidiMethod)
	peer.Headers(1, true, "transfer-encoding", "chunked")
	peer.ExpectReset(1, http2.ErrCodeProtocol)
	wantHealthy(t, peer, 3)
}

// Unlike a stream's methods, grpc.SetHeader and grpc.SetTrailer check nothing.
func TestInvalidMetadataIsLeftOut(t *testing.T) {
	md := metadata.MD{"": {"1"}, "a b": {"1"}, "location": {"/\r\nforged: 1"}, "x-name": {"fine", "\x00"}}
	peer := h2test.Dial(t, startServer(t, func(stream grpc.ServerStream) error {
		return errors.Join(grpc.SetHeader(stream.Context(), md), grpc.SetTrailer(stream.Context(), md))
	}).addr)
	peer.Headers(1, true, h2test.Request(customMethod)...)
	want := []hpack.HeaderField{{Name: "x-name", Value: "fine"}}
	if head := peer.ExpectHeaders(1); !slices.Equal(head.Fields[2:], want) {
		t.Errorf("got %v, want x-name alone after the content type", head)
	}
	if trailers := peer.ExpectStatus(1, codes.OK); !slices.Equal(trailers.Fields[1:], want) {
		t.Errorf("got %v, want x-name alone after the status", trailers)
	}
}

func TestReplyIsCompressedOnlyAsTheClientAccepts(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	stream := uint32(1)
	for accept, want := range map[string]string{"": "gzip", "identity, gzip": "gzip", "identity": "", "gzip2,zstd": ""} {
		peer.Call(stream, unaryMethod, encodedHello, "grpc-encoding", "gzip", "grpc-accept-encoding", accept)
		if got := peer.ExpectHeaders(stream).Get("grpc-encoding"); got != want {
			t.Errorf("a client that accepts %q gets grpc-encoding %q, want %q", accept, got, want)
		}
		if f := peer.Next(stream); len(f.Data) == 0 || (f.Data[0] == 1) != (want != "") {
			t.Errorf("a client that accepts %q gets the message %q", accept, f.Data)
		}
		stream += 2
	}
}

func TestRefusedRequestsNameTheCause(t *testing.T) {
	for name, c := range map[string]struct {
		fields     []string
		httpStatus string
		code       codes.Code
		mention    string
	}{
		"content type":   {with("content-type", "text/plain"), "415", codes.InvalidArgument, "text/plain"},
		"HTTP method":    {with(":method", "PUT"), "405", codes.Internal, "PUT"},
		"timeout":        {h2test.Request(unaryMethod, "grpc-timeout", "soon"), "400", codes.Internal, "grpc-timeout"},
		"long timeout":   {h2test.Request(unaryMethod, "grpc-timeout", "123456789S"), "400", codes.Internal, "grpc-timeout"},
		"base64":         {h2test.Request(unaryMethod, "key-bin", "!!"), "400", codes.Internal, "key-bin"},
		"compressor":     {h2test.Request(unaryMethod, "grpc-encoding", "lz99"), "200", codes.Unimplemented, "lz99"},
		"service":        {h2test.Request("/no.Such/Unary"), "200", codes.Unimplemented, "no.Such"},
		"method":         {h2test.Request(unaryMethod + "2"), "200", codes.Unimplemented, "Unary2"},
		"path":           {h2test.Request("/nothing"), "200", codes.Unimplemented, "nothing"},
		"spent deadline": {h2test.Request(unaryMethod, "grpc-timeout", "0n"), "200", codes.DeadlineExceeded, "deadline"},
	} {
		t.Run(name, func(t *testing.T) {
			peer := h2test.Dial(t, startServer(t, nil).addr)
			peer.Headers(1, false, c.fields...)
			peer.Data(1, true, h2test.Envelope(0, encodedHello))
			frame := peer.ExpectStatus(1, c.code)
			if frame.Get(":status") != c.httpStatus || !strings.Contains(frame.Get("grpc-message"), c.mention) {
				t.Errorf("got %v, want HTTP status %s and a message with %q", frame, c.httpStatus, c.mention)
			}
			if accepted := frame.Get("grpc-accept-encoding"); strings.Contains(accepted, "gzip") != (name == "compressor") {
				t.Errorf("grpc-accept-encoding is %q", accepted)
			}
			wantHealthy(t, peer, 3)
		})
	}
}

// An interceptor that denies by full method name would miss the bare form.
func TestPathWithoutSlashReachesNoHandler(t *testing.T) {
	peer := h2test.Dial(t, startServer(t, nil).addr)
	peer.Call(1, unaryMethod[1:], encodedHello)
	if f := peer.Next(1); f.Code != http2.ErrCodeProtocol && f.Get("grpc-status") != "12" {
		t.Errorf("got %v, want PROTOCOL_ERROR or Unimplemented", f)
	}
}
