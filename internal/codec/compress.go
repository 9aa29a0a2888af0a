package codec

import (
	"bytes"
	"errors"
	"io"
	"math"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	_ "google.golang.org/grpc/encoding/gzip" // browsers and curl expect gzip without being asked
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/adopt"
	"github.com/godwit/godwit/internal/buffer"
)

// Compressors lists the registered compressors, as grpc-accept-encoding does. The
// usual names are looked up afresh, since some programs register them late.
func Compressors() string {
	names := []string{"gzip", "deflate", "zstd", "snappy", "s2", "lz4", "br"}
	for _, name := range adopt.Compressors() {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(slices.DeleteFunc(names, func(name string) bool { return encoding.GetCompressor(name) == nil }), ",")
}

// These are set while the program initialises, and only read afterwards.
var replaced, substitute encoding.Compressor

// Substitute makes Compress and Decompress use faster wherever they are given
// registered, which must be a pointer. It may be called only from an init function.
func Substitute(registered, faster encoding.Compressor) {
	replaced, substitute = registered, faster
}

func fastest(compressor encoding.Compressor) encoding.Compressor {
	if compressor == replaced {
		return substitute
	}
	return compressor
}

// An Encoded is a message ready to be framed.
type Encoded struct {
	Buf        *buffer.Buf
	Length     int // before compression
	Compressed bool
}

// Encode marshals a message and, given a compressor, compresses it. Its errors
// are statuses, in grpc-go's words.
func Encode(c Codec, compressor encoding.Compressor, message any) (Encoded, error) {
	plain, err := marshal(c, message)
	if err != nil {
		return Encoded{}, status.Errorf(codes.Internal, "grpc: error while marshaling: %v", err)
	}
	length := plain.Len()
	if uint64(length) > math.MaxUint32 {
		plain.Free()
		return Encoded{}, status.Errorf(codes.ResourceExhausted, "grpc: message too large (%d bytes)", length)
	}
	if compressor == nil || length == 0 {
		return Encoded{Buf: plain, Length: length}, nil
	}
	defer plain.Free()
	packed, err := Compress(compressor, plain.Bytes())
	if err != nil {
		return Encoded{}, status.Errorf(codes.Internal, "grpc: error while compressing: %v", err)
	}
	return Encoded{Buf: packed, Length: length, Compressed: true}, nil
}

// Compress returns data compressed, in a buffer with buffer.Headroom.
func Compress(compressor encoding.Compressor, data []byte) (*buffer.Buf, error) {
	out := buffer.Get(len(data) / 4)
	w, err := fastest(compressor).Compress(out)
	if err == nil {
		_, err = w.Write(data)
		err = errors.Join(err, w.Close())
	}
	if err != nil {
		return nil, err // the compressor may still hold out, so it is not reused
	}
	return out, nil
}

// Decompress expands data to at most limit bytes. Its errors are statuses, in
// grpc-go's words.
func Decompress(compressor encoding.Compressor, data []byte, limit int) (*buffer.Buf, error) {
	r, err := fastest(compressor).Decompress(bytes.NewReader(data))
	if err != nil {
		return nil, status.Errorf(codes.Internal, "grpc: failed to decompress the message: %v", err)
	}
	if closer, ok := r.(io.Closer); ok {
		defer func() { _ = closer.Close() }() // only returns the reader to its pool
	}
	out := buffer.Get(min(2*len(data), limit))
	for {
		out.Reserve(1)
		room := out.Spare()
		if left := limit - out.Len(); len(room) > left {
			room = room[:left+1]
		}
		n, err := r.Read(room)
		out.Extend(n)
		switch {
		case out.Len() > limit:
			out.Free()
			return nil, status.Errorf(codes.ResourceExhausted, "grpc: received message after decompression larger than max %d", limit)
		case errors.Is(err, io.EOF):
			return out, nil
		case err != nil:
			out.Free()
			return nil, status.Errorf(codes.Internal, "grpc: failed to read decompressed data: %v", err)
		}
	}
}
