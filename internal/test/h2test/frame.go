package h2test

import (
	"bytes"
	"fmt"
	"time"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// A Frame is what the server sent. A header block is one Frame, however it was split.
type Frame struct {
	Type   http2.FrameType
	Stream uint32
	End    bool                // END_STREAM
	Ack    bool                // SETTINGS and PING
	Data   []byte              // a DATA or PING payload, a header block, or GOAWAY's debug data
	Fields []hpack.HeaderField // HEADERS
	Code   http2.ErrCode       // RST_STREAM and GOAWAY
	Last   uint32              // GOAWAY
}

// Get returns the first value of a header, or "".
func (f Frame) Get(name string) string {
	for _, field := range f.Fields {
		if field.Name == name {
			return field.Value
		}
	}
	return ""
}

func (f Frame) String() string {
	switch f.Type {
	case http2.FrameHeaders:
		return fmt.Sprintf("HEADERS(stream %d, end %t, %.300v)", f.Stream, f.End, f.Fields)
	case http2.FrameData:
		return fmt.Sprintf("DATA(stream %d, end %t, %d bytes)", f.Stream, f.End, len(f.Data))
	case http2.FrameRSTStream:
		return fmt.Sprintf("RST_STREAM(stream %d, %v)", f.Stream, f.Code)
	case http2.FrameGoAway:
		return fmt.Sprintf("GOAWAY(last %d, %v, %q)", f.Last, f.Code, f.Data)
	default:
		return fmt.Sprintf("%v(ack %t)", f.Type, f.Ack)
	}
}

// receive reads one frame. It does the housekeeping that any client would, and
// queues the rest. Errors in answering are dropped: the next read reports them,
// after whatever the server said first.
func (p *Peer) receive(deadline time.Time) error {
	if err := p.Conn.SetReadDeadline(deadline); err != nil {
		return err
	}
	raw, err := p.Framer.ReadFrame()
	if err != nil {
		return err
	}
	f := Frame{Type: raw.Header().Type, Stream: raw.Header().StreamID}
	switch raw := raw.(type) {
	case *http2.WindowUpdateFrame:
		p.credit[f.Stream] += int64(raw.Increment)
		return nil
	case *http2.SettingsFrame:
		f.Ack = raw.IsAck()
		if !f.Ack {
			for i := range raw.NumSettings() {
				p.settings[raw.Setting(i).ID] = raw.Setting(i).Val
			}
			_ = p.Framer.WriteSettingsAck()
			return nil
		}
	case *http2.PingFrame:
		f.Ack = raw.IsAck()
		if !f.Ack && !p.HoldPings {
			_ = p.Framer.WritePing(true, raw.Data)
			return nil
		}
		f.Data = bytes.Clone(raw.Data[:])
	case *http2.DataFrame:
		f.End, f.Data = raw.StreamEnded(), bytes.Clone(raw.Data())
	case *http2.RSTStreamFrame:
		f.Code = raw.ErrCode
	case *http2.GoAwayFrame:
		f.Code, f.Last, f.Data = raw.ErrCode, raw.LastStreamID, bytes.Clone(raw.DebugData())
	case *http2.HeadersFrame:
		f.End = raw.StreamEnded()
		f.Data, err = p.headerBlock(raw)
		if err != nil {
			return err
		}
		f.Fields, err = p.Decoder.DecodeFull(f.Data)
		if err != nil {
			p.t.Fatalf("the server's header block %x does not decode: %v", f.Data, err)
		}
	}
	p.queue = append(p.queue, f)
	return nil
}

func (p *Peer) headerBlock(first *http2.HeadersFrame) ([]byte, error) {
	block := bytes.Clone(first.HeaderBlockFragment())
	for ended := first.HeadersEnded(); !ended; {
		raw, err := p.Framer.ReadFrame()
		if err != nil {
			return nil, err
		}
		next, ok := raw.(*http2.ContinuationFrame)
		if !ok {
			return nil, fmt.Errorf("%v inside a header block", raw.Header())
		}
		block, ended = append(block, next.HeaderBlockFragment()...), next.HeadersEnded()
	}
	return block, nil
}
