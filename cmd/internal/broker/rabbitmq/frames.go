package rabbitmq

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// The layout of frames is in section 4.2 of the AMQP 0-9-1 specification.
const (
	headerFrame = 2
	bodyFrame   = 3
	frameEnd    = 0xCE
	// framePrefix is the length of a frame's type, channel and size.
	framePrefix = 7
	// leastFramePayload is what every peer accepts in one frame.
	leastFramePayload = 4096 - framePrefix - 1

	// A header frame's payload has the body's size and the properties' flags at
	// these offsets, and then the properties.
	bodySizeOffset   = 4
	flagsOffset      = 12
	propertiesOffset = 14

	contentTypeFlag     = 0x8000
	contentEncodingFlag = 0x4000
	headersFlag         = 0x2000
)

const (
	// copyRoom is what a header frame must leave for the headers of a copy.
	copyRoom = 3 << 10
	// maxHeaderFrame is far above any that a broker sends.
	maxHeaderFrame = 64 << 20
	// maxLifted bounds the entries that stay outside a packed table.
	maxLifted = 2 << 10
)

var errHugeFrame = errors.New("the peer sent a header frame above 64 MiB")

// A frameGuard stands between the socket and the AMQP library, which ends the
// whole connection when it meets headers that it cannot read. The guard packs
// such headers into the front of the message's body and marks the message, so
// that it arrives whole and can be parked.
type frameGuard struct {
	*socket
	in *bufio.Reader
	// frameMax is the size that the connection agreed on, or 0 for no limit.
	frameMax atomic.Int64
	// intake is read-locked while a subscription stores a delivery, and the next
	// message waits for that. The library would otherwise buffer without bound
	// whenever the network is faster than the spool.
	intake sync.RWMutex

	// The library has one reading goroutine, to which the rest belongs.
	// checked is what remains of a header frame and its replacements.
	checked []byte
	// unchecked counts what remains of a frame of another type.
	unchecked int64
}

func newFrameGuard(s *socket) *frameGuard {
	return &frameGuard{socket: s, in: bufio.NewReaderSize(s, 16<<10)}
}

func (g *frameGuard) Read(p []byte) (int, error) {
	if len(g.checked) == 0 && g.unchecked == 0 {
		if err := g.startFrame(); err != nil {
			return 0, err
		}
	}
	if len(g.checked) > 0 {
		n := copy(p, g.checked)
		g.checked = g.checked[n:]
		return n, nil
	}
	n, err := g.in.Read(p[:min(int64(len(p)), g.unchecked)])
	g.unchecked -= int64(n)
	return n, err
}

func (g *frameGuard) startFrame() error {
	prefix, err := g.in.Peek(framePrefix)
	if err != nil {
		return err
	}
	length := framePrefix + int64(binary.BigEndian.Uint32(prefix[3:])) + 1
	if prefix[0] != headerFrame {
		g.unchecked = length
		return nil
	}
	if length > maxHeaderFrame {
		return errHugeFrame
	}
	frame := make([]byte, length)
	if _, err := io.ReadFull(g.in, frame); err != nil {
		return err
	}
	g.intake.Lock()
	defer g.intake.Unlock()
	g.checked = guardHeaders(frame, g.frameMax.Load())
	return nil
}

// guardHeaders returns a header frame as it is, or else the frames that take
// its place. A frame that is itself malformed is left for the library to refuse.
func guardHeaders(frame []byte, frameMax int64) []byte {
	payload := frame[framePrefix : len(frame)-1]
	before, table, after, ok := cutHeaders(payload)
	if !ok {
		return frame
	}
	crowded := frameMax > 0 && int64(len(frame)) > frameMax-min(copyRoom, frameMax/4)
	if !crowded && readableTable(table, 0) {
		return frame
	}

	outer, packed := liftBookkeeping(table)
	outer = appendInteger(outer, packedHeader, len(packed))
	outer = appendInteger(outer, unreadableHeader, 1)
	payload = binary.BigEndian.AppendUint32(slices.Clone(before), uint32(len(outer)))
	payload = slices.Concat(payload, outer, after)
	bodySize := binary.BigEndian.Uint64(payload[bodySizeOffset:])
	binary.BigEndian.PutUint64(payload[bodySizeOffset:], bodySize+uint64(len(packed)))

	channel := frame[1:3]
	frames := appendFrame(nil, headerFrame, channel, payload)
	for part := range slices.Chunk(packed, leastFramePayload) {
		frames = appendFrame(frames, bodyFrame, channel, part)
	}
	return frames
}

// cutHeaders splits a header frame's payload around its table, if it has one.
func cutHeaders(payload []byte) (before, table, after []byte, ok bool) {
	if len(payload) < propertiesOffset {
		return nil, nil, nil, false
	}
	flags, rest := binary.BigEndian.Uint16(payload[flagsOffset:]), payload[propertiesOffset:]
	if flags&headersFlag == 0 {
		return nil, nil, nil, false
	}
	for _, flag := range [...]uint16{contentTypeFlag, contentEncodingFlag} {
		if flags&flag == 0 {
			continue
		}
		_, rest, ok = cutShort(rest)
		if !ok {
			return nil, nil, nil, false
		}
	}
	table, after, ok = cutLong(rest)
	return payload[:len(payload)-len(rest)], table, after, ok
}

// liftBookkeeping separates the entries that RabbitMQ and the proxy keep on a
// message from all others, which are left byte for byte as they were.
func liftBookkeeping(table []byte) (lifted, others []byte) {
	for {
		name, _, rest, ok := cutEntry(table)
		if !ok {
			return lifted, append(others, table...)
		}
		entry := table[:len(table)-len(rest)]
		bookkeeping := strings.HasPrefix(string(name), ownHeaderPrefix) || slices.Contains(acquiredHeaders[:], string(name))
		if bookkeeping && len(lifted)+len(entry) <= maxLifted && readableTable(entry, 0) {
			lifted = append(lifted, entry...)
		} else {
			others = append(others, entry...)
		}
		table = rest
	}
}

func appendInteger(table []byte, name string, value int) []byte {
	table = append(table, byte(len(name)))
	table = append(table, name...)
	table = append(table, 'l')
	return binary.BigEndian.AppendUint64(table, uint64(value))
}

func appendFrame(frames []byte, kind byte, channel, payload []byte) []byte {
	frames = append(frames, kind)
	frames = append(frames, channel...)
	frames = binary.BigEndian.AppendUint32(frames, uint32(len(payload)))
	frames = append(frames, payload...)
	return append(frames, frameEnd)
}
