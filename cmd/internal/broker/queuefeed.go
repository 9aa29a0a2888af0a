package broker

import (
	"context"
	"errors"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// A queueFeed lasts as long as its broker connection. The provider keeps to the
// prefetch count and to the bound in bytes, and takes back what is unsettled.
type queueFeed struct {
	call         *consumeCall
	subscription provider.Subscription
}

func (c *consumeCall) openQueue(ctx context.Context, conn provider.BrokerConn) (feed, error) {
	subscription, err := conn.Subscribe(ctx, c.source)
	return &queueFeed{call: c, subscription: subscription}, err
}

func (f *queueFeed) run(ctx context.Context) error {
	err := f.pump(ctx)
	if f.abandoned(ctx) {
		f.subscription.Close()
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), handBackWait)
	defer cancel()
	released := f.subscription.Release(ctx)
	if released != nil {
		f.call.session.log.Debug("unsettled deliveries went back as failed ones", "source", f.call.source.Name, "error", released)
	}
	return err
}

// abandoned reports whether the client cancelled the call or vanished. Only that
// may be the fault of a message, so only that counts as a failed delivery.
func (f *queueFeed) abandoned(ctx context.Context) bool {
	cancelled := errors.Is(context.Cause(ctx), context.Canceled)
	return cancelled && !f.call.proxy.isDraining()
}

func (f *queueFeed) pump(ctx context.Context) error {
	for {
		delivery, err := f.subscription.Next(ctx)
		if err != nil {
			return err
		}
		if err := f.offer(ctx, delivery); err != nil {
			return err
		}
	}
}

// offer passes a delivery to the client, unless it has failed too often or the
// client could not receive it.
func (f *queueFeed) offer(ctx context.Context, delivery provider.Delivery) error {
	call, settler := f.call, delivery.Settler
	if delivery.Acquired > call.proxy.config.MaxAcquired {
		return f.retire(ctx, delivery)
	}
	call.proxy.traceDelivery(call.source.Name, delivery.Headers)
	if reason := call.obstacle(delivery.Headers, delivery.Body); reason != "" {
		return f.park(ctx, settler, reason)
	}
	return call.deliver(ctx, delivery.Headers, delivery.Body, func(ctx context.Context, outcome outcome, delay int32) error {
		return settleDelivery(ctx, settler, outcome, delay)
	})
}

// retire dead-letters a message that has passed the delivery limit, or parks it
// where a reject would drop it.
func (f *queueFeed) retire(ctx context.Context, delivery provider.Delivery) error {
	session := f.call.session
	if delivery.DeadLetters {
		if err := settleDelivery(context.WithoutCancel(ctx), delivery.Settler, rejected, 0); err != nil {
			return err
		}
		session.log.Warn("dead-lettered a message", "source", f.call.source.Name, "reason", provider.ReasonDeliveryLimit)
	} else if err := f.park(ctx, delivery.Settler, provider.ReasonDeliveryLimit); err != nil {
		return err
	}
	session.counters.poisoned.Inc()
	return nil
}

// park outlasts the call, since a move that is cut short leaves two copies.
func (f *queueFeed) park(ctx context.Context, settler provider.Settler, reason string) error {
	ctx, cancel := settleLimit.Apply(context.WithoutCancel(ctx))
	defer cancel()
	if err := settler.Park(ctx, reason); err != nil {
		return err
	}
	f.call.session.noteParked(f.call.source.Name, reason)
	return nil
}

func settleDelivery(ctx context.Context, settler provider.Settler, outcome outcome, delay int32) error {
	if outcome == acked {
		return settler.Ack()
	}
	ctx, cancel := settleLimit.Apply(ctx)
	defer cancel()
	if outcome == retried {
		return settler.Retry(ctx, delay)
	}
	return settler.Reject(ctx)
}
