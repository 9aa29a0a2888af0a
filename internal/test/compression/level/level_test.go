// Package level is a program that calls grpc-go's SetLevel after package compress is set up.
package level

import (
	"bytes"
	"compress/gzip"
	"testing"

	"google.golang.org/grpc/encoding"
	grpcgzip "google.golang.org/grpc/encoding/gzip"

	"github.com/godwit/godwit/compress"
	"github.com/godwit/godwit/internal/codec"
)

func TestSetLevelStillDecides(t *testing.T) {
	if err := grpcgzip.SetLevel(gzip.NoCompression); err != nil {
		t.Fatal(err)
	}
	plain := bytes.Repeat([]byte("godwit"), 1000)
	packed, err := codec.Compress(encoding.GetCompressor(compress.Gzip), plain)
	if err != nil || !bytes.Contains(packed.Bytes(), plain) {
		t.Errorf("the message was not stored as it is: %d bytes, %v", packed.Len(), err)
	}
}
