package rabbitmq

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// consumerTag needs to be unique only on its channel, which has one consumer.
const consumerTag = "godwit"

// A subscription has two goroutines. One takes every delivery from the library
// as it arrives. The other moves those that must not wait for the client.
type subscription struct {
	conn    *conn
	source  *provider.Source
	queue   *queueState
	channel *amqp.Channel
	backlog *backlog

	// received is closed after the last delivery, and moved after the last move.
	received, moved chan struct{}
	// leavers wakes the goroutine that moves. It ends after its next round once
	// lastCall is closed, and stopMoving interrupts it.
	leavers, lastCall chan struct{}
	stopMoving        context.CancelFunc
	// failed carries the first failure of that goroutine to Next.
	failed chan error
	// acked is set once the client has settled a delivery.
	acked atomic.Bool
	// closing closes the channel once, since a second call would not wait.
	closing sync.Once
}

func (c *conn) Subscribe(ctx context.Context, source *provider.Source) (provider.Subscription, error) {
	s := &subscription{
		conn: c, source: source, backlog: newBacklog(source.HeldBytes),
		received: make(chan struct{}), moved: make(chan struct{}), leavers: make(chan struct{}, 1), lastCall: make(chan struct{}),
		failed: make(chan error, 1),
	}
	err := c.requests.do(ctx, func() error { return s.start(ctx) }, s.Close)
	return s, err
}

func (s *subscription) start(ctx context.Context) (err error) {
	s.queue, err = s.conn.stateOf(ctx, s.source)
	if err != nil {
		return err
	}
	s.channel, err = s.conn.amqp.Channel()
	if err != nil {
		return err
	}
	deliveries, err := s.consume()
	if err != nil {
		s.closeChannel()
		return err
	}
	ctx, s.stopMoving = context.WithCancel(context.WithoutCancel(ctx))
	go s.receive(deliveries)
	go s.moveLeavers(ctx)
	return nil
}

func (s *subscription) consume() (<-chan amqp.Delivery, error) {
	if err := s.channel.Qos(s.source.Prefetch, 0, false); err != nil {
		return nil, err
	}
	exclusive := s.source.Exclusive && s.source.Kind == provider.Classic
	deliveries, err := s.channel.Consume(s.source.Name, consumerTag, false, exclusive, false, false, nil)
	if hasCode(err, amqp.AccessRefused) && strings.Contains(err.Error(), "exclusive use") {
		return nil, status.Errorf(codes.FailedPrecondition, "source %q is in exclusive use", s.source.Name)
	}
	return deliveries, err
}

func (s *subscription) receive(deliveries <-chan amqp.Delivery) {
	defer close(s.received)
	queue := s.conn.identify(s.source.Name)
	for message := range deliveries {
		h := &held{message: &message}
		if s.queue.counts() {
			s.recall(queue, h)
		}
		s.conn.guard.intake.RLock()
		err := s.backlog.add(h)
		s.conn.guard.intake.RUnlock()
		if err != nil {
			s.conn.warn(s.source.Name, "prefetched messages exceed their bound in memory, because no temporary file can be written; set TMPDIR", "error", err)
		}
		if s.fateOf(h) == toClient {
			s.backlog.queueForClient(h)
			continue
		}
		s.backlog.queueToLeave(h)
		wake(s.leavers)
	}
}

// recall fills in what is known of a message's earlier deliveries.
func (s *subscription) recall(queue uint64, h *held) {
	m := h.message
	h.returns, h.fingerprint = returnCount(m), fingerprint(queue, m)
	// A copy that expired into another queue leaves its failures behind.
	if m.Exchange == "" && m.RoutingKey == s.source.Name {
		h.carried, _ = m.Headers[failedHeader].(int64)
	}
	if h.returns > 0 {
		known, _ := s.conn.provider.histories.get(h.fingerprint)
		h.history.released = min(known.released, h.returns)
		h.history.failed = min(known.failed, h.returns-h.history.released)
	}
}

func (s *subscription) Next(ctx context.Context) (provider.Delivery, error) {
	for {
		select {
		case <-s.received:
			return provider.Delivery{}, s.endError()
		default:
		}
		h, err := s.backlog.deliver()
		if err != nil {
			return provider.Delivery{}, err
		}
		if h != nil {
			headers, body := present(h.message)
			return provider.Delivery{
				Headers: headers, Body: body, Acquired: h.failures(), DeadLetters: s.queue.deadLetters != nil,
				Settler: &settler{subscription: s, held: h},
			}, nil
		}
		select {
		case <-s.backlog.changed:
		case <-s.received:
		case err := <-s.failed:
			return provider.Delivery{}, err
		case <-ctx.Done():
			return provider.Delivery{}, provider.ContextError(ctx)
		}
	}
}

func (s *subscription) endError() error {
	if s.conn.amqp.IsClosed() {
		return provider.ErrLost
	}
	return status.Errorf(codes.Unavailable, "RabbitMQ ended the subscription to %q: the queue is gone or an ack was overdue", s.source.Name)
}

func (s *subscription) closeChannel() {
	s.closing.Do(func() {
		_ = s.channel.Close() // A dead channel has returned its deliveries too.
	})
}
