package h2wire

import (
	"strconv"

	"golang.org/x/net/http2/hpack"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/stream"
)

// The first bits of each representation (RFC 7541, section 6).
const (
	indexed      = 0x80
	literalAdded = 0x40
	sizeUpdate   = 0x20
	literalPlain = 0x00
	huffman      = 0x80
)

const (
	// A name with this many values in the table, such as a request id, is taken
	// to differ on every call, and would only evict fields that repeat.
	maxValuesPerName = 3
	// Such a name is still indexed this often, in case it has settled, as a
	// token does after rotation.
	retryIndexEvery = 61
)

// An Encoder writes the field blocks of one direction of a connection.
type Encoder struct {
	table table
	// The peer's limit changed since the last block; least is the smallest it
	// has been, which must be signalled first (RFC 7541, section 4.2).
	resized bool
	least   int
	skipped uint32

	// The latest head that was encoded without changing the table, and its
	// block. Constant heads make this the common case.
	lastHead    *stream.Head
	lastChanges uint64
	lastLen     int
	lastBlock   [24]byte
}

// NewEncoder returns an encoder with the default table size.
func NewEncoder() Encoder { return Encoder{table: table{limit: DefaultTableSize}} }

// SetLimit applies the peer's SETTINGS_HEADER_TABLE_SIZE.
func (e *Encoder) SetLimit(limit int) {
	limit = min(limit, DefaultTableSize)
	if limit == e.table.limit {
		return
	}
	if !e.resized || limit < e.least {
		e.resized, e.least = true, limit
	}
	e.table.resize(limit)
}

// Head appends the block of a request's or response's head.
func (e *Encoder) Head(out *buffer.Buf, h *stream.Head) {
	if h == e.lastHead && e.table.changes == e.lastChanges {
		out.Append(e.lastBlock[:e.lastLen])
		return
	}
	e.signalResize(out)
	start, changes := out.Len(), e.table.changes
	if h.Status != 0 {
		e.status(out, h.Status)
	} else {
		e.pseudo(out, ":method", h.Method, 2, 3)
		e.pseudo(out, ":scheme", h.Scheme, 6, 7)
		e.pseudo(out, ":path", h.Path, 4, 5)
		e.pseudo(out, ":authority", h.Authority, 1, 1)
	}
	skipped := e.skipped
	for _, f := range h.Fields {
		if f.Name != "host" || h.Authority == "" { // the two may not differ (RFC 9113, section 8.3.1)
			e.field(out, f)
		}
	}
	if block := out.Bytes()[start:]; changes == e.table.changes && skipped == e.skipped && len(block) <= len(e.lastBlock) {
		e.lastHead, e.lastChanges, e.lastLen = h, changes, copy(e.lastBlock[:], block)
	}
}

// Fields appends a block of trailers.
func (e *Encoder) Fields(out *buffer.Buf, fields []stream.Field) {
	e.signalResize(out)
	for _, f := range fields {
		e.field(out, f)
	}
}

func (e *Encoder) signalResize(out *buffer.Buf) {
	if !e.resized {
		return
	}
	e.resized = false
	if e.least < e.table.limit {
		appendInt(out, sizeUpdate, 5, e.least)
	}
	appendInt(out, sizeUpdate, 5, e.table.limit)
}

func (e *Encoder) status(out *buffer.Buf, status int) {
	if status == 200 {
		appendInt(out, indexed, 7, 8)
		return
	}
	e.pseudo(out, ":status", strconv.Itoa(status), 9, 14)
}

// pseudo writes a pseudo-header whose static entries are first to last.
func (e *Encoder) pseudo(out *buffer.Buf, name, value string, first, last int) {
	if value == "" {
		return
	}
	for i := first; i <= last; i++ {
		if staticTable[i].Value == value {
			appendInt(out, indexed, 7, i)
			return
		}
	}
	e.field(out, stream.Field{Name: name, Value: value})
}

// field searches the table linearly: it is small, since fields that differ on
// every call are kept out, and a map would cost every idle connection memory.
//
// A field that would make its message malformed is left out (RFC 9113, section
// 8.2.1). What is found in a table needs no check.
func (e *Encoder) field(out *buffer.Buf, f stream.Field) {
	nameIndex, values := 0, 0
	for i := range e.table.entries {
		if known := &e.table.entries[i]; known.Name == f.Name {
			nameIndex = e.table.index(i)
			if known.Value == f.Value {
				appendInt(out, indexed, 7, nameIndex)
				return
			}
			values++
		}
	}
	if static, ok := staticNames[f.Name]; ok {
		nameIndex = static
	}
	if nameIndex == 0 && !validName(f.Name) || !validValue(f.Value) {
		return
	}
	add := FieldSize(f) <= e.table.limit*3/4
	if add && values >= maxValuesPerName && f.Name != ":path" {
		e.skipped++
		add = e.skipped%retryIndexEvery == 0 && !volatile(f.Name)
	}
	if add {
		appendInt(out, literalAdded, 6, nameIndex)
	} else {
		appendInt(out, literalPlain, 4, nameIndex)
	}
	if nameIndex == 0 {
		appendString(out, f.Name, add)
	}
	appendString(out, f.Value, add)
	if add {
		e.table.add(entry{Field: f})
	}
}

// volatile reports the names that are known never to settle.
func volatile(name string) bool {
	return name == "grpc-timeout" || name == "connect-timeout-ms" || name == "traceparent"
}

// appendInt writes an integer with a prefix of the given number of bits
// (RFC 7541, section 5.1).
func appendInt(out *buffer.Buf, pattern byte, prefix uint, n int) {
	limit := 1<<prefix - 1
	if n < limit {
		out.Extend(1)[0] = pattern | byte(n)
		return
	}
	out.Extend(1)[0] = pattern | byte(limit)
	for n -= limit; n >= 0x80; n >>= 7 {
		out.Extend(1)[0] = byte(n) | 0x80
	}
	out.Extend(1)[0] = byte(n)
}

// appendString spends the time on Huffman coding only for strings sent once.
func appendString(out *buffer.Buf, s string, once bool) {
	if once {
		if size := int(hpack.HuffmanEncodeLength(s)); size < len(s) {
			appendInt(out, huffman, 7, size)
			hpack.AppendHuffmanString(out.Extend(size)[:0], s)
			return
		}
	}
	appendInt(out, 0, 7, len(s))
	copy(out.Extend(len(s)), s)
}
