package main

import (
	"bufio"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/godwit/godwit/cmd/bench/internal/contestant"
)

const (
	// These are the initial values of RFC 9113, section 6.5.2.
	defaultWindow    = 65535
	defaultFrameSize = 16384
	defaultTableSize = 4096

	receiveWindow = 1 << 30 // as h2load's, so that no server waits to send
	bufferSize    = 256 << 10
)

// A connection keeps a number of calls in flight, on one goroutine.
type connection struct {
	work    *workload
	turn    int // the index of the next request
	in      *bufio.Reader
	out     *bufio.Writer
	framer  *http2.Framer
	headers *headerWriter
	decoder *hpack.Decoder
	status  string // the grpc-status of the header block last decoded

	calls        []call
	nextID       uint32
	sendWindow   int // of the connection
	streamWindow int // the server's setting
	frameSize    int // the server's setting
	unreturned   int // bytes received since the last window update
}

type call struct {
	id       uint32
	started  time.Time
	unsent   []byte
	credit   int // window updates received, less the bytes sent
	prefix   [prefixSize]byte
	received int
}

// dial returns the index-th connection, which starts at its own place in the corpus.
func dial(load contestant.Load, work *workload, index int) (*connection, error) {
	socket, err := net.Dial("tcp", load.Address)
	if err != nil {
		return nil, err
	}
	if load.TLS != nil {
		config := load.TLS.Clone()
		config.NextProtos = []string{http2.NextProtoTLS}
		socket = tls.Client(socket, config)
	}
	c := &connection{
		work: work, turn: index * len(work.requests) / load.Connections,
		in: bufio.NewReaderSize(socket, bufferSize), out: bufio.NewWriterSize(socket, bufferSize),
		headers: newHeaderWriter(load, work.path, index),
		nextID:  1, sendWindow: defaultWindow, streamWindow: defaultWindow, frameSize: defaultFrameSize,
	}
	c.framer = http2.NewFramer(c.out, c.in)
	c.framer.SetReuseFrames()
	c.decoder = hpack.NewDecoder(defaultTableSize, func(field hpack.HeaderField) {
		if field.Name == "grpc-status" {
			c.status = field.Value
		}
	})
	_, err = c.out.WriteString(http2.ClientPreface)
	return c, errors.Join(err,
		c.framer.WriteSettings(
			http2.Setting{ID: http2.SettingEnablePush, Val: 0},
			http2.Setting{ID: http2.SettingInitialWindowSize, Val: receiveWindow}),
		c.framer.WriteWindowUpdate(0, receiveWindow-defaultWindow))
}

// run makes calls until record has had enough. Like h2load, it reads all that
// has arrived, and then sends the calls that replace the finished ones in one write.
func (c *connection) run(inFlight int, record contestant.Recorder) error {
	wanted := true
	finish := func(latency time.Duration, err error) { wanted = record(latency, err) }
	for wanted {
		if c.in.Buffered() == 0 {
			if err := c.send(inFlight); err != nil {
				return err
			}
		}
		frame, err := c.framer.ReadFrame()
		if err != nil {
			return err
		}
		if err := c.receive(frame, finish); err != nil {
			return err
		}
	}
	return nil
}

func (c *connection) send(inFlight int) error {
	for i := range inFlight {
		if i == len(c.calls) {
			if err := c.startCall(); err != nil {
				return err
			}
		}
		if err := c.sendBody(&c.calls[i]); err != nil {
			return err
		}
	}
	return c.out.Flush()
}

func (c *connection) startCall() error {
	id := c.nextID
	c.nextID += 2
	c.calls = append(c.calls, call{id: id, started: time.Now(), unsent: c.work.requests[c.turn]})
	c.turn = (c.turn + 1) % len(c.work.requests)
	return c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: id, BlockFragment: c.headers.next(), EndHeaders: true})
}

// sendBody sends as much of a request as flow control allows.
func (c *connection) sendBody(call *call) error {
	for {
		n := min(len(call.unsent), c.frameSize, c.sendWindow, c.streamWindow+call.credit)
		if n <= 0 {
			return nil
		}
		if err := c.framer.WriteData(call.id, n == len(call.unsent), call.unsent[:n]); err != nil {
			return err
		}
		call.unsent = call.unsent[n:]
		call.credit -= n
		c.sendWindow -= n
	}
}

func (c *connection) receive(frame http2.Frame, finish func(time.Duration, error)) error {
	at := slices.IndexFunc(c.calls, func(call call) bool { return call.id == frame.Header().StreamID })
	switch frame := frame.(type) {
	case *http2.DataFrame:
		if at < 0 || frame.StreamEnded() {
			return fmt.Errorf("unexpected %v", frame.Header())
		}
		return c.receiveData(&c.calls[at], frame)
	case *http2.HeadersFrame:
		if at < 0 || !frame.HeadersEnded() {
			return fmt.Errorf("unexpected %v", frame.Header())
		}
		c.status = ""
		if _, err := c.decoder.Write(frame.HeaderBlockFragment()); err != nil {
			return err
		}
		if frame.StreamEnded() {
			finish(time.Since(c.calls[at].started), c.outcome(&c.calls[at]))
			c.calls = slices.Delete(c.calls, at, at+1)
		}
		return c.decoder.Close()
	case *http2.WindowUpdateFrame:
		if frame.StreamID == 0 {
			c.sendWindow += int(frame.Increment)
		} else if at >= 0 {
			c.calls[at].credit += int(frame.Increment)
		}
	case *http2.SettingsFrame:
		return c.receiveSettings(frame)
	case *http2.PingFrame:
		return c.framer.WritePing(true, frame.Data)
	case *http2.RSTStreamFrame:
		if at >= 0 {
			return fmt.Errorf("the server reset a call: %v", frame.ErrCode)
		}
	case *http2.GoAwayFrame:
		return fmt.Errorf("the server sent GOAWAY: %v", frame.ErrCode)
	}
	return nil
}

func (c *connection) receiveData(call *call, frame *http2.DataFrame) error {
	if call.received < prefixSize {
		copy(call.prefix[call.received:], frame.Data())
	}
	call.received += len(frame.Data())
	c.unreturned += int(frame.Length)
	if c.unreturned < receiveWindow/2 {
		return nil
	}
	increment := uint32(c.unreturned)
	c.unreturned = 0
	return c.framer.WriteWindowUpdate(0, increment)
}

func (c *connection) receiveSettings(frame *http2.SettingsFrame) error {
	if frame.IsAck() {
		return nil
	}
	if value, ok := frame.Value(http2.SettingInitialWindowSize); ok {
		c.streamWindow = int(value)
	}
	if value, ok := frame.Value(http2.SettingMaxFrameSize); ok {
		c.frameSize = int(value)
	}
	if value, ok := frame.Value(http2.SettingHeaderTableSize); ok {
		c.headers.encoder.SetMaxDynamicTableSize(value)
	}
	return c.framer.WriteSettingsAck()
}

func (c *connection) outcome(call *call) error {
	if c.status != "0" {
		return fmt.Errorf("grpc-status %q", c.status)
	}
	return c.work.checkFraming(call.prefix, call.received)
}
