package protocol

import (
	"cmp"
	"maps"
	"slices"
	"unicode/utf8"

	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/stream"
)

const (
	// headMargin is left for the fields that a protocol, CORS or a transport adds to a head.
	headMargin = 512
	// maxHead is half of what grpc-go's client takes, though it announces no limit.
	maxHead = 8 << 20
	// An error in a body stays within the 1 MiB that Godwit's client takes if its text
	// is no longer than this, however that is then escaped.
	maxBodyText = 160 << 10
)

// FieldRoom returns how large the fields of an error may be, as stream.ListSize
// counts them, for the client of s to take them in one head.
func FieldRoom(s stream.Server) int64 {
	limit := min(s.HeadLimit(), maxHead)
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

// StatusForBody returns st, shortened if a client would refuse it in a body.
func StatusForBody(st *status.Status) *status.Status {
	if len(st.Message()) <= maxBodyText {
		return st
	}
	shorter := st.Proto()
	shorter.Message = Shorten(shorter.GetMessage(), maxBodyText)
	return status.FromProto(shorter)
}

// Shorten returns up to n bytes of message, with a sign if there was more.
func Shorten(message string, n int) string {
	switch {
	case n >= len(message):
		return message
	case n == 0:
		return ""
	}
	for back := 1; back < utf8.UTFMax && n > 0 && !utf8.RuneStart(message[n]); back++ {
		n--
	}
	return message[:n] + "..."
}
