// Package own is a program that registers its own gzip and zstd before package
// compress is set up.
package own

import (
	"testing"

	"google.golang.org/grpc/encoding"

	"github.com/godwit/godwit/compress"
	"github.com/godwit/godwit/internal/codec"
	"github.com/godwit/godwit/internal/test/compression/own/early"
)

func TestEarlierCompressorsAreKept(t *testing.T) {
	if early.ZstdWasRegistered {
		t.Fatal("package compress was initialised first, so this shows nothing")
	}
	for _, name := range []string{compress.Gzip, compress.Zstd} {
		packed, err := codec.Compress(encoding.GetCompressor(name), []byte("godwit"))
		if err != nil || string(packed.Bytes()) != "godwit" {
			t.Errorf("%s made %q, %v", name, packed.Bytes(), err)
		}
	}
}
