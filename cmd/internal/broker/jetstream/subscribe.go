package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	// dueHeader holds the Unix millisecond before which a retry is not delivered.
	dueHeader = "Godwit-Due"
	// pullTime bounds how long it takes to notice that a pull went unheard.
	pullTime = 5 * time.Second
	// pullBytes bounds one pull, well under what makes a server drop a slow client.
	pullBytes = 16 << 20
	// drainTime is how long a closing subscription waits for what is on the wire.
	drainTime = time.Second
)

// A subscription pulls from a queue's shared consumer. It makes the pulls
// itself, because the library's iterators count messages received rather than
// settled, and drop what they have buffered when they stop.
type subscription struct {
	conn   *conn
	source *provider.Source
	queue  *queueRecord
	member *membership
	inbox  *nats.Subscription
	// arrivals holds those of the unsettled messages that Next has yet to yield.
	arrivals chan *nats.Msg
	// changed is signalled when another pull may be called for.
	changed chan struct{}

	// Only Next uses these.
	active  bool
	pulls   int
	overdue *time.Timer

	mu sync.Mutex
	// One pull is open at a time, and wanted is its balance.
	wanted  int
	replyTo string
	// unsettled has a message from its arrival, so that it is kept alive while
	// it waits for a slow client. It is nil after Close.
	unsettled map[*nats.Msg]struct{}
}

func (c *conn) Subscribe(ctx context.Context, source *provider.Source) (provider.Subscription, error) {
	ctx = perRequest{ctx}
	queue, consumer, _, err := c.findQueue(ctx, source.Name)
	if err != nil {
		return nil, toStatus(err)
	} else if consumer == nil {
		return nil, status.Errorf(codes.Unavailable, "queue %q has just expired", source.Name)
	}
	s := &subscription{
		conn: c, source: source, queue: queue, active: !queue.SingleActive,
		arrivals: make(chan *nats.Msg, source.Prefetch), changed: make(chan struct{}, 1),
		overdue: time.NewTimer(pullTime), unsettled: make(map[*nats.Msg]struct{}),
	}
	if s.member, err = c.join(ctx, source, queue.Stream, s.keepAlive); err != nil {
		return nil, toStatus(err)
	}
	if s.inbox, err = c.nats.Subscribe(c.nats.NewInbox()+".*", s.arrive); err != nil {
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
		case message := <-s.arrivals:
			return s.open(message)
		case <-s.changed:
		case <-s.overdue.C:
			s.mu.Lock()
			s.wanted = 0
			s.mu.Unlock()
		case <-s.member.ctx.Done():
			return provider.Delivery{}, s.member.err()
		case <-ctx.Done():
			return provider.Delivery{}, provider.ContextError(ctx)
		}
	}
}

func (s *subscription) wake() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// pull asks for as many messages as there are free slots, unless a pull is open.
func (s *subscription) pull() error {
	s.mu.Lock()
	free := s.source.Prefetch - len(s.unsettled)
	if s.wanted > 0 || free == 0 {
		s.mu.Unlock()
		return nil
	}
	s.pulls++
	replyTo := strings.TrimSuffix(s.inbox.Subject, "*") + strconv.Itoa(s.pulls)
	s.wanted, s.replyTo = free, replyTo
	s.mu.Unlock()
	s.overdue.Reset(2 * pullTime)
	request := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d}`, free, pullBytes, pullTime.Nanoseconds())
	return s.conn.nats.PublishRequest(natsjs.DefaultAPIPrefix+"CONSUMER.MSG.NEXT."+s.queue.Stream+"."+queueConsumer, replyTo, request)
}

// arrive takes whatever a pull brings. If a reply to the server fails, the
// message comes back after leaseTime.
func (s *subscription) arrive(message *nats.Msg) {
	if message.Reply == "" {
		s.endPull(message)
		return
	}
	var wait time.Duration
	if due, ok := dueTime(message); ok {
		wait = time.Until(due)
	}
	expired := s.queue.TTL > 0 && -wait > s.queue.TTL

	s.mu.Lock()
	s.wanted--
	// Only a pull that was given up for lost can bring more than there is room for.
	kept := wait <= 0 && !expired && s.unsettled != nil && len(s.unsettled) < s.source.Prefetch
	if kept {
		s.unsettled[message] = struct{}{}
		s.arrivals <- message
	}
	s.mu.Unlock()
	switch {
	case kept:
		return
	case expired:
		_ = message.Ack()
	default:
		_ = message.NakWithDelay(max(wait, 0))
	}
	s.wake()
}

// dueTime reports whether a message is a retry, and when its delay ends.
func dueTime(message *nats.Msg) (time.Time, bool) {
	text := message.Header.Get(dueHeader)
	if text == "" {
		return time.Time{}, false
	}
	due, err := strconv.ParseInt(text, 10, 64)
	return time.UnixMilli(due), err == nil
}

func (s *subscription) open(message *nats.Msg) (provider.Delivery, error) {
	meta, err := message.Metadata()
	if err != nil {
		return provider.Delivery{}, toStatus(err)
	}
	d := provider.Delivery{Settler: &delivery{subscription: s, message: message, stored: meta.Timestamp}}
	d.Headers, d.Body = decode(message.Data, meta.Timestamp)
	// Classic queues keep no count, so looking at dead letters never uses them up.
	if s.source.Kind == provider.Quorum {
		d.Acquired = int64(meta.NumDelivered) - 1
		if _, retry := dueTime(message); retry {
			d.Acquired-- // For the delivery that was put off.
		}
	}
	return d, nil
}

// endPull handles a status, with which the server ends a pull.
func (s *subscription) endPull(message *nats.Msg) {
	code, reason := message.Header.Get("Status"), message.Header.Get("Description")
	routine := code == "408" || code == "409" && (strings.Contains(reason, "MaxBytes") ||
		strings.Contains(reason, "Batch Completed") || strings.Contains(reason, "Leadership"))
	if !routine {
		s.member.cancel(status.Errorf(codes.Unavailable, "NATS ended the subscription to %q: status %s %s", s.queue.Name, code, reason))
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if message.Subject == s.replyTo {
		s.wanted = 0
		s.wake()
	}
}

// keepAlive stops the server from redelivering what a slow client still holds.
func (s *subscription) keepAlive() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for message := range s.unsettled {
		_ = message.InProgress() // At worst the message is delivered twice.
	}
}

// Close returns deliveries at once and in order, those still on the wire
// included. Any that it fails to return come back after leaseTime.
func (s *subscription) Close() {
	drained := make(chan struct{})
	s.inbox.SetClosedHandler(func(string) { close(drained) })
	if s.inbox.Drain() == nil {
		select {
		case <-drained:
		case <-time.After(drainTime):
		}
	}
	s.mu.Lock()
	held := slices.Collect(maps.Keys(s.unsettled))
	s.unsettled = nil
	s.mu.Unlock()
	slices.SortFunc(held, func(a, b *nats.Msg) int { return cmp.Compare(sequenceOf(a), sequenceOf(b)) })
	for _, message := range held {
		_ = message.Nak()
	}
	s.member.leave()
}

func sequenceOf(message *nats.Msg) uint64 {
	if meta, err := message.Metadata(); err == nil {
		return meta.Sequence.Stream
	}
	return 0
}

type delivery struct {
	*subscription
	message *nats.Msg
	stored  time.Time
}

// settle acknowledges the message, or requeues it if passing it on failed.
func (d *delivery) settle(passedOn error) error {
	d.mu.Lock()
	_, held := d.unsettled[d.message]
	delete(d.unsettled, d.message)
	d.mu.Unlock()
	d.wake()
	switch {
	case !held:
		return status.Error(codes.Unavailable, "the subscription has ended")
	case passedOn != nil:
		_ = d.message.Nak() // If this fails, it comes back after leaseTime.
		return status.Errorf(codes.Unavailable, "cannot pass the message on, so it was requeued: %s", status.Convert(passedOn).Message())
	}
	return toStatus(d.message.Ack())
}

func (d *delivery) Ack() error { return d.settle(nil) }

func (d *delivery) Reject(ctx context.Context) error {
	dead := d.queue.DeadLetter
	if dead == nil {
		return d.settle(nil)
	}
	headers, body := decode(d.message.Data, d.stored)
	address := &arkepb.Address{Name: dead.Address, Subjects: []string{dead.Subject}}
	confirmation, err := d.conn.Publish(ctx, &arkepb.Message{Address: address, Headers: headers, Body: body})
	if err == nil {
		err = confirmation.Wait(ctx)
	}
	if errors.Is(err, provider.ErrUnroutable) {
		err = nil
	}
	return d.settle(err)
}

// Retry queues a copy that arrive will put off until it is due. Delaying the
// original would not count the retry in a header, and would use up the
// message's allowance of failed deliveries.
func (d *delivery) Retry(ctx context.Context, seconds int32) error {
	headers, body := decode(d.message.Data, d.stored)
	provider.CountRetry(headers)
	due := time.Now().Add(time.Duration(seconds) * time.Second)
	header := nats.Header{dueHeader: {strconv.FormatInt(due.UnixMilli(), 10)}}
	if d.queue.TTL > 0 {
		// The server would count the delay as age. arrive counts from the due time.
		header.Set(natsjs.MsgTTLHeader, "never")
	}
	_, err := d.conn.js.PublishMsg(ctx, &nats.Msg{Subject: dataPrefix + d.queue.Stream, Header: header, Data: encode(headers, body)})
	return d.settle(err)
}
