package jetstream

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	// pullTime bounds how long it takes to notice that a pull went unheard.
	pullTime = 5 * time.Second
	// pullBytes bounds one pull, well under what makes a server drop a slow client.
	pullBytes = 16 << 20
)

// A subscription pulls from a queue's shared consumer. It makes the pulls
// itself, because the library's iterators count messages received rather than
// settled, and drop what they have buffered when they stop.
type subscription struct {
	conn   *conn
	source *provider.Source
	// queue is the record as it was when the subscription began.
	queue  *queueRecord
	member *membership
	inbox  *nats.Subscription
	// arrivals holds those of the unsettled messages that Next has yet to yield.
	arrivals chan *delivery
	// changed is signalled when another pull may be called for.
	changed chan struct{}

	// Only Next uses these.
	active   bool
	pulls    int
	overdue  *time.Timer
	releases releaseCache
	latest   *queueRecord

	// mu guards the fields below.
	mu   sync.Mutex
	open pull
	// tooSmall is a number of bytes in which the next message did not fit, or 0.
	tooSmall int
	// unsettled has a message from its arrival, so that it is kept alive while
	// it waits for a slow client. It is nil once the subscription has ended.
	unsettled map[*delivery]struct{}
	heldBytes int
	// finished lists settled messages that the queue's releaseRecord names.
	finished []uint64
}

// A pull is a request for messages. One is open at a time.
type pull struct {
	replyTo string
	// messages and bytes are what it may still bring. It is over when messages is 0.
	messages, bytes int
	// maxBytes is what bytes began as, or 0 for no limit.
	maxBytes int
}

func (c *conn) Subscribe(ctx context.Context, source *provider.Source) (provider.Subscription, error) {
	ctx = perRequest{ctx}
	queue, consumer, _, err := c.findQueue(ctx, source.Name)
	if err != nil {
		return nil, toStatus(err)
	}
	if consumer == nil {
		return nil, status.Errorf(codes.Unavailable, "queue %q has just expired", source.Name)
	}
	s := &subscription{
		conn: c, source: source, queue: queue, latest: queue, active: !queue.SingleActive,
		arrivals: make(chan *delivery, source.Prefetch), changed: make(chan struct{}, 1),
		overdue: time.NewTimer(pullTime), unsettled: make(map[*delivery]struct{}),
	}
	s.member, err = c.join(ctx, source, queue.Stream, s.keepAlive)
	if err != nil {
		return nil, toStatus(err)
	}
	s.inbox, err = c.nats.Subscribe(c.nats.NewInbox()+".*", s.arrive)
	if err != nil {
		s.member.leave()
		return nil, toStatus(err)
	}
	return s, nil
}

func (s *subscription) Next(ctx context.Context) (provider.Delivery, error) {
	if !s.active {
		if err := s.member.awaitTurn(ctx, ""); err != nil {
			return provider.Delivery{}, toStatus(err)
		}
		s.active = true
	}
	for {
		if err := s.pull(); err != nil {
			return provider.Delivery{}, toStatus(err)
		}
		select {
		case d := <-s.arrivals:
			gone, err := s.expire(ctx, d)
			if err != nil {
				return provider.Delivery{}, toStatus(err)
			}
			if !gone {
				return s.yield(ctx, d)
			}
		case <-s.changed:
		case <-s.overdue.C:
			s.mu.Lock()
			s.open.messages = 0
			s.mu.Unlock()
		case <-s.member.ctx.Done():
			return provider.Delivery{}, s.member.err()
		case <-ctx.Done():
			return provider.Delivery{}, provider.ContextError(ctx)
		}
	}
}

// expire dead-letters or drops a message if it is past the queue's MessageTTL.
func (s *subscription) expire(ctx context.Context, d *delivery) (gone bool, err error) {
	if !s.conn.expired(s.latest, d.stored) {
		return false, nil
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTimeout)
	defer cancel()
	s.latest, err = s.reload(ctx)
	if err != nil || !s.conn.expired(s.latest, d.stored) {
		return false, err
	}
	return true, d.settle(s.conn.deadLetter(ctx, s.latest, d.stored, d.moveID(s.queue.Stream)))
}

// reload returns the queue's present settings, which another client may have
// changed. It never returns nil.
func (s *subscription) reload(ctx context.Context) (*queueRecord, error) {
	queue, _, err := load[queueRecord](ctx, s.conn, s.conn.queueKey(s.queue.Name))
	if queue == nil || queue.Stream != s.queue.Stream {
		return s.queue, err
	}
	return queue, nil
}

func (s *subscription) yield(ctx context.Context, d *delivery) (provider.Delivery, error) {
	result := provider.Delivery{Settler: d, DeadLetters: s.latest.DeadLetter != nil}
	result.Headers, result.Body = decode(d.payload, d.time)
	// Classic queues keep no count, so looking at dead letters never uses them up.
	if s.source.Kind == provider.Quorum && d.earlier > 0 {
		released, err := s.timesReleased(ctx, d)
		if err != nil {
			return provider.Delivery{}, toStatus(err)
		}
		failed := d.earlier - released
		if !d.due.IsZero() {
			failed-- // A retry is delivered once only to be put off.
		}
		result.Acquired = max(failed, 0)
		d.onRecord = released > 0
	}
	d.yielded = true
	return result, nil
}

func (s *subscription) wake() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// pull asks for as much as there is room for, unless a pull is open.
func (s *subscription) pull() error {
	s.mu.Lock()
	next := s.planPullLocked()
	if next.messages == 0 {
		s.mu.Unlock()
		return nil
	}
	s.pulls++
	next.replyTo = strings.TrimSuffix(s.inbox.Subject, "*") + strconv.Itoa(s.pulls)
	s.open = next
	s.mu.Unlock()
	s.overdue.Reset(2 * pullTime)
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, next.messages, next.maxBytes, pullTime.Nanoseconds())
	return s.conn.nats.PublishRequest(natsjs.DefaultAPIPrefix+"CONSUMER.MSG.NEXT."+s.queue.Stream+"."+queueConsumer, next.replyTo, request)
}

// planPullLocked returns a pull for no messages if none is called for.
func (s *subscription) planPullLocked() pull {
	slots := s.source.Prefetch - len(s.unsettled)
	room := min(s.source.HeldBytes-s.heldBytes, pullBytes)
	switch {
	case s.open.messages > 0 || slots == 0:
		return pull{}
	case room > s.tooSmall:
		return pull{messages: slots, bytes: room, maxBytes: room}
	case len(s.unsettled) == 0:
		// A message that fits in no pull comes alone.
		return pull{messages: 1}
	}
	return pull{}
}

// arrive takes whatever a pull brings. If a reply to the server fails, the
// message comes back after leaseTime.
func (s *subscription) arrive(message *nats.Msg) {
	if message.Reply == "" {
		s.endPull(message)
		return
	}
	d, err := s.newDelivery(message)
	if err != nil {
		s.member.cancel(toStatus(err))
		return
	}
	var wait time.Duration
	if !d.due.IsZero() {
		wait = max(time.Until(d.due), 0)
	}

	s.mu.Lock()
	s.tooSmall = 0
	s.open.take(message)
	// Only a pull that was given up for lost can bring more than there is room for.
	hasSlot := s.unsettled != nil && len(s.unsettled) < s.source.Prefetch
	kept := wait == 0 && hasSlot
	if kept {
		s.unsettled[d] = struct{}{}
		s.heldBytes += len(d.payload)
		s.arrivals <- d
	}
	s.mu.Unlock()
	if !kept {
		_ = message.NakWithDelay(wait)
		s.wake()
	}
}

func (p *pull) take(message *nats.Msg) {
	p.messages = max(p.messages-1, 0)
	p.bytes -= message.Size()
	// The server says nothing when a pull's bytes run out exactly.
	if p.maxBytes > 0 && p.bytes == 0 {
		p.messages = 0
	}
}

// endPull handles a status, with which the server ends a pull.
func (s *subscription) endPull(message *nats.Msg) {
	code, reason := message.Header.Get("Status"), message.Header.Get("Description")
	outOfBytes := code == "409" && strings.Contains(reason, "MaxBytes")
	completed := code == "409" && strings.Contains(reason, "Batch Completed")
	newLeader := code == "409" && strings.Contains(reason, "Leadership")
	routine := code == "408" || outOfBytes || completed || newLeader
	if !routine {
		s.member.cancel(status.Errorf(codes.Unavailable, "NATS ended the subscription to %q: status %s %s", s.queue.Name, code, reason))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if message.Subject != s.open.replyTo {
		return
	}
	if outOfBytes {
		s.tooSmall = s.open.bytes
	}
	s.open.messages = 0
	s.wake()
}

// keepAlive stops the server from redelivering what a slow client still holds.
func (s *subscription) keepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for d := range s.unsettled {
		_ = d.message.InProgress() // At worst the message is delivered twice.
	}
}
