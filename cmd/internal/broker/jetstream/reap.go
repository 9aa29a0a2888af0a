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

// A queue's MessageTTL is normally its stream's maximum age. JetStream can only
// delete what is too old, and counts a retry's delay as age, so the proxy takes
// expiry over from it on a queue that has dead letters, retries or a very short
// TTL. Subscriptions then expire what they pull, and a reaper what nobody pulls.

const (
	reapInterval = 500 * time.Millisecond
	// reapTurn is how long one queue may keep the reaper from the others.
	reapTurn = 2 * time.Second
)

// reapedRecord lists a tenant's queues whose expiry the proxy has taken over.
type reapedRecord struct {
	// Queues maps each stream to its queue's name.
	Queues map[string]string `json:"queues"`
}

func (c *conn) reapedKey() string { return registryPrefix + "reaped." + c.id() }

// suitsMaxAge reports whether JetStream could apply the queue's TTL by itself.
func (q *queueRecord) suitsMaxAge() bool { return q.DeadLetter == nil && q.TTL >= minTTL }

// deadline is when a message expires, by the proxy's clock. A retry's age starts
// when it is due.
func (c *conn) deadline(queue *queueRecord, m stored) time.Time {
	if m.due.IsZero() {
		return m.time.Add(queue.TTL - c.skew)
	}
	return m.due.Add(queue.TTL)
}

func (c *conn) expired(queue *queueRecord, m stored) bool {
	return queue.TTL > 0 && time.Now().After(c.deadline(queue, m))
}

// takeOverExpiry is safe to repeat, and sets Reaped last so that it is repeated
// after a failure.
func (c *conn) takeOverExpiry(ctx context.Context, queue *queueRecord) error {
	_, err := update(ctx, c, c.reapedKey(), func(record *reapedRecord) *reapedRecord {
		if record == nil || record.Queues == nil {
			record = &reapedRecord{Queues: make(map[string]string)}
		}
		record.Queues[queue.Stream] = queue.Name
		return record
	})
	if err != nil {
		return err
	}
	if err := c.setMaxAge(ctx, queue.Stream, 0); err != nil {
		return err
	}
	return c.editQueue(ctx, queue, func(record *queueRecord) { record.Reaped = true })
}

// reaperPosts lets one connection reap for all that share an account and a tenant.
type reaperPosts struct {
	mu      sync.Mutex
	holders map[post]*conn
}

type post struct{ broker, user, password, tenant string }

// postOf includes the password because a token alone can name an account.
func postOf(c *conn) post {
	e := c.endpoint
	return post{broker: e.HostPort(e.Port), user: e.Username, password: e.Password, tenant: e.Tenant}
}

func (p *reaperPosts) take(c *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := postOf(c)
	if p.holders == nil {
		p.holders = make(map[post]*conn)
	}
	if p.holders[key] == nil {
		p.holders[key] = c
	}
	return p.holders[key] == c
}

func (p *reaperPosts) resign(c *conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if key := postOf(c); p.holders[key] == c {
		delete(p.holders, key)
	}
}

// A reaper belongs to one goroutine.
type reaper struct {
	conn *conn
	// rests holds, for each stream, a time before which nothing in it expires.
	rests map[string]rest
	// complained is when a failure was last logged.
	complained time.Time
}

// A rest holds only while the queue's MessageTTL stays the same.
type rest struct {
	until time.Time
	ttl   time.Duration
}

// reap runs for as long as the connection lasts.
func (c *conn) reap() {
	r := &reaper{conn: c, rests: make(map[string]rest)}
	ticker := time.NewTicker(reapInterval)
	defer ticker.Stop()
	defer c.provider.reapers.resign(c)
	for {
		select {
		case <-ticker.C:
		case <-c.ctx.Done():
			return
		}
		if c.provider.reapers.take(c) {
			r.complain(r.round(c.ctx))
		}
	}
}

func (r *reaper) complain(err error) {
	if err == nil || r.conn.nats.IsClosed() || time.Since(r.complained) < time.Minute {
		return
	}
	r.complained = time.Now()
	r.conn.endpoint.Log.Warn("cannot expire messages; they stay in their queue", "error", err)
}

func (r *reaper) round(ctx context.Context) error {
	list, _, err := load[reapedRecord](ctx, r.conn, r.conn.reapedKey())
	if list == nil {
		return err
	}
	maps.DeleteFunc(r.rests, func(stream string, _ rest) bool { return list.Queues[stream] == "" })
	for _, stream := range slices.Sorted(maps.Keys(list.Queues)) {
		err = errors.Join(err, r.visit(ctx, stream, list.Queues[stream]))
	}
	return err
}

func (r *reaper) visit(ctx context.Context, stream, name string) error {
	c := r.conn
	queue, _, err := load[queueRecord](ctx, c, c.queueKey(name))
	if err != nil {
		return err
	}
	if queue == nil || queue.Stream != stream {
		_, err = update(ctx, c, c.reapedKey(), func(record *reapedRecord) *reapedRecord {
			if record != nil {
				delete(record.Queues, stream)
			}
			return record
		})
		return err
	}
	resting := r.rests[stream].ttl == queue.TTL && time.Now().Before(r.rests[stream].until)
	if resting || queue.TTL == 0 {
		return nil
	}
	until, err := c.expireWaiting(ctx, queue)
	if errors.Is(err, natsjs.ErrConsumerNotFound) {
		return nil // The queue itself has expired.
	}
	if err == nil {
		r.rests[stream] = rest{until: until, ttl: queue.TTL}
	}
	return err
}

// expireWaiting expires the messages that no client holds, and returns a time
// before which no more will expire.
func (c *conn) expireWaiting(ctx context.Context, queue *queueRecord) (time.Time, error) {
	began := time.Now()
	consumer, err := c.js.Consumer(ctx, queue.Stream, queueConsumer)
	if err != nil {
		return began, err
	}
	stream, err := c.js.Stream(ctx, queue.Stream)
	if err != nil {
		return began, err
	}
	state := stream.CachedInfo().State
	from, next := state.FirstSeq, began.Add(queue.TTL)
	if info := consumer.CachedInfo(); info.NumAckPending > 0 {
		members, err := c.members(ctx, queue.Stream)
		if err != nil {
			return began, err
		}
		// A client may be working on any message that has been delivered.
		if len(members) > 0 {
			from, next = info.Delivered.Stream+1, began
		}
	}
	err = walk(ctx, stream, dataPrefix+queue.Stream, from, state.LastSeq, func(message *natsjs.RawStreamMsg) (bool, error) {
		m := storedOf(message)
		deadline := c.deadline(queue, m)
		if time.Now().Before(deadline) || time.Since(began) > reapTurn {
			if deadline.Before(next) {
				next = deadline
			}
			// Only a retry can have a later deadline than the messages behind it.
			waitingRetry := !m.due.IsZero() && time.Now().Before(deadline)
			return waitingRetry, nil
		}
		if err := c.deadLetter(ctx, queue, m, m.moveID(queue.Stream)); err != nil {
			return false, err
		}
		return true, remove(ctx, stream, m.sequence)
	})
	return next, err
}
