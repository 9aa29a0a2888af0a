package jetstream

import (
	"context"
	"slices"
	"time"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	// routeLifetime is how long bindings are trusted from the moment they were
	// asked for. Whoever declares waits as long before reporting success, so no
	// proxy can miss a binding that a client knows of, and none needs a watch.
	routeLifetime = 50 * time.Millisecond
	// maxRoutes bounds the cache of addresses, which is emptied when full.
	maxRoutes = 4096
)

type routeKey struct {
	name, lineage string
	declared      bool
}

// A cachedAddress is one lookup, shared by everyone who needs it in its lifetime.
type cachedAddress struct {
	asked time.Time
	// ready is closed when record and err are set.
	ready  chan struct{}
	record *addressRecord
	err    error
}

// address returns an address's bindings, or nil if it does not exist. If
// declare is not nil, it and its ancestors are created first.
func (c *conn) address(ctx context.Context, name string, declare *arkepb.Address) (*addressRecord, error) {
	key := routeKey{name: name, declared: declare != nil, lineage: provider.Lineage(declare)}
	c.mu.Lock()
	cached := c.routes[key]
	if now := time.Now(); cached == nil || now.Sub(cached.asked) >= routeLifetime {
		if len(c.routes) >= maxRoutes {
			clear(c.routes)
		}
		cached = &cachedAddress{asked: now, ready: make(chan struct{})}
		c.routes[key] = cached
		go c.lookUp(cached, name, declare)
	}
	c.mu.Unlock()
	select {
	case <-cached.ready:
		return cached.record, cached.err
	case <-ctx.Done():
		return nil, provider.ContextError(ctx)
	}
}

// lookUp runs apart from its first caller, whose cancellation is not the others'.
func (c *conn) lookUp(cached *cachedAddress, name string, declare *arkepb.Address) {
	defer close(cached.ready)
	ctx, cancel := context.WithTimeout(c.ctx, requestTimeout)
	defer cancel()
	if declare != nil {
		cached.record, cached.err = c.declareAddress(ctx, declare, nil)
	} else {
		cached.record, _, cached.err = load[addressRecord](ctx, c, c.addressKey(name))
	}
	if c.ctx.Err() != nil {
		cached.err = provider.ErrLost
	}
}

// A target is a stream that gets a copy, and the address whose binding said so.
type target struct{ stream, via string }

// route returns every stream that a message reaches, each once.
func (c *conn) route(ctx context.Context, address *arkepb.Address, headers map[string]string) ([]target, error) {
	subject := address.GetSubjects()[0]
	if address.GetName() == "" {
		// The default address routes to the queue that the subject names.
		queue, _, err := load[queueRecord](ctx, c, c.queueKey(subject))
		if queue == nil {
			return nil, err
		}
		return []target{{stream: queue.Stream}}, nil
	}
	var targets []target
	names := []string{address.GetName()}
	for i := 0; i < len(names); i, address = i+1, nil {
		record, err := c.address(ctx, names[i], address)
		if err != nil {
			return nil, err
		} else if record == nil {
			continue
		}
		for _, b := range record.Bindings {
			switch {
			case !b.matches(record.Type, subject, headers):
			case b.Stream == "":
				if !slices.Contains(names, b.Child) {
					names = append(names, b.Child)
				}
			case !slices.ContainsFunc(targets, func(t target) bool { return t.stream == b.Stream }):
				targets = append(targets, target{stream: b.Stream, via: names[i]})
			}
		}
	}
	return targets, nil
}
