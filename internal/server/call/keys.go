package call

import (
	"context"
	"slices"

	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
)

// grpcKeys are the unexported context keys under which grpc-go's packages look
// for a call's metadata and stream. Knowing them, a call's context can answer
// lazily, and saves a map and its strings on every call that never asks. If a
// grpc-go release stores these differently, known is false, and calls use the
// public constructors.
var grpcKeys = learnKeys()

type contextKeys struct {
	known               bool
	incoming, transport any
}

// A spy notes the key that it is asked for, and answers with a fixed value.
type spy struct {
	context.Context
	answer any
	key    any
	asked  int
}

func (s *spy) Value(key any) any {
	s.key = key
	s.asked++
	return s.answer
}

func learnKeys() contextKeys {
	md := &spy{Context: context.Background(), answer: metadata.Pairs("key", "value")}
	all, _ := metadata.FromIncomingContext(md)
	first := md.key
	one := metadata.ValueFromIncomingContext(md, "key")

	transport := &transportStream{}
	ts := &spy{Context: context.Background(), answer: transport}
	found := grpc.ServerTransportStreamFromContext(ts)

	want := []string{"value"}
	if slices.Equal(all["key"], want) && slices.Equal(one, want) && md.asked == 2 && md.key == first &&
		found == grpc.ServerTransportStream(transport) && ts.asked == 1 {
		return contextKeys{known: true, incoming: md.key, transport: ts.key}
	}
	// Keys that nobody can ask for.
	return contextKeys{incoming: new(int), transport: new(int)}
}
