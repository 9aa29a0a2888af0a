package adopt

import (
	"context"
	"testing"

	"google.golang.org/grpc"
)

// An askedContext notes whether it was last asked on behalf of a compressor function.
type askedContext struct {
	context.Context
	forCompression bool
}

func (c *askedContext) Value(any) any {
	c.forCompression = AskedForCompression()
	return nil
}

type valueKey struct{}

// A wrapper is a user's own kind of context, which costs a frame.
type wrapper struct{ context.Context }

//go:noinline
func (w wrapper) Value(key any) any { return w.Context.Value(key) }

func TestOnlyTheCompressorFunctionsAreRecognised(t *testing.T) {
	asked := &askedContext{Context: t.Context()}
	ctx := context.Context(asked)
	for depth := range 20 {
		for name, c := range map[string]struct {
			ask  func()
			want bool
		}{
			"SetSendCompressor":          {func() { _ = grpc.SetSendCompressor(ctx, "gzip") }, true},
			"ClientSupportedCompressors": {func() { _, _ = grpc.ClientSupportedCompressors(ctx) }, true},
			"Method":                     {func() { grpc.Method(ctx) }, false},
			"SendHeader":                 {func() { _ = grpc.SendHeader(ctx, nil) }, false},
			"the lookup alone":           {func() { grpc.ServerTransportStreamFromContext(ctx) }, false},
		} {
			asked.forCompression = !c.want
			c.ask()
			if asked.forCompression != c.want {
				t.Errorf("%s behind %d wrappers: got %v", name, depth, !c.want)
			}
		}
		ctx = context.WithValue(wrapper{ctx}, valueKey{}, depth)
	}
}

func TestDroppedFunctionsAreToldFromLinkedOnes(t *testing.T) {
	// Nothing in this test binary calls the last one.
	for name, want := range map[string]bool{setCompressor: true, listCompressors: true, grpcPackage + ".RPCCompressor": false} {
		if precedesUs([]string{name}) != want {
			t.Errorf("%s: got %v", name, !want)
		}
	}
}

// In a program that links either function, every grpc.SetHeader and grpc.Method pays this.
func BenchmarkAskedForCompression(b *testing.B) {
	ctx := context.WithValue(&askedContext{Context: b.Context()}, valueKey{}, 1)
	b.ReportAllocs()
	for b.Loop() {
		grpc.Method(ctx)
	}
}
