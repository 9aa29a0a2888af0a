package codec

import (
	"slices"
	"sync"
	"testing"

	"github.com/godwit/godwit/internal/codec/fastpb"
)

// The race detector watches the tables being made, the pools, and a message that
// package proto encodes at the same time. This test runs first, while no table exists.
func TestGoroutinesShareTypesAndMessages(t *testing.T) {
	var group sync.WaitGroup
	start := make(chan struct{})
	for i, mt := range allTypes() {
		g := newGenerator(*seed, uint64(i))
		g.left = 4
		m := mt.New()
		g.fill(m, 0)
		d := newDecoding(mt, slices.Concat(padding, canonical(m.Interface())), nil)
		for range 2 {
			group.Go(func() {
				<-start
				if fault := marshalFault(m.Interface(), true) + d.fault(fastpb.Options{Batch: true}); fault != "" {
					t.Errorf("%s: %s", nameOf(mt), fault)
				}
			})
		}
	}
	close(start)
	group.Wait()
}
