// Package h2test owns a scripted HTTP/2 client for tests that read like a
// transcript of the wire. It is built on x/net's framer and HPACK, and must
// not import the engine: a fault shared by both ends would go unseen.
package h2test

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"net"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// Patience is how long a Peer waits for something that should happen.
const Patience = 20 * time.Second

// The protocol's initial values (RFC 9113, section 6.5.2).
const (
	InitialWindow = 65535
	FrameSize     = 16384
	tableSize     = 4096
)

// A Peer is one connection to a server, used from the test's goroutine. It
// reads only while the test waits for something, so a test that expects
// nothing plays a peer that never reads.
type Peer struct {
	// Conn and Framer are for what the methods cannot say. Framer writes
	// illegal frames when asked to.
	Conn   net.Conn
	Framer *http2.Framer
	// Decoder reads the server's header blocks.
	Decoder *hpack.Decoder
	// HoldPings queues the server's pings for ExpectPing, unanswered.
	HoldPings bool

	t        testing.TB
	reader   *bufio.Reader
	encoder  *hpack.Encoder
	encoded  bytes.Buffer
	settings map[http2.SettingID]uint32 // the server's
	credit   map[uint32]int64           // window updates received less bytes sent; 0 is the connection
	queue    []Frame                    // received and not yet expected
	pings    uint64
}

// Dial connects to a TCP address and completes the HTTP/2 handshake.
func Dial(t testing.TB, address string, settings ...http2.Setting) *Peer {
	t.Helper()
	p := Connect(t, address)
	p.Handshake(settings...)
	return p
}

// Connect connects to a TCP address and sends nothing.
func Connect(t testing.TB, address string) *Peer {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", address)
	if err != nil {
		t.Fatal(err)
	}
	return New(t, conn)
}

// New plays a client on conn, which it closes when the test ends.
func New(t testing.TB, conn net.Conn) *Peer {
	t.Cleanup(func() { _ = conn.Close() })
	p := &Peer{
		Conn:     conn,
		Decoder:  hpack.NewDecoder(tableSize, nil),
		t:        t,
		reader:   bufio.NewReader(conn),
		settings: map[http2.SettingID]uint32{http2.SettingInitialWindowSize: InitialWindow},
		credit:   map[uint32]int64{},
	}
	p.encoder = hpack.NewEncoder(&p.encoded)
	p.Framer = http2.NewFramer(conn, p.reader)
	p.Framer.AllowIllegalWrites = true
	p.Framer.SetMaxReadFrameSize(FrameSize)
	return p
}

// Must fails the test if a write did.
func (p *Peer) Must(err error) {
	p.t.Helper()
	if err != nil {
		p.t.Fatalf("writing to the server: %v", err)
	}
}

// Write sends raw bytes.
func (p *Peer) Write(data []byte) {
	p.t.Helper()
	_, err := p.Conn.Write(data)
	p.Must(err)
}

// Handshake sends the preface and settings, and waits for their acknowledgement.
func (p *Peer) Handshake(settings ...http2.Setting) {
	p.t.Helper()
	p.Write([]byte(http2.ClientPreface))
	p.Must(p.Framer.WriteSettings(settings...))
	p.ExpectSettingsAck()
}

// Settings changes one setting and waits for the acknowledgement.
func (p *Peer) Settings(id http2.SettingID, value uint32) {
	p.t.Helper()
	p.Must(p.Framer.WriteSettings(http2.Setting{ID: id, Val: value}))
	p.ExpectSettingsAck()
}

// Setting returns what the server has announced.
func (p *Peer) Setting(id http2.SettingID) (value uint32, ok bool) {
	value, ok = p.settings[id]
	return value, ok
}

// Window returns how much the server lets us send on a stream, or on the
// connection for stream 0.
func (p *Peer) Window(stream uint32) int {
	if stream == 0 {
		return InitialWindow + int(p.credit[0])
	}
	return int(p.settings[http2.SettingInitialWindowSize]) + int(p.credit[stream])
}

// Request returns the names and values that open a gRPC call, then extra.
func Request(method string, extra ...string) []string {
	return append([]string{
		":method", "POST", ":scheme", "http", ":path", method, ":authority", "localhost",
		"content-type", "application/grpc", "te", "trailers",
	}, extra...)
}

// Envelope puts gRPC's five-byte prefix before a message.
func Envelope(flags byte, message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{flags}, uint32(len(message))), message...)
}

// Block encodes alternating names and values. The result must be sent, or the
// two HPACK tables part ways.
func (p *Peer) Block(pairs ...string) []byte {
	p.t.Helper()
	p.encoded.Reset()
	for i := 0; i < len(pairs); i += 2 {
		p.Must(p.encoder.WriteField(hpack.HeaderField{Name: pairs[i], Value: pairs[i+1]}))
	}
	return bytes.Clone(p.encoded.Bytes())
}

// Headers sends alternating names and values.
func (p *Peer) Headers(stream uint32, end bool, pairs ...string) {
	p.t.Helper()
	p.Fragments(stream, end, p.Block(pairs...), FrameSize)
}

// Fragments sends a header block in frames of at most size bytes.
func (p *Peer) Fragments(stream uint32, end bool, block []byte, size int) {
	p.t.Helper()
	n := min(size, len(block))
	p.Must(p.Framer.WriteHeaders(http2.HeadersFrameParam{
		StreamID: stream, BlockFragment: block[:n], EndStream: end, EndHeaders: n == len(block),
	}))
	for block = block[n:]; len(block) > 0; block = block[n:] {
		n = min(size, len(block))
		p.Must(p.Framer.WriteContinuation(stream, n == len(block), block[:n]))
	}
}

// Open starts a gRPC call and leaves its stream open.
func (p *Peer) Open(stream uint32, method string, extra ...string) {
	p.t.Helper()
	p.Headers(stream, false, Request(method, extra...)...)
}

// Call sends a whole gRPC request of one encoded message.
func (p *Peer) Call(stream uint32, method string, message []byte, extra ...string) {
	p.t.Helper()
	p.Open(stream, method, extra...)
	p.Data(stream, true, Envelope(0, message))
}

// Data sends bytes in as many frames as they need, waiting for flow control.
func (p *Peer) Data(stream uint32, end bool, data []byte) {
	p.t.Helper()
	for {
		if len(data) > 0 {
			p.AwaitWindow(stream, 1)
		}
		n := max(0, min(len(data), FrameSize, p.Window(0), p.Window(stream)))
		p.spend(stream, n)
		p.Must(p.Framer.WriteData(stream, end && n == len(data), data[:n]))
		data = data[n:]
		if len(data) == 0 {
			return
		}
	}
}

// PaddedData sends one padded frame, waiting for flow control.
func (p *Peer) PaddedData(stream uint32, end bool, data []byte, padding uint8) {
	p.t.Helper()
	size := 1 + len(data) + int(padding)
	p.AwaitWindow(stream, size)
	p.spend(stream, size)
	p.Must(p.Framer.WriteDataPadded(stream, end, data, make([]byte, padding)))
}

// ForceData sends one frame whatever the stream's window. It counts against
// both windows.
func (p *Peer) ForceData(stream uint32, data []byte) {
	p.t.Helper()
	p.spend(stream, len(data))
	p.Must(p.Framer.WriteData(stream, false, data))
}

func (p *Peer) spend(stream uint32, n int) {
	p.credit[0] -= int64(n)
	p.credit[stream] -= int64(n)
}

// WindowUpdate lets the server send n more bytes.
func (p *Peer) WindowUpdate(stream, n uint32) {
	p.t.Helper()
	p.Must(p.Framer.WriteWindowUpdate(stream, n))
}

// Reset sends RST_STREAM.
func (p *Peer) Reset(stream uint32, code http2.ErrCode) {
	p.t.Helper()
	p.Must(p.Framer.WriteRSTStream(stream, code))
}

// Ping makes a round trip, after which the server has read all that was sent.
func (p *Peer) Ping() {
	p.t.Helper()
	p.pings++
	var payload [8]byte
	binary.BigEndian.PutUint64(payload[:], p.pings)
	p.Must(p.Framer.WritePing(false, payload))
	p.take("the answer to a PING", func(f Frame) bool {
		return f.Type == http2.FramePing && f.Ack && bytes.Equal(f.Data, payload[:])
	})
}
