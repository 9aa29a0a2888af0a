// Package compress gives Godwit a faster gzip, and zstd, both from
// github.com/klauspost/compress. Importing it is enough:
//
//	import _ "github.com/godwit/godwit/compress"
//
// A client then asks for either as usual, with grpc.UseCompressor, and a server
// answers in kind. The order of imports never matters:
//
//   - Godwit uses this gzip wherever it would have used that of grpc-go's
//     encoding/gzip, at the level given to that package's SetLevel. grpc-go's own
//     engine keeps its own.
//   - zstd is registered with grpc-go's encoding package, so both engines have it.
//   - A "gzip" or "zstd" that the program registers itself is used instead of these.
package compress

import (
	"reflect"

	"google.golang.org/grpc/encoding"
	grpcgzip "google.golang.org/grpc/encoding/gzip"

	"github.com/godwit/godwit/internal/codec"
)

// The names to give to grpc.UseCompressor and godwit.SetSendCompressor.
const (
	Gzip = grpcgzip.Name
	Zstd = "zstd"
)

func init() {
	// grpc-go's gzip stays in the registry, because its SetLevel panics if it
	// finds another there.
	if registered := encoding.GetCompressor(Gzip); isStockGzip(registered) {
		codec.Substitute(registered, newGzip(registered))
	}
	if encoding.GetCompressor(Zstd) == nil {
		encoding.RegisterCompressor(newZstd())
	}
}

func isStockGzip(c encoding.Compressor) bool {
	t := reflect.TypeOf(c)
	return t.Kind() == reflect.Pointer && t.Elem().PkgPath() == "google.golang.org/grpc/encoding/gzip"
}
