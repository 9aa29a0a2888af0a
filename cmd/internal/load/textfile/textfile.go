// Package textfile reads text as editors save it and returns UTF-8 with LF
// line ends, so that no parser needs to know about encodings.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"strings"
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

// Decode converts UTF-8, or UTF-16 that starts with a byte order mark. Any
// other encoding is an error: guessing one would silently change the data.
func Decode(name string, raw []byte) (string, error) {
	decoded, err := io.ReadAll(NewReader(bytes.NewReader(raw)))
	if err != nil {
		return "", fmt.Errorf("%s: %w", name, err)
	}
	text := strings.TrimLeft(string(decoded), "\ufeff")
	line := 0
	for l := range strings.Lines(text) {
		line++
		if !IsText(l) {
			return "", NotText(name, line)
		}
	}
	return text, nil
}
