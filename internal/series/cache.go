package series

import (
	"sync"
	"sync/atomic"
)

// MaxEntries bounds a Cache. A client's keys include its servers' addresses, which
// come and go, so a full cache starts afresh instead of refusing new keys.
const MaxEntries = 4096

// A Cache keeps values that are costly to make. Its zero value is ready, and it is
// safe for concurrent use.
type Cache[K comparable, V any] struct {
	entries sync.Map // of K to *V
	size    atomic.Int64
}

// Get returns the value of key, from build if it is not kept.
func (c *Cache[K, V]) Get(key K, build func(K) *V) *V {
	if kept, ok := c.entries.Load(key); ok {
		return kept.(*V)
	}
	if c.size.Add(1) > MaxEntries {
		c.size.Store(1)
		c.entries.Clear()
	}
	kept, _ := c.entries.LoadOrStore(key, build(key))
	return kept.(*V)
}
