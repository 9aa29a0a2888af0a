package jetstream

import (
	"context"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// reconcile applies the settings that a source gives to a queue that exists.
// Those that it leaves out stay as they are, since a reader need not know them.
func (c *conn) reconcile(ctx context.Context, source *provider.Source, queue *queueRecord, consumer natsjs.Consumer) error {
	if err := c.reconcileExpires(ctx, source, consumer); err != nil {
		return err
	}
	wanted := *queue
	wanted.adopt(source)
	// A new maximum age would count against the retries that are waiting, and so
	// would the old one against exempted retries when the server restarts.
	endangersRetries := wanted.TTL != queue.TTL || !queue.NoExemptions
	needsReaper := wanted.TTL > 0 && (!wanted.suitsMaxAge() || endangersRetries)
	newRoute := wanted.DeadLetter != nil && (queue.DeadLetter == nil || *wanted.DeadLetter != *queue.DeadLetter)
	if needsReaper && !queue.Reaped {
		if err := c.takeOverExpiry(ctx, queue); err != nil {
			return err
		}
	}
	if !newRoute && wanted.TTL == queue.TTL && wanted.SingleActive == queue.SingleActive {
		return nil
	}
	if err := c.editQueue(ctx, queue, func(record *queueRecord) { record.adopt(source) }); err != nil {
		return err
	}
	c.endpoint.Log.Info("changed the settings of a queue", "source", source.Name)
	return nil
}

// adopt copies the settings that a source gives.
func (q *queueRecord) adopt(source *provider.Source) {
	if source.TTL != provider.Unset {
		q.TTL = source.TTL
	}
	if source.SingleActive {
		q.SingleActive = true
	}
	if dead := source.DeadLetter; dead != nil {
		q.DeadLetter = &route{Address: dead.Address, Subject: dead.Subject}
	}
}

// reconcileExpires applies a new Expires, but not the default that comes with
// auto_delete and exclusive, since clients use those to read lasting queues such
// as dead-letter queues. As on RabbitMQ, a declaration counts as a use of the queue.
func (c *conn) reconcileExpires(ctx context.Context, source *provider.Source, consumer natsjs.Consumer) error {
	info := consumer.CachedInfo()
	config := info.Config
	present := config.InactiveThreshold.Truncate(time.Millisecond)
	changed := source.Expires != provider.Unset && !source.ExpiresImplied && present != idleLimit(source.Expires)
	switch {
	case changed && present == 0:
		return status.Errorf(codes.FailedPrecondition,
			"queue %q exists without Expires, which NATS cannot add to it; leave the option out or use another name", source.Name)
	case changed:
		config.InactiveThreshold = idleLimit(source.Expires)
	case present > 0 && source.DeclareOnly:
		// No pull follows that would show the server a use. It also restarts its
		// timer when the threshold changes, if only by a nanosecond.
		config.InactiveThreshold ^= time.Nanosecond
	default:
		return nil
	}
	_, err := c.js.UpdateConsumer(ctx, info.Stream, config)
	return err
}

// editQueue changes a queue's record, unless the queue has expired meanwhile.
func (c *conn) editQueue(ctx context.Context, queue *queueRecord, edit func(*queueRecord)) error {
	_, err := update(ctx, c, c.queueKey(queue.Name), func(record *queueRecord) *queueRecord {
		if record != nil && record.Stream == queue.Stream {
			edit(record)
		}
		return record
	})
	return err
}

func (c *conn) setMaxAge(ctx context.Context, name string, age time.Duration) error {
	stream, err := c.js.Stream(ctx, name)
	if err != nil {
		return err
	}
	config := stream.CachedInfo().Config
	if config.MaxAge == age {
		return nil
	}
	config.MaxAge = age
	// The window may not exceed the age, and zero has the server choose it.
	config.Duplicates = 0
	_, err = c.js.UpdateStream(ctx, config)
	return err
}
