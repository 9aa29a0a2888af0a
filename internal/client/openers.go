package client

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/godwit/godwit/internal/protocol"
)

// A proxy may call any number of methods, so the cache is bounded. Calls beyond
// it work, and build their heads anew.
const (
	maxCachedMethods = 1024
	maxCachedShapes  = 16 // of one method
)

type cachedOpener struct {
	shape  protocol.Shape
	opener protocol.Opener
}

// An openerCache keeps what the protocol prepared for each shape of call. It is
// copied on write, so that calls read it without a lock.
type openerCache struct {
	mu       sync.Mutex // held by writers
	byMethod atomic.Pointer[map[string][]cachedOpener]
}

func (c *openerCache) find(shape *protocol.Shape) protocol.Opener {
	if table := c.byMethod.Load(); table != nil {
		known := (*table)[shape.Method]
		for i := range known {
			if known[i].shape == *shape {
				return known[i].opener
			}
		}
	}
	return nil
}

func (c *openerCache) get(p protocol.Client, shape *protocol.Shape) (protocol.Opener, error) {
	if opener := c.find(shape); opener != nil {
		return opener, nil
	}
	opener, err := p.Prepare(*shape)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	var old map[string][]cachedOpener
	if table := c.byMethod.Load(); table != nil {
		old = *table
	}
	if known := old[shape.Method]; len(old) < maxCachedMethods && len(known) < maxCachedShapes && c.find(shape) == nil {
		table := make(map[string][]cachedOpener, len(old)+1)
		maps.Copy(table, old)
		table[shape.Method] = append(slices.Clip(known), cachedOpener{*shape, opener})
		c.byMethod.Store(&table)
	}
	return opener, nil
}
