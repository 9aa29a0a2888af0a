package jsonwire

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// The characters with a short escape (RFC 8259, section 7), and its letters.
const (
	escapable = "\"\\\b\f\n\r\t/"
	escapes   = `"\bfnrt/`
)

// plainLen returns the length of the start of text that a JSON string holds as it is.
func plainLen(text []byte) int {
	for i, c := range text {
		if c < ' ' || c == '"' || c == '\\' {
			return i
		}
	}
	return len(text)
}

func appendString(out, text []byte) ([]byte, bool) {
	if !utf8.Valid(text) {
		return out, false
	}
	out = append(out, '"')
	for {
		n := plainLen(text)
		out = append(out, text[:n]...)
		if n == len(text) {
			return append(out, '"'), true
		}
		if i := strings.IndexByte(escapable, text[n]); i >= 0 {
			out = append(out, '\\', escapes[i])
		} else {
			out = append(out, '\\', 'u', '0', '0', '0'+text[n]>>4, "0123456789abcdef"[text[n]&15])
		}
		text = text[n+1:]
	}
}

// unquote appends the contents of the string that text starts with, and returns
// the text after it.
func unquote(out, text []byte) (_, rest []byte, ok bool) {
	if len(text) == 0 || text[0] != '"' {
		return out, nil, false
	}
	start := len(out)
	for text = text[1:]; ; {
		n := plainLen(text)
		out, text = append(out, text[:n]...), text[n:]
		if len(text) > 0 && text[0] == '"' {
			return out, text[1:], utf8.Valid(out[start:])
		}
		if len(text) < 2 || text[0] != '\\' {
			return out, nil, false
		}
		if i := strings.IndexByte(escapes, text[1]); i >= 0 {
			out, text = append(out, escapable[i]), text[2:]
			continue
		}
		var r, low rune
		r, text = codeUnit(text)
		if utf16.IsSurrogate(r) {
			low, text = codeUnit(text)
			r = utf16.DecodeRune(r, low)
			if r == utf8.RuneError {
				r = -1
			}
		}
		if r < 0 {
			return out, nil, false
		}
		out = utf8.AppendRune(out, r)
	}
}

// codeUnit reads an escape of the form \uXXXX, or returns -1.
func codeUnit(text []byte) (rune, []byte) {
	if len(text) >= 6 && text[0] == '\\' && text[1] == 'u' {
		if unit, err := strconv.ParseUint(string(text[2:6]), 16, 16); err == nil {
			return rune(unit), text[6:]
		}
	}
	return -1, nil
}

// appendFloat writes a number as JavaScript does, or names one that JSON lacks.
func appendFloat(out []byte, v float64, bits int) []byte {
	low, high := 1e-6, 1e21
	if bits == 32 {
		low, high = float64(float32(low)), float64(float32(high))
	}
	switch size := math.Abs(v); {
	case math.IsNaN(v):
		return append(out, `"NaN"`...)
	case v > math.MaxFloat64:
		return append(out, `"Infinity"`...)
	case v < -math.MaxFloat64:
		return append(out, `"-Infinity"`...)
	case size == 0 || low <= size && size < high:
		return strconv.AppendFloat(out, v, 'f', -1, bits)
	}
	out = strconv.AppendFloat(out, v, 'e', -1, bits)
	if last := len(out) - 1; bytes.HasSuffix(out[:last], []byte("e-0")) {
		out = append(out[:last-1], out[last])
	}
	return out
}

// numberLen returns the length of the JSON number that text starts with, or 0.
func numberLen(text []byte) int {
	at := 0
	take := func(a, b byte) bool {
		found := at < len(text) && (text[at] == a || text[at] == b)
		if found {
			at++
		}
		return found
	}
	digits := func() bool {
		start := at
		for at < len(text) && text[at]-'0' <= 9 {
			at++
		}
		return at > start
	}
	take('-', '-')
	if !take('0', '0') && !digits() || take('.', '.') && !digits() {
		return 0
	}
	if take('e', 'E') {
		take('+', '-')
		if !digits() {
			return 0
		}
	}
	return at
}

// valueLen returns the length of the JSON value that text starts with, if it is
// a valid one.
func valueLen(text []byte) int {
	depth, quoted := 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case quoted && c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '{' || c == '[':
			depth++
		case depth == 0 && (c == ',' || c == '}' || c == ']'):
			return i
		case c == '}' || c == ']':
			depth--
		}
	}
	return len(text)
}
