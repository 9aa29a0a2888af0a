package h2

import (
	"encoding/binary"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/mux"
)

// A framer writes frames. It implements mux.Framer.
type framer struct {
	encoder h2wire.Encoder
	client  bool
	greeted bool
}

func (f *framer) Hello(out *buffer.Buf) {
	if f.client {
		out.Append([]byte(h2wire.Preface))
	}
}

func (f *framer) Begin(out *buffer.Buf, p *mux.Part) {
	ends := p.End && len(p.Trailers) == 0
	if p.Head != nil {
		start := beginBlock(out)
		f.encoder.Head(out, p.Head)
		finishBlock(out, start, p.Stream, ends && p.DataLen == 0)
	}
	if p.DataLen > 0 || ends && p.Head == nil {
		header := h2wire.FrameHeader{Type: h2wire.FrameData, Length: p.DataLen, Stream: p.Stream}
		if ends {
			header.Flags = h2wire.FlagEndStream
		}
		header.Put(out.Extend(h2wire.FrameHeaderLen))
	}
}

func (f *framer) Finish(out *buffer.Buf, p *mux.Part) {
	if len(p.Trailers) > 0 {
		start := beginBlock(out)
		f.encoder.Fields(out, p.Trailers)
		finishBlock(out, start, p.Stream, true)
	}
}

// beginBlock leaves room for a frame header, and returns where.
func beginBlock(out *buffer.Buf) int {
	out.Extend(h2wire.FrameHeaderLen)
	return out.Len() - h2wire.FrameHeaderLen
}

// finishBlock frames the block after start, as HEADERS and, if it is large,
// CONTINUATION frames.
func finishBlock(out *buffer.Buf, start int, id uint32, end bool) {
	header := h2wire.FrameHeader{Type: h2wire.FrameHeaders, Stream: id}
	if end {
		header.Flags = h2wire.FlagEndStream
	}
	frame := out.Bytes()[start:]
	header.Length = len(frame) - h2wire.FrameHeaderLen
	if header.Length <= h2wire.DefaultFrameSize {
		header.Flags |= h2wire.FlagEndHeaders
		header.Put(frame)
		return
	}
	block := buffer.From(frame[h2wire.FrameHeaderLen:])
	defer block.Free()
	out.Truncate(start)
	for block.Len() > 0 {
		header.Length = min(block.Len(), h2wire.DefaultFrameSize)
		if header.Length == block.Len() {
			header.Flags |= h2wire.FlagEndHeaders
		}
		block.Discard(copy(header.Append(out), block.Bytes()))
		header.Type, header.Flags = h2wire.FrameContinuation, 0
	}
}

func (f *framer) Settings(out *buffer.Buf, s mux.Settings) {
	var payload []byte
	add := func(id uint16, value int64) {
		if value >= 0 {
			payload = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint16(payload, id), uint32(value))
		}
	}
	if f.client && !f.greeted {
		add(h2wire.SettingEnablePush, 0)
	}
	f.greeted = true
	add(h2wire.SettingHeaderTableSize, s.TableSize)
	add(h2wire.SettingMaxConcurrentStreams, s.MaxStreams)
	add(h2wire.SettingInitialWindowSize, s.StreamWindow)
	add(h2wire.SettingMaxHeaderListSize, s.MaxHeaderList)
	copy(h2wire.FrameHeader{Type: h2wire.FrameSettings, Length: len(payload)}.Append(out), payload)
}

func (f *framer) AcceptSettings(out *buffer.Buf, s mux.Settings) {
	if s.TableSize >= 0 {
		f.encoder.SetLimit(int(min(s.LeastTableSize, h2wire.DefaultTableSize)))
		f.encoder.SetLimit(int(min(s.TableSize, h2wire.DefaultTableSize)))
	}
	h2wire.FrameHeader{Type: h2wire.FrameSettings, Flags: h2wire.FlagAck}.Append(out)
}

func (*framer) Reset(out *buffer.Buf, id uint32, code stream.Code) {
	binary.BigEndian.PutUint32(h2wire.FrameHeader{Type: h2wire.FrameRSTStream, Length: 4, Stream: id}.Append(out), uint32(code))
}

func (*framer) WindowUpdate(out *buffer.Buf, id uint32, n int) {
	binary.BigEndian.PutUint32(h2wire.FrameHeader{Type: h2wire.FrameWindowUpdate, Length: 4, Stream: id}.Append(out), uint32(n))
}

func (*framer) Ping(out *buffer.Buf, data uint64, ack bool) {
	header := h2wire.FrameHeader{Type: h2wire.FramePing, Length: 8}
	if ack {
		header.Flags = h2wire.FlagAck
	}
	binary.BigEndian.PutUint64(header.Append(out), data)
}

func (*framer) GoAway(out *buffer.Buf, last uint32, code stream.Code, debug string) {
	payload := h2wire.FrameHeader{Type: h2wire.FrameGoAway, Length: 8 + len(debug)}.Append(out)
	binary.BigEndian.PutUint32(payload, last)
	binary.BigEndian.PutUint32(payload[4:], uint32(code))
	copy(payload[8:], debug)
}
