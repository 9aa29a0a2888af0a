package godwit

import (
	"google.golang.org/grpc"

	"github.com/godwit/godwit/internal/client"
)

// BatchAllocation decodes each request into a few slabs instead of one allocation
// for every sub-message, string and list. It is for services that do not keep parts
// of their requests.
//
// Keeping a part is still safe, since a slab is never used again, but it pins more
// memory: a string or bytes value pins up to 8 KiB, and a sub-message or a list can
// pin the whole decoded request. Copy what you keep with strings.Clone, bytes.Clone
// or proto.Clone. The copy that proto.Clone makes still shares its strings with the
// original. No part may be given to runtime.SetFinalizer.
//
// It applies to the built-in protobuf and JSON codecs. A codec that you register
// allocates as it likes.
func BatchAllocation() ServerOption {
	return serverOption(func(o *serverOptions) { o.Call.BatchAllocation = true })
}

// WithBatchAllocation is [BatchAllocation] for every reply that a client receives.
func WithBatchAllocation() DialOption {
	return WithDefaultCallOptions(UseBatchAllocation())
}

// UseBatchAllocation is [BatchAllocation] for the replies of one call. Give it to
// grpc.WithDefaultCallOptions to have it in every call of a [NewClientConn].
func UseBatchAllocation() grpc.CallOption { return client.BatchAllocation{} }
