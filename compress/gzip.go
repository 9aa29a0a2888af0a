package compress

import (
	"bytes"
	stdgzip "compress/gzip"
	"errors"
	"io"
	"math/rand/v2"
	"strings"
	"sync"

	"github.com/klauspost/compress/gzip"
	"google.golang.org/grpc/encoding"
)

// newGzip returns a gzip that compresses at the level of stock.
func newGzip(stock encoding.Compressor) *compressor {
	// The level is sought at the first message, when every init has run.
	level := sync.OnceValue(func() int { return levelOf(stock) })
	return &compressor{
		name:       Gzip,
		newEncoder: func() (encoder, error) { return gzip.NewWriterLevel(io.Discard, level()) },
		newDecoder: func() (decoder, error) { return new(gzipDecoder), nil },
	}
}

// levelOf finds what grpc-go's SetLevel was given, which cannot be asked, by
// looking for the level at which the standard library makes the same bytes.
func levelOf(stock encoding.Compressor) int {
	sample := levelSample()
	want, err := pack(sample, stock.Compress)
	if err != nil {
		return gzip.DefaultCompression
	}
	for level := gzip.DefaultCompression; level <= gzip.BestCompression; level++ {
		got, err := pack(sample, func(w io.Writer) (io.WriteCloser, error) { return stdgzip.NewWriterLevel(w, level) })
		if err == nil && bytes.Equal(got, want) {
			return level
		}
	}
	return gzip.DefaultCompression
}

// levelSample has so many short matches that each level's search ends elsewhere.
func levelSample() []byte {
	random := rand.New(rand.NewPCG(1, 1))
	sample := make([]byte, 8<<10)
	for i := range sample {
		sample[i] = byte(random.IntN(2))
	}
	return sample
}

func pack(plain []byte, open func(io.Writer) (io.WriteCloser, error)) ([]byte, error) {
	var packed bytes.Buffer
	w, err := open(&packed)
	if err != nil {
		return nil, err
	}
	_, err = w.Write(plain)
	err = errors.Join(err, w.Close())
	return packed.Bytes(), err
}

// bareHeader starts a member that has no optional field (RFC 1952, section 2.3).
const bareHeader = "\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\xff"

type gzipDecoder struct {
	gzip.Reader
	idle strings.Reader
}

func (d *gzipDecoder) release() {
	// The inflater changes its source only after a good header.
	d.idle.Reset(bareHeader)
	_ = d.Reset(&d.idle) // The header is valid.
}
