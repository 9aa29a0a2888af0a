package jsonwire

import (
	"bytes"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
)

// Nearly every resource has a Timestamp or two, and protojson takes longer over them than
// this package does over all the rest (the REST rows of the protocols benchmark). So their
// usual form, in UTC, is translated here.

const (
	wholeSeconds = "2006-01-02T15:04:05"
	// A Timestamp lies in the years 1 to 9999.
	minSeconds, maxSeconds = -62135596800, 253402300799

	secondsTag = 1<<3 | byte(protowire.VarintType)
	nanosTag   = 2<<3 | byte(protowire.VarintType)
)

// timestamp consumes nothing unless it reports true.
func (d *decoder) timestamp() bool {
	ahead := decoder{text: d.text}
	text, ok := ahead.plainString()
	if !ok || !isUsualTime(text) {
		return false
	}
	t, err := time.Parse(time.RFC3339Nano, string(text))
	if err != nil || t.Unix() < minSeconds {
		return false
	}
	d.text = ahead.text
	d.out = protowire.AppendVarint(append(d.out, secondsTag), uint64(t.Unix()))
	d.out = protowire.AppendVarint(append(d.out, nanosTag), uint64(t.Nanosecond()))
	return true
}

// isUsualTime rules out what package time takes beyond RFC 3339, and other zones.
func isUsualTime(text []byte) bool {
	const whole, longest = len(wholeSeconds), len(wholeSeconds + ".000000000Z")
	if len(text) <= whole || len(text) > longest || text[len(text)-1] != 'Z' {
		return false
	}
	return text[len("2006-01-02T15")] == ':' && (text[whole] == '.' || text[whole] == 'Z')
}

// timestamp writes nothing unless it reports true.
func (e *encoder) timestamp(wire []byte) bool {
	seconds, wire := cutVarint(wire, secondsTag)
	nanos, wire := cutVarint(wire, nanosTag)
	if len(wire) > 0 || seconds < minSeconds || seconds > maxSeconds || nanos < 0 || nanos >= int64(time.Second) {
		return false
	}
	// Package time has a fast path for this layout, which drops a fraction's last zeros.
	e.out = time.Unix(seconds, nanos).UTC().AppendFormat(append(e.out, '"'), time.RFC3339Nano)
	e.out = e.out[:len(e.out)-len("Z")]
	if nanos != 0 { // JSON has 3, 6 or 9 digits.
		digits := len(e.out) - 1 - bytes.LastIndexByte(e.out, '.')
		e.out = append(e.out, "00"[:(9-digits)%3]...)
	}
	e.out = append(e.out, `Z"`...)
	return true
}

// cutVarint returns zero and all of wire unless that starts with the field.
func cutVarint(wire []byte, tag byte) (value int64, rest []byte) {
	if len(wire) == 0 || wire[0] != tag {
		return 0, wire
	}
	bits, n := protowire.ConsumeVarint(wire[1:])
	if n < 0 {
		return 0, wire
	}
	return int64(bits), wire[1+n:]
}
