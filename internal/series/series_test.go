package series

import (
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"google.golang.org/grpc/codes"
)

func TestCacheIsBoundedAndKeepsRecentKeys(t *testing.T) {
	var cache Cache[int, int]
	build := func(key int) *int { return &key }
	for key := range 3*MaxEntries + 7 {
		first := cache.Get(key, build)
		if *first != key || cache.Get(key, build) != first {
			t.Fatalf("key %d gave %d, or was not kept", key, *first)
		}
	}
	entries := 0
	for range cache.entries.Range {
		entries++
	}
	if entries > MaxEntries {
		t.Errorf("the cache has %d entries, above its limit of %d", entries, MaxEntries)
	}
}

func TestOnlyStandardCodesAreKept(t *testing.T) {
	for code, want := range map[codes.Code]int{codes.OK: 1, codes.Unauthenticated: 1, 17: 2, 1<<32 - 1: 2} {
		var sets ByStatus
		built := 0
		for range 2 {
			sets.Get(code, func(c codes.Code) []attribute.KeyValue {
				built++
				return []attribute.KeyValue{attribute.String("status", StatusName(c))}
			})
		}
		if built != want {
			t.Errorf("the set of code %d was built %d times, want %d", code, built, want)
		}
	}
}
