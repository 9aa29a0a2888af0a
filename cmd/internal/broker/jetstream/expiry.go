package jetstream

import (
	"context"
	"errors"
	"strings"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// When a queue's Expires runs out, the server deletes only its consumer. Until a
// sweep, the stream stays bound, confirms every write and keeps none. So a
// confirm from a queue counts only if the queue still has its consumer.

// A lifeCheck is one look at a queue, shared by everyone who needs it. It is
// trusted for routeLifetime, or for good if the queue cannot expire.
type lifeCheck struct {
	asked time.Time
	// ready is closed when the fields below are set.
	ready          chan struct{}
	lasting, alive bool
	err            error
}

func (l *lifeCheck) isCurrent() bool {
	select {
	case <-l.ready:
		if l.lasting {
			return true
		}
	default:
	}
	return time.Since(l.asked) < routeLifetime
}

// keeps reports whether a stream that has confirmed a write has also kept it.
func (c *conn) keeps(ctx context.Context, stream string) (bool, error) {
	if !strings.HasPrefix(stream, queuePrefix) {
		return true, nil
	}
	c.mu.Lock()
	check := c.lives[stream]
	if check == nil || !check.isCurrent() {
		if len(c.lives) >= maxRoutes {
			clear(c.lives)
		}
		check = &lifeCheck{asked: time.Now(), ready: make(chan struct{})}
		c.lives[stream] = check
		go c.checkLife(check, stream)
	}
	c.mu.Unlock()
	select {
	case <-check.ready:
		return check.alive, check.err
	case <-ctx.Done():
		return false, provider.ContextError(ctx)
	}
}

// checkLife runs apart from its first caller, whose cancellation is not the others'.
func (c *conn) checkLife(check *lifeCheck, name string) {
	defer close(check.ready)
	stream, err := c.js.Stream(c.ctx, name)
	if err == nil {
		check.lasting = stream.CachedInfo().Config.Retention != natsjs.InterestPolicy
	}
	// The stream's own count of consumers lags behind an expiry.
	if err == nil && !check.lasting {
		_, err = c.js.Consumer(c.ctx, name, queueConsumer)
	}
	switch {
	case err == nil:
		check.alive = true
	case c.ctx.Err() != nil:
		check.err = provider.ErrLost
	case errors.Is(err, natsjs.ErrConsumerNotFound), errors.Is(err, natsjs.ErrStreamNotFound):
		c.sweepSoon()
	default:
		check.err = err
	}
}
