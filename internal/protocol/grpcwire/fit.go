package grpcwire

import (
	"slices"
	"sort"

	spb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// leastMessage is the part of a message that matters more than details and metadata.
const leastMessage = 256

// TrailersWithin is Trailers for an error whose fields must fit in room. The code always
// stays. What room is left goes to the start of the message, the metadata, the details
// and the rest of the message, in that order.
func TrailersWithin(st *status.Status, md metadata.MD, room int64) []stream.Field {
	fields := Trailers(st, md)
	if stream.ListSize(fields) <= room {
		return fields
	}
	whole := st.Proto()
	part := &spb.Status{Code: whole.GetCode()}
	var keptMD metadata.MD
	size := func() int64 { return stream.ListSize(Trailers(status.FromProto(part), keptMD)) }
	// grow leaves part with the most that fits, of up to n of something.
	grow := func(n int, set func(int)) {
		set(sort.Search(n, func(i int) bool {
			set(i + 1)
			return size() > room
		}))
	}
	setMessage := func(n int) { part.Message = protocol.Shorten(whole.GetMessage(), n) }
	length := int(min(int64(len(whole.GetMessage())), room))

	grow(min(length, leastMessage), setMessage)
	keptMD = protocol.MetadataWithin(md, "", room-size())
	grow(len(whole.GetDetails()), func(n int) { part.Details = smallest(whole.GetDetails(), n) })
	grow(length, setMessage)
	return Trailers(status.FromProto(part), keptMD)
}

// smallest returns the n smallest details, in their own order.
func smallest(details []*anypb.Any, n int) []*anypb.Any {
	order := make([]int, len(details))
	for i := range order {
		order[i] = i
	}
	slices.SortStableFunc(order, func(a, b int) int { return len(details[a].GetValue()) - len(details[b].GetValue()) })
	order = order[:n]
	slices.Sort(order)
	kept := make([]*anypb.Any, n)
	for i, at := range order {
		kept[i] = details[at]
	}
	return kept
}
