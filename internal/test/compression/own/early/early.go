// Package early registers compressors of its own. It has fewer imports than
// package compress, and is initialised first.
package early

import (
	"io"

	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // so that it cannot replace ours
)

// ZstdWasRegistered reports whether package compress was initialised first after all.
var ZstdWasRegistered = encoding.GetCompressor("zstd") != nil

func init() {
	encoding.RegisterCompressor(&Verbatim{"gzip"})
	encoding.RegisterCompressor(&Verbatim{"zstd"})
}

// Verbatim is a compressor that changes nothing.
type Verbatim struct{ As string }

// Name implements encoding.Compressor.
func (v *Verbatim) Name() string { return v.As }

// Compress implements encoding.Compressor.
func (*Verbatim) Compress(w io.Writer) (io.WriteCloser, error) { return nopCloser{w}, nil }

// Decompress implements encoding.Compressor.
func (*Verbatim) Decompress(r io.Reader) (io.Reader, error) { return r, nil }

type nopCloser struct{ io.Writer }

func (nopCloser) Close() error { return nil }
