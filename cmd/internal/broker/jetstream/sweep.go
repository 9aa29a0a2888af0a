package jetstream

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
)

const (
	// The stream of a queue that can expire names its records in its metadata.
	queueKeyKey   = "godwit.queue"
	addressKeyKey = "godwit.address"

	sweepInterval = time.Minute
)

// sweepSchedule lets one client per account sweep in each interval.
type sweepSchedule struct {
	mu   sync.Mutex
	last map[[2]string]time.Time
}

func (s *sweepSchedule) due(broker, user string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.DeleteFunc(s.last, func(_ [2]string, at time.Time) bool { return time.Since(at) > sweepInterval })
	account := [2]string{broker, user}
	if _, recent := s.last[account]; recent {
		return false
	}
	if s.last == nil {
		s.last = make(map[[2]string]time.Time)
	}
	s.last[account] = time.Now()
	return true
}

// sweepSoon is called when a queue that can expire is declared, which is the
// only way for leftovers to grow, and when a write finds an expired queue.
func (c *conn) sweepSoon() {
	if c.provider.sweeps.due(c.endpoint.HostPort(c.endpoint.Port), c.endpoint.Username) {
		go func() {
			ctx, cancel := context.WithTimeout(c.ctx, sweepInterval)
			defer cancel()
			_ = c.sweep(ctx, sweepInterval) // The next sweep finds what this one left.
		}()
	}
}

// sweep removes the empty streams and the records that expired queues leave
// behind. A stream younger than minAge may still be waiting for its consumer.
func (c *conn) sweep(ctx context.Context, minAge time.Duration) error {
	var expired []natsjs.StreamConfig
	streams := c.js.ListStreams(ctx, natsjs.WithStreamListSubject(dataPrefix+"*"))
	for info := range streams.Info() {
		if info.Config.Metadata[queueKeyKey] != "" && info.State.Consumers == 0 && info.TimeStamp.Sub(info.Created) >= minAge {
			expired = append(expired, info.Config)
		}
	}
	err := streams.Err()
	for _, stream := range expired {
		err = errors.Join(err, c.removeExpired(ctx, &stream))
	}
	return err
}

func (c *conn) removeExpired(ctx context.Context, stream *natsjs.StreamConfig) error {
	// A listing can come from a replica that is still catching up.
	if _, err := c.js.Consumer(ctx, stream.Name, queueConsumer); !errors.Is(err, natsjs.ErrConsumerNotFound) {
		return err
	}
	if err := c.unbind(ctx, stream.Metadata[addressKeyKey], stream.Name); err != nil {
		return err
	}
	_, err := update(ctx, c, stream.Metadata[queueKeyKey], func(record *queueRecord) *queueRecord {
		if record == nil || record.Stream == stream.Name {
			return nil
		}
		return record
	})
	if err != nil {
		return err
	}
	if err := c.erase(ctx, releaseKey(stream.Name), anyRevision); err != nil {
		return err
	}
	return c.js.DeleteStream(ctx, stream.Name)
}

// unbind removes a stream's bindings, and an auto_delete address with its last one.
func (c *conn) unbind(ctx context.Context, addressKey, stream string) error {
	_, err := update(ctx, c, addressKey, func(record *addressRecord) *addressRecord {
		if record == nil {
			return nil
		}
		record.Bindings = slices.DeleteFunc(record.Bindings, func(b binding) bool { return b.Stream == stream })
		if record.AutoDelete && len(record.Bindings) == 0 {
			return nil
		}
		return record
	})
	return err
}
