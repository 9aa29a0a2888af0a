package protocol

import (
	"cmp"
	"maps"
	"slices"

	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/stream"
)

// headMargin is left for the fields that a protocol, CORS or a transport adds to a head.
const headMargin = 512

// FieldRoom returns how large the fields of an error may be, as stream.ListSize
// counts them, for the client of s to take them in one head.
func FieldRoom(s stream.Server) int64 {
	limit := s.HeadLimit()
	return max(limit-headMargin, limit/2)
}

// MetadataWithin returns as many of md's keys as fit in room, the smallest first.
func MetadataWithin(md metadata.MD, prefix string, room int64) metadata.MD {
	sizes := make(map[string]int64, len(md))
	for key, values := range md {
		sizes[key] = stream.ListSize(AppendMetadata(nil, prefix, metadata.MD{key: values}))
	}
	bySize := func(a, b string) int { return cmp.Or(cmp.Compare(sizes[a], sizes[b]), cmp.Compare(a, b)) }
	kept := metadata.MD{}
	for _, key := range slices.SortedFunc(maps.Keys(md), bySize) {
		room -= sizes[key]
		if room < 0 {
			break
		}
		kept[key] = md[key]
	}
	return kept
}
