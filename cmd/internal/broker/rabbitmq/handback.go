package rabbitmq

import (
	"context"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Release leaves a delivery in its place, which keeps the queue's order, and
// remembers that this return was no failure. Another proxy cannot know that,
// and neither can RabbitMQ, so a message that either would soon give up on is
// replaced by a copy.
func (s *subscription) Release(ctx context.Context) error {
	rest := s.quiesce(ctx)
	defer s.finish(rest)
	var worn []*held
	for _, h := range rest {
		if s.wornByReturn(h) {
			worn = append(worn, h)
		}
		s.record(h, history{released: h.history.released + 1, failed: h.history.failed})
	}
	failures := s.moveAll(ctx, worn, func(ctx context.Context, h *held, m *amqp.Delivery) (confirmation, error) {
		// Returns that this process did not see get the benefit of the doubt.
		return s.sendRenewal(ctx, m, h.carried+h.history.failed)
	})
	for i, err := range failures {
		if err != nil {
			return err
		}
		// The next copy could look just like this one.
		s.record(worn[i], history{})
	}
	return nil
}

func (s *subscription) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	rest := s.quiesce(ctx)
	for _, h := range rest {
		s.record(h, history{released: h.history.released, failed: h.history.failed + 1})
	}
	s.finish(rest)
}

// wornByReturn reports whether one more return would reach a limit.
func (s *subscription) wornByReturn(h *held) bool {
	returns := h.returns + 1
	return s.queue.counts() && (returns >= s.queue.renewAt() || h.carried+returns > s.source.MaxAcquired)
}

func (s *subscription) record(h *held, past history) {
	if s.queue.counts() {
		s.conn.provider.histories.set(h.fingerprint, past)
	}
}

// quiesce stops the deliveries, lets those on their way arrive and the leavers
// leave, and claims the rest. RabbitMQ counts a return even against a message
// that was never seen, so without this, calls that end at once could wear it out.
func (s *subscription) quiesce(ctx context.Context) []*held {
	err := s.conn.requests.do(ctx, s.stopDeliveries, nil)
	if err != nil {
		s.stopMoving()
	}
	select {
	case <-s.moved:
	case <-ctx.Done():
	}
	return s.backlog.claimRest()
}

func (s *subscription) stopDeliveries() error {
	if !s.queue.counts() {
		close(s.lastCall)
		return nil
	}
	if s.queue.arguments.SingleActive {
		// Cancelling hands the queue to the next consumer ahead of what this one
		// returns, so it is worth it only if the order must be broken anyway. The
		// round trip through the queue brings in what is on its way.
		if _, err := s.channel.QueueDeclarePassive(s.source.Name, true, false, false, false, nil); err != nil {
			return err
		}
		if !s.backlog.holds(s.wornByReturn) {
			close(s.lastCall)
			return nil
		}
	}
	return s.channel.Cancel(consumerTag, false)
}

// finish closes the channel, which returns whatever has not been acknowledged.
func (s *subscription) finish(claimed []*held) {
	s.stopMoving()
	s.closeChannel()
	<-s.received
	<-s.moved
	for _, h := range append(claimed, s.backlog.claimRest()...) {
		s.backlog.drop(h)
	}
}
