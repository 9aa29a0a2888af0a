// Package textfile reads text as editors save it and returns UTF-8 with LF
// line ends, so that no parser needs to know about encodings.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// MaxSize bounds an input file, so that a wrong path such as a device or a
// disk image ends in an error and not in exhausted memory.
const MaxSize = 1 << 30

// Read returns the decoded text of the file at path.
func Read(path string) (string, error) {
	raw, err := ReadBytes(path)
	if err != nil {
		return "", err
	}
	return Decode(path, raw)
}

// ReadBytes returns the file at path as it is, within MaxSize.
func ReadBytes(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return ReadAll(path, file)
}

// ReadAll returns the rest of r, within MaxSize. Errors call the input name.
func ReadAll(name string, r io.Reader) ([]byte, error) {
	raw, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > MaxSize {
		return nil, fmt.Errorf("%s: larger than the limit of 1 GiB", name)
	}
	return raw, nil
}

// Decode converts UTF-8 or UTF-16, with or without a byte order mark. Any
// other encoding is an error: guessing one would silently change the data.
func Decode(name string, raw []byte) (string, error) {
	if order, ok := utf16Order(raw); ok {
		if len(raw)%2 != 0 {
			return "", fmt.Errorf("%s: UTF-16 text ends in the middle of a character", name)
		}
		var err error
		if raw, err = unicode.UTF16(order, unicode.IgnoreBOM).NewDecoder().Bytes(raw); err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
	}
	text := strings.TrimLeft(string(raw), "\ufeff")
	if strings.Contains(text, "\r") {
		text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	}
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text, nil
	}
	line := 1
	for l := range strings.Lines(text) {
		if !utf8.ValidString(l) || strings.Contains(l, "\x00") {
			break
		}
		line++
	}
	return "", fmt.Errorf("%s:%d: not UTF-8 or UTF-16 text; save the file as UTF-8", name, line)
}

// utf16Order relies on every format read here starting with ASCII.
func utf16Order(raw []byte) (unicode.Endianness, bool) {
	switch {
	case len(raw) < 2:
	case bytes.HasPrefix(raw, []byte{0xff, 0xfe}), raw[0] != 0 && raw[1] == 0:
		return unicode.LittleEndian, true
	case bytes.HasPrefix(raw, []byte{0xfe, 0xff}), raw[0] == 0 && raw[1] != 0:
		return unicode.BigEndian, true
	}
	return unicode.BigEndian, false
}
