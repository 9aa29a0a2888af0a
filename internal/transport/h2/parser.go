package h2

import (
	"encoding/binary"

	"github.com/godwit/godwit/internal/h2wire"
	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/transport/mux"
)

// A parser reads frames. It implements mux.Parser. Section numbers are those of
// RFC 9113.
type parser struct {
	conn    *mux.Conn
	decoder h2wire.Decoder
	preface string // what is still to come of the client's
	greeted bool
	partial *partialBlock // while CONTINUATION frames are due
}

func protocolError(format string, args ...any) error {
	return mux.Violationf(stream.ProtocolError, format, args...)
}

func sizeError(h h2wire.FrameHeader) error {
	return mux.Violationf(stream.FrameSizeError, "frame of type %d has length %d", h.Type, h.Length)
}

func (r *parser) Parse(p []byte) (int, error) {
	used := min(len(r.preface), len(p))
	if string(p[:used]) != r.preface[:used] {
		return 0, protocolError("the connection does not start with HTTP/2's preface")
	}
	r.preface = r.preface[used:]
	for len(p)-used >= h2wire.FrameHeaderLen {
		h := h2wire.ParseFrameHeader(p[used:])
		if !r.greeted && (h.Type != h2wire.FrameSettings || h.Has(h2wire.FlagAck)) { // section 3.4
			return used, protocolError("the peer does not speak HTTP/2: it began with %q, not SETTINGS", p[used:min(used+16, len(p))])
		}
		if h.Length > h2wire.DefaultFrameSize { // section 4.2
			return used, sizeError(h)
		}
		end := used + h2wire.FrameHeaderLen + h.Length
		if end > len(p) {
			break
		}
		if err := r.frame(h, p[end-h.Length:end]); err != nil {
			return used, err
		}
		used = end
	}
	return used, nil
}

func (r *parser) frame(h h2wire.FrameHeader, payload []byte) error {
	if r.partial != nil || h.Type == h2wire.FrameContinuation {
		return r.continuation(h, payload)
	}
	switch h.Type {
	case h2wire.FrameData, h2wire.FrameHeaders, h2wire.FramePriority, h2wire.FrameRSTStream:
		if h.Stream == 0 {
			return protocolError("frame of type %d without a stream", h.Type)
		}
	case h2wire.FrameSettings, h2wire.FramePing, h2wire.FrameGoAway:
		if h.Stream != 0 {
			return protocolError("frame of type %d on stream %d", h.Type, h.Stream)
		}
	}
	switch h.Type {
	case h2wire.FrameData:
		data, err := unpad(h, payload)
		if err != nil {
			return err
		}
		return r.conn.OnData(h.Stream, data, h.Length, h.Has(h2wire.FlagEndStream))
	case h2wire.FrameHeaders:
		return r.headers(h, payload)
	case h2wire.FramePushPromise: // section 8.4; a client of ours turns pushes off
		return protocolError("PUSH_PROMISE is not allowed")
	default:
		return r.control(h, payload)
	}
}

func (r *parser) control(h h2wire.FrameHeader, payload []byte) error {
	switch h.Type {
	case h2wire.FrameSettings:
		return r.settings(h, payload)
	case h2wire.FramePriority:
		if h.Length != priorityLen { // section 6.3
			return r.conn.OnBadPriority(h.Stream, stream.FrameSizeError, "PRIORITY of the wrong length")
		}
		if h2wire.Uint31(payload) == h.Stream {
			return r.selfDependent(h.Stream)
		}
	case h2wire.FrameRSTStream:
		if h.Length != 4 {
			return sizeError(h)
		}
		return r.conn.OnReset(h.Stream, stream.Code(binary.BigEndian.Uint32(payload)))
	case h2wire.FrameWindowUpdate:
		if h.Length != 4 {
			return sizeError(h)
		}
		return r.conn.OnWindowUpdate(h.Stream, h2wire.Uint31(payload))
	case h2wire.FramePing:
		if h.Length != 8 {
			return sizeError(h)
		}
		return r.conn.OnPing(binary.BigEndian.Uint64(payload), h.Has(h2wire.FlagAck))
	case h2wire.FrameGoAway:
		if h.Length < 8 {
			return sizeError(h)
		}
		r.conn.OnGoAway(h2wire.Uint31(payload), stream.Code(binary.BigEndian.Uint32(payload[4:])), string(payload[8:]))
	}
	return nil // unknown types are ignored (section 5.5)
}

func unpad(h h2wire.FrameHeader, payload []byte) ([]byte, error) {
	switch {
	case !h.Has(h2wire.FlagPadded):
		return payload, nil
	case len(payload) == 0:
		return nil, sizeError(h)
	case int(payload[0]) >= len(payload):
		return nil, protocolError("padding is longer than its frame")
	}
	return payload[1 : len(payload)-int(payload[0])], nil
}

// settings applies section 6.5.
func (r *parser) settings(h h2wire.FrameHeader, payload []byte) error {
	const entryLen = 6
	if h.Length%entryLen != 0 || h.Has(h2wire.FlagAck) && h.Length != 0 {
		return sizeError(h)
	}
	if h.Has(h2wire.FlagAck) {
		return nil
	}
	s := mux.NoSettings
	for ; len(payload) > 0; payload = payload[entryLen:] {
		switch value := int64(binary.BigEndian.Uint32(payload[2:])); binary.BigEndian.Uint16(payload) {
		case h2wire.SettingHeaderTableSize:
			if s.TableSize < 0 || value < s.LeastTableSize {
				s.LeastTableSize = value
			}
			s.TableSize = value
		case h2wire.SettingEnablePush:
			if value > 1 || value == 1 && !r.conn.IsServer() {
				return protocolError("SETTINGS_ENABLE_PUSH is %d", value)
			}
		case h2wire.SettingMaxConcurrentStreams:
			s.MaxStreams = value
		case h2wire.SettingInitialWindowSize:
			s.StreamWindow = value
			if value > mux.MaxWindow {
				return mux.Violationf(stream.FlowControlError, "SETTINGS_INITIAL_WINDOW_SIZE is %d", value)
			}
		case h2wire.SettingMaxFrameSize:
			s.MaxFrameSize = value
			if value < h2wire.DefaultFrameSize || value > h2wire.MaxFrameSize {
				return protocolError("SETTINGS_MAX_FRAME_SIZE is %d", value)
			}
		case h2wire.SettingMaxHeaderListSize:
			s.MaxHeaderList = value
		}
	}
	r.greeted = true
	return r.conn.OnSettings(s)
}
