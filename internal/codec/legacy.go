package codec

import (
	"bytes"
	"errors"
	"io"
	"reflect"

	"google.golang.org/grpc"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/encoding/gzip"
)

var errOneWay = errors.New("a deprecated compressor works in one direction only")

// FromCompressor adapts grpc-go's deprecated compressor. The result cannot
// decompress, and is nil for nil.
func FromCompressor(c grpc.Compressor) encoding.Compressor { //nolint:staticcheck // It is what the deprecated options take.
	if c == nil {
		return nil
	}
	return legacyCompressor{name: c.Type(), compress: c.Do}
}

// FromDecompressor adapts grpc-go's deprecated decompressor. The result may be
// unable to compress, and is nil for nil.
func FromDecompressor(d grpc.Decompressor) encoding.Compressor { //nolint:staticcheck // It is what the deprecated options take.
	if d == nil {
		return nil
	}
	// The interface expands a whole message before its size can be checked. grpc-go
	// gets around that for its own implementation, and so must we.
	if reflect.TypeOf(d) == reflect.TypeOf(grpc.NewGZIPDecompressor()) { //nolint:staticcheck // It is only compared.
		return encoding.GetCompressor(gzip.Name)
	}
	return legacyCompressor{name: d.Type(), decompress: d.Do}
}

type legacyCompressor struct {
	name       string
	compress   func(io.Writer, []byte) error
	decompress func(io.Reader) ([]byte, error)
}

func (c legacyCompressor) Name() string { return c.name }

func (c legacyCompressor) Compress(w io.Writer) (io.WriteCloser, error) {
	if c.compress == nil {
		return nil, errOneWay
	}
	return &wholeWriter{to: w, compress: c.compress}, nil
}

func (c legacyCompressor) Decompress(r io.Reader) (io.Reader, error) {
	if c.decompress == nil {
		return nil, errOneWay
	}
	plain, err := c.decompress(r)
	return bytes.NewReader(plain), err
}

// A wholeWriter compresses all that it was given when it is closed.
type wholeWriter struct {
	bytes.Buffer
	to       io.Writer
	compress func(io.Writer, []byte) error
}

func (w *wholeWriter) Close() error { return w.compress(w.to, w.Bytes()) }

// Decompressor returns own if that has the name, and otherwise the registered one or nil.
func Decompressor(name string, own encoding.Compressor) encoding.Compressor {
	if own != nil && own.Name() == name {
		return own
	}
	return encoding.GetCompressor(name)
}
