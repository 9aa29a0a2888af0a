package compress

import (
	"errors"
	"fmt"

	"github.com/klauspost/compress/zstd"
)

const (
	// maxWindow bounds the history that a peer can make a decoder hold. RFC 9659
	// sets the same bound for HTTP, and zstd's levels up to 19 keep to it.
	maxWindow = 8 << 20
	// sendWindow bounds the history of an encoder, and of the peer's decoder.
	sendWindow = 1 << 20
)

func newZstd() *compressor {
	return &compressor{name: Zstd, newEncoder: newZstdEncoder, newDecoder: newZstdDecoder}
}

func newZstdEncoder() (encoder, error) {
	return zstd.NewWriter(nil,
		zstd.WithEncoderConcurrency(1), // It then starts no goroutine.
		zstd.WithWindowSize(sendWindow),
		zstd.WithZeroFrames(true), // Other decoders refuse an input of no bytes.
	)
}

type zstdDecoder struct{ *zstd.Decoder }

func newZstdDecoder() (decoder, error) {
	d, err := zstd.NewReader(nil,
		zstd.WithDecoderConcurrency(1), // It then starts no goroutine.
		zstd.WithDecoderMaxWindow(maxWindow),
		zstd.WithDecodeBuffersBelow(0), // It would expand a small source whole, whatever the caller's limit.
	)
	return zstdDecoder{d}, err
}

func (d zstdDecoder) Read(p []byte) (int, error) {
	n, err := d.Decoder.Read(p)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = fmt.Errorf("a zstd frame's window may be at most %d bytes: %w", maxWindow, err)
	}
	return n, err
}

func (d zstdDecoder) release() {
	_ = d.Reset(nil) // It fails only on a closed decoder.
}
