package otelrpc

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/grpc/metadata"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/stream"
)

// incomingCarrier shows a propagator the metadata of a server's call.
func incomingCarrier(ctx context.Context, head *stream.Head) propagation.TextMapCarrier {
	if head != nil {
		return (*headCarrier)(head)
	}
	md, ok := metadata.FromIncomingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	return metadataCarrier(md)
}

// inject returns ctx with its trace in the outgoing metadata, in place of any other.
func inject(ctx context.Context, propagator propagation.TextMapPropagator) context.Context {
	md, ok := metadata.FromOutgoingContext(ctx)
	if !ok {
		md = metadata.MD{}
	}
	propagator.Inject(ctx, metadataCarrier(md))
	return metadata.NewOutgoingContext(ctx, md)
}

type metadataCarrier metadata.MD

func (c metadataCarrier) Get(key string) string {
	if values := metadata.MD(c).Get(key); len(values) > 0 {
		return values[0]
	}
	return ""
}

func (c metadataCarrier) Set(key, value string) { metadata.MD(c).Set(key, value) }
func (c metadataCarrier) Keys() []string        { return slices.Collect(maps.Keys(c)) }

// A headCarrier reads a request's metadata without building it.
type headCarrier stream.Head

func (c *headCarrier) Get(key string) string {
	return protocol.RequestValue((*stream.Head)(c), strings.ToLower(key))
}

// Set does nothing: a head never changes, and a propagator only reads what it extracts from.
func (*headCarrier) Set(_, _ string) {}

func (c *headCarrier) Keys() []string {
	return metadataCarrier(protocol.RequestMetadata((*stream.Head)(c))).Keys()
}
