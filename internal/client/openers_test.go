package client

import (
	"strconv"
	"testing"

	"github.com/godwit/godwit/internal/protocol"
	"github.com/godwit/godwit/internal/protocol/grpcwire"
)

func TestOpenerCacheIsBounded(t *testing.T) {
	for limit, shape := range map[int]func(string) protocol.Shape{
		maxCachedMethods: func(s string) protocol.Shape { return protocol.Shape{Method: s} },
		maxCachedShapes:  func(s string) protocol.Shape { return protocol.Shape{Authority: s} },
	} {
		var cache openerCache
		for i := range limit + 5 {
			s := shape(strconv.Itoa(i))
			opener, err := cache.get(grpcwire.Client{}, &s)
			if opener == nil || err != nil {
				t.Fatalf("shape %d: %v, %v", i, opener, err)
			}
			if kept := cache.find(&s) == opener; kept != (i < limit) {
				t.Fatalf("shape %d of at most %d: kept is %v", i, limit, kept)
			}
		}
	}
}
