package rabbitmq

import (
	"context"
	"errors"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// A fate is what becomes of a delivery on its arrival.
type fate int

const (
	toClient fate = iota
	// toRenew replaces a message with a copy, before RabbitMQ's count reaches
	// the limit at which it would drop the message.
	toRenew
	toParkUnreadable
	// toGiveUp applies the delivery limit of an operator's policy.
	toGiveUp
)

func (s *subscription) fateOf(h *held) fate {
	_, unreadable := h.message.Headers[unreadableHeader].(int64)
	switch {
	case unreadable:
		return toParkUnreadable
	case !s.queue.counts():
		return toClient
	case h.failures() > s.queue.policyLimit():
		return toGiveUp
	case h.returns >= s.queue.renewAt():
		return toRenew
	}
	return toClient
}

// A sender publishes the copy that takes a delivery's place.
type sender func(context.Context, *held, *amqp.Delivery) (confirmation, error)

// moveAll sends a copy of each claimed delivery, in order, and acknowledges
// those whose copies are confirmed. It returns each one's result.
func (s *subscription) moveAll(ctx context.Context, batch []*held, send sender) []error {
	confirmations, failures := make([]confirmation, len(batch)), make([]error, len(batch))
	for i, h := range batch {
		// A closed channel has returned the original, so a copy would be a duplicate.
		if s.channel.IsClosed() {
			failures[i] = errEnded
			continue
		}
		m, err := h.whole()
		if err == nil {
			confirmations[i], err = send(ctx, h, m)
		}
		failures[i] = err
	}
	for i, h := range batch {
		if failures[i] == nil {
			failures[i] = confirmations[i].Wait(ctx)
		}
		if failures[i] == nil {
			failures[i] = toStatus(h.message.Ack(false))
		} else {
			// The cause may be a queue that was deleted since it was declared.
			s.conn.forgetDeclarations()
		}
	}
	return failures
}

func (s *subscription) move(ctx context.Context, h *held, send sender) error {
	return s.moveAll(ctx, []*held{h}, send)[0]
}

// moveToOwnQueue is for a sender that declares its queue. If that queue has been
// deleted since, the failed move makes the sender declare it again.
func (s *subscription) moveToOwnQueue(ctx context.Context, h *held, send sender) error {
	err := s.move(ctx, h, send)
	if errors.Is(err, provider.ErrUnroutable) {
		return s.move(ctx, h, send)
	}
	return err
}

func (s *subscription) moveLeavers(ctx context.Context) {
	defer close(s.moved)
	for {
		select {
		case <-s.leavers:
			s.dismiss(ctx, s.backlog.claimLeaving())
			continue
		case <-s.received:
		case <-s.lastCall:
		case <-ctx.Done():
			return
		}
		// A closed channel has returned the leavers to their queue.
		if !s.channel.IsClosed() {
			s.dismiss(ctx, s.backlog.claimLeaving())
		}
		return
	}
}

func (s *subscription) dismiss(ctx context.Context, leavers []*held) {
	var worn []*held
	for _, h := range leavers {
		if s.fateOf(h) == toRenew {
			worn = append(worn, h)
			continue
		}
		if err := s.setAside(ctx, h); err != nil {
			select {
			case s.failed <- status.Errorf(status.Code(err), "cannot set aside a message of %q that cannot be delivered: %s", s.source.Name, status.Convert(err).Message()):
			default:
			}
		}
		s.backlog.drop(h)
	}

	failures := s.renewAll(ctx, worn, (*held).failures)
	for i, h := range worn {
		if failures[i] == nil {
			s.backlog.drop(h)
		} else {
			s.rescue(ctx, h, failures[i])
		}
	}
}

// rescue deals with a worn message whose copy was refused, as by a full queue.
// It is delivered while it has returns to spare, and then parked.
func (s *subscription) rescue(ctx context.Context, h *held, refusal error) {
	if ctx.Err() == nil && !s.channel.IsClosed() {
		s.conn.warn(s.source.Name, "a message is near RabbitMQ's delivery limit and could not be replaced by a copy", "error", refusal)
	}
	if h.returns >= s.queue.limit()*3/4 && s.parkUnasked(ctx, h, provider.ReasonDeliveryLimit) == nil {
		s.backlog.drop(h)
		return
	}
	s.backlog.queueForClient(h)
}

func (s *subscription) setAside(ctx context.Context, h *held) error {
	switch {
	case s.fateOf(h) == toParkUnreadable:
		return s.parkUnasked(ctx, h, provider.ReasonUnreadable)
	case s.queue.deadLetters != nil:
		return s.deadLetter(ctx, h, "delivery_limit")
	}
	return s.parkUnasked(ctx, h, provider.ReasonDeliveryLimit)
}

// renewAll replaces each claimed delivery with a copy that carries its count of
// failed deliveries, and returns each one's result.
//
// RabbitMQ holds acks back while a quorum queue has over 32 of a channel's
// commands to apply, and forgets them if the channel closes, which would leave
// both copy and original. So the last copy follows the others' acks into the
// queue, and its confirm shows that the queue has caught up.
func (s *subscription) renewAll(ctx context.Context, batch []*held, failed func(*held) int64) []error {
	send := func(ctx context.Context, h *held, m *amqp.Delivery) (confirmation, error) {
		return s.sendRenewal(ctx, m, failed(h))
	}
	if len(batch) < 2 {
		return s.moveAll(ctx, batch, send)
	}
	last := len(batch) - 1
	failures := s.moveAll(ctx, batch[:last], send)
	err := s.conn.requests.do(ctx, s.roundTrip, nil)
	if err == nil {
		err = s.move(ctx, batch[last], send)
	}
	return append(failures, err)
}

// sendRenewal puts a copy at the back of the message's own queue.
func (s *subscription) sendRenewal(ctx context.Context, m *amqp.Delivery, failures int64) (confirmation, error) {
	renewal := copyOf(m)
	renewal.Expiration = m.Expiration
	renewal.Headers[keyHeader] = []byte(originalKey(m))
	renewal.Headers[failedHeader] = failures
	if unreadable, ok := m.Headers[unreadableHeader]; ok {
		renewal.Headers[unreadableHeader] = unreadable
	}
	return s.conn.mover.send(ctx, "", s.source.Name, renewal, true)
}

// deadLetter does with a confirm what RabbitMQ would do without one, and adds
// the same headers. A dead letter that reaches no queue is parked.
func (s *subscription) deadLetter(ctx context.Context, h *held, reason string) error {
	err := s.move(ctx, h, func(ctx context.Context, _ *held, m *amqp.Delivery) (confirmation, error) {
		route, key := s.queue.deadLetters, originalKey(m)
		letter := copyOf(m)
		delete(letter.Headers, keyHeader)
		recordDeath(letter.Headers, s.source.Name, m.Exchange, key, reason)
		if route.key != nil {
			key = *route.key
		}
		return s.conn.mover.send(ctx, route.exchange, key, letter, true)
	})
	switch route := s.queue.deadLetters; {
	case errors.Is(err, provider.ErrUnroutable), isMissingExchange(err, route.exchange):
		return s.parkUnasked(ctx, h, provider.ReasonNoRoute)
	case status.Code(err) == codes.PermissionDenied && route.support != unknownToBroker:
		s.conn.advise(s.source.Name, "RabbitMQ moves this queue's dead letters without a confirm, and the user may not publish them", s.queue, confirmedMoves)
		return h.message.Reject(false)
	}
	return err
}

func recordDeath(headers amqp.Table, queue, exchange, key, reason string) {
	death := amqp.Table{
		"queue": queue, "reason": reason, "exchange": exchange, "routing-keys": []any{key}, "time": time.Now(), "count": int64(1),
	}
	deaths := []any{death}
	earlier, _ := headers["x-death"].([]any)
	for _, entry := range earlier {
		table, _ := entry.(amqp.Table)
		if stringify(table["queue"]) != queue || stringify(table["reason"]) != reason {
			deaths = append(deaths, entry)
			continue
		}
		count, _ := table["count"].(int64)
		death["count"] = count + 1
	}
	headers["x-death"] = deaths
	for name, value := range map[string]string{"queue": queue, "reason": reason, "exchange": exchange} {
		headers["x-last-death-"+name] = value
		if headers["x-first-death-"+name] == nil {
			headers["x-first-death-"+name] = value
		}
	}
}
