package http1

import (
	"bytes"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/godwit/godwit/internal/stream"
)

// A verdict is what the bytes at the start of a request turn out to be.
type verdict int

const (
	plain   verdict = iota // a whole head of the plain kind
	partial                // perhaps the start of one
	other                  // anything else, valid or not
)

var starts = [...]string{"POST /", "GET /", "OPTIONS /", "PUT /", "PATCH /", "DELETE /"}

// findHead returns the length of the head that data starts with. It puts the
// field names in lower case, which changes no request's meaning.
func findHead(data []byte) (int, verdict) {
	known := false
	for _, start := range starts {
		n := min(len(start), len(data))
		known = known || string(data[:n]) == start[:n]
	}
	if !known {
		return 0, other
	}
	for at := 0; ; {
		size := bytes.IndexByte(data[at:], '\n') + 1
		line := data[at : at+size]
		switch {
		case size == 0:
			return 0, partial
		case size == 1 || line[size-2] != '\r' || line[0] == ' ' || line[0] == '\t':
			return 0, other
		case size == 2:
			return at + size, plain
		}
		for i := 0; at > 0 && i < size && line[i] != ':'; i++ {
			if 'A' <= line[i] && line[i] <= 'Z' {
				line[i] += 'a' - 'A'
			}
		}
		at += size
	}
}

// parseHead fills in head from what findHead found, and returns the body's
// length. It accepts only what every HTTP parser reads the same way: so no
// request can end in one place for a proxy and in another here.
func parseHead(text string, head *stream.Head) (length int64, ok bool) {
	line, text, _ := strings.Cut(text, "\r\n")
	line, ok = strings.CutSuffix(line, " HTTP/1.1")
	if !ok {
		return 0, false
	}
	head.Method, head.Path, _ = strings.Cut(line, " ")
	if !plainTarget(head.Path) {
		return 0, false
	}
	sized := false
	for {
		line, text, _ = strings.Cut(text, "\r\n")
		if line == "" {
			return length, head.Authority != ""
		}
		name, value, found := strings.Cut(line, ":")
		value = strings.Trim(value, " \t")
		if !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
			return 0, false
		}
		switch name {
		case "host":
			if head.Authority != "" || value == "" || !httpguts.ValidHostHeader(value) {
				return 0, false
			}
			head.Authority = value
			continue
		case "connection":
			if !strings.EqualFold(value, "keep-alive") {
				return 0, false
			}
		case "content-length":
			size, err := strconv.ParseUint(value, 10, 63)
			if err != nil || sized {
				return 0, false
			}
			length, sized = int64(size), true
		case "trailer", "expect", "http2-settings", "pragma":
			return 0, false
		default:
			if stream.HopByHop(name) {
				return 0, false
			}
		}
		head.Fields = append(head.Fields, stream.Field{Name: name, Value: value})
	}
}

// plainTarget reports whether a request's target is a path that net/http would
// leave as it is, and perhaps a query.
func plainTarget(target string) bool {
	path, query, _ := strings.Cut(target, "?")
	for i, c := range []byte(path) {
		letter := c | 0x20
		usual := 'a' <= letter && letter <= 'z' || '-' <= c && c <= '9' // with "-./" before the digits
		if !usual && strings.IndexByte("_:,@~+=", c) < 0 && !isEscape(path[i:]) {
			return false
		}
	}
	for _, c := range []byte(query) {
		if c <= ' ' || c > '~' || c == '#' {
			return false
		}
	}
	return path != ""
}

// isEscape reports whether text starts with a percent sign and two hexadecimal digits.
func isEscape(text string) bool {
	return len(text) >= 3 && text[0] == '%' && strings.Trim(text[1:3], "0123456789abcdefABCDEF") == ""
}
