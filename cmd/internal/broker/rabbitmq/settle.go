package rabbitmq

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

var errEnded = status.Error(codes.Unavailable, "the subscription has ended, and the message is back in its queue")

type settler struct {
	*subscription
	held *held
}

// settle carries out a decision, and requeues the message if that fails.
func (s *settler) settle(verb string, decision func() error) error {
	if !s.backlog.claimDelivered(s.held) {
		return errEnded
	}
	defer s.backlog.drop(s.held)
	s.acked.Store(true)
	err := toStatus(decision())
	if err == nil {
		return nil
	}
	_ = s.held.message.Reject(true) // If this fails, the channel is dead, which requeues too.
	return status.Errorf(status.Code(err), "cannot %s the message, so it was requeued: %s", verb, status.Convert(err).Message())
}

func (s *settler) Ack() error {
	return s.settle("acknowledge", func() error { return s.held.message.Ack(false) })
}

func (s *settler) Reject(ctx context.Context) error {
	return s.settle("reject", func() error {
		route, message := s.queue.deadLetters, s.held.message
		if route == nil {
			return message.Reject(false)
		}
		// RabbitMQ would route a copy by the key of the copy.
		keepsKey := route.key != nil || originalKey(message) == message.RoutingKey
		if route.support == confirmedByBroker && keepsKey {
			return message.Reject(false)
		}
		return s.deadLetter(ctx, s.held, "rejected")
	})
}

func (s *settler) Retry(ctx context.Context, seconds int32) error {
	return s.settle("delay", func() error {
		return s.moveToOwnQueue(ctx, s.held, func(ctx context.Context, _ *held, m *amqp.Delivery) (confirmation, error) {
			return s.conn.sendRetry(ctx, s.source, m, seconds)
		})
	})
}

func (s *settler) Park(ctx context.Context, reason string) error {
	return s.settle("park", func() error { return s.park(ctx, s.held, reason) })
}
