package broker

import (
	"context"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// A queueFeed lasts as long as its broker connection. The broker itself keeps
// to the prefetch count and takes back what is unsettled.
type queueFeed struct {
	call         *consumeCall
	subscription provider.Subscription
}

func (c *consumeCall) openQueue(ctx context.Context, conn provider.Conn) (feed, error) {
	subscription, err := conn.Subscribe(ctx, c.source)
	return &queueFeed{call: c, subscription: subscription}, err
}

func (f *queueFeed) run(ctx context.Context) error {
	defer f.subscription.Close()
	for {
		delivery, err := f.subscription.Next(ctx)
		if err != nil {
			return err
		}
		if delivery.Acquired > f.call.proxy.config.MaxAcquired {
			f.call.session.counters.poisoned.Inc()
			err = settleDelivery(ctx, delivery.Settler, rejected, 0)
		} else {
			f.call.proxy.traceDelivery(f.call.source.Name, delivery.Headers)
			settler := delivery.Settler
			err = f.call.deliver(ctx, delivery.Headers, delivery.Body, func(ctx context.Context, outcome outcome, delay int32) error {
				return settleDelivery(ctx, settler, outcome, delay)
			})
		}
		if err != nil {
			return err
		}
	}
}

func settleDelivery(ctx context.Context, settler provider.Settler, outcome outcome, delay int32) error {
	if outcome == acked {
		return settler.Ack()
	}
	ctx, cancel := context.WithTimeout(ctx, settleTimeout)
	defer cancel()
	if outcome == retried {
		return settler.Retry(ctx, delay)
	}
	return settler.Reject(ctx)
}
