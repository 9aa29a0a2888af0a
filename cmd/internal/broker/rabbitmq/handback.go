package rabbitmq

import (
	"context"
	"slices"
)

// Release leaves a delivery in its place, which keeps the queue's order, and
// remembers that this return was no failure. Another proxy cannot know that,
// and neither can RabbitMQ, so a message that either would soon give up on is
// replaced by a copy.
func (s *subscription) Release(ctx context.Context) error {
	released := history{released: 1}
	rest := s.quiesce(ctx, released)
	defer s.finish(rest, released)
	worn := slices.DeleteFunc(slices.Clone(rest), func(h *held) bool { return !s.wornByReturn(h) })
	// Returns that this process did not see get the benefit of the doubt.
	failures := s.renewAll(ctx, worn, func(h *held) int64 { return h.carried + h.history.failed })
	for i, err := range failures {
		if err != nil {
			return err
		}
		// The next copy could look just like this one.
		s.conn.provider.histories.set(worn[i].fingerprint, history{})
	}
	return nil
}

func (s *subscription) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), closeTimeout)
	defer cancel()
	failed := history{failed: 1}
	s.finish(s.quiesce(ctx, failed), failed)
}

// wornByReturn reports whether one more return would reach a limit.
func (s *subscription) wornByReturn(h *held) bool {
	returns := h.returns + 1
	return s.queue.counts() && (returns >= s.queue.renewAt() || h.carried+returns > s.source.MaxAcquired)
}

// claimRest claims the deliveries that are going back, and adds this return to
// the history of each.
func (s *subscription) claimRest(this history) []*held {
	rest := s.backlog.claimRest()
	if s.queue.counts() {
		for _, h := range rest {
			total := history{released: h.history.released + this.released, failed: h.history.failed + this.failed}
			s.conn.provider.histories.set(h.fingerprint, total)
		}
	}
	return rest
}

// quiesce stops the deliveries, lets those on their way arrive and the leavers
// leave, and claims the rest. RabbitMQ counts a return even against a message
// that was never seen, so without this, calls that end at once could wear it out.
func (s *subscription) quiesce(ctx context.Context, this history) []*held {
	err := s.conn.requests.do(ctx, s.stopDeliveries, nil)
	if err != nil {
		s.stopMoving()
	}
	select {
	case <-s.moved:
	case <-ctx.Done():
	}
	return s.claimRest(this)
}

func (s *subscription) stopDeliveries() error {
	if !s.queue.counts() {
		close(s.lastCall)
		return nil
	}
	// Cancelling would return the deliveries that are still on their way unseen
	// and ahead of the rest. The first round trip brings what the queue has sent
	// to RabbitMQ's end of the channel, and the second brings it here.
	for range 2 {
		if err := s.roundTrip(); err != nil {
			return err
		}
	}
	// Cancelling also hands the queue to a waiting single active consumer ahead of
	// what this one returns, so it is worth it only if copies break the order anyway.
	if s.queue.arguments.SingleActive && !s.backlog.holds(s.wornByReturn) {
		defer close(s.lastCall)
		return s.flushAcks()
	}
	return s.channel.Cancel(consumerTag, false)
}

// flushAcks has the queue take the acks that RabbitMQ is holding back, as a cancel
// would. A second consumer of a single active queue gets no messages, and is
// registered only after the commands before it have been applied.
func (s *subscription) flushAcks() error {
	const tag = consumerTag + "-flush"
	if !s.acked.Load() {
		return nil
	}
	if _, err := s.channel.Consume(s.source.Name, tag, false, false, false, false, nil); err != nil {
		return err
	}
	return s.channel.Cancel(tag, false)
}

// roundTrip returns once RabbitMQ has dealt with all that was sent on the channel.
func (s *subscription) roundTrip() error { return findQueue(s.source.Name)(s.channel) }

// finish closes the channel, which returns whatever has not been acknowledged.
func (s *subscription) finish(claimed []*held, this history) {
	s.stopMoving()
	s.closeChannel()
	<-s.received
	<-s.moved
	for _, h := range append(claimed, s.claimRest(this)...) {
		s.backlog.drop(h)
	}
}
