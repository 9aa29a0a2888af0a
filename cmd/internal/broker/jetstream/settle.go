package jetstream

import (
	"context"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

var errEnded = status.Error(codes.Unavailable, "the subscription has ended")

// A delivery is a message that a subscription holds.
type delivery struct {
	stored
	subscription *subscription
	message      *nats.Msg
	arrived      time.Time
	// earlier counts the server's earlier deliveries of the message.
	earlier int64

	// Next sets these before it yields the delivery.
	yielded bool
	// onRecord says that the queue's releaseRecord names the message.
	onRecord bool
}

func (s *subscription) newDelivery(message *nats.Msg) (*delivery, error) {
	meta, err := message.Metadata()
	if err != nil {
		return nil, err
	}
	return &delivery{
		stored:       stored{payload: message.Data, sequence: meta.Sequence.Stream, time: meta.Timestamp, due: dueTime(message.Header)},
		subscription: s, message: message, arrived: time.Now(), earlier: int64(meta.NumDelivered) - 1,
	}, nil
}

// settle acknowledges the message, or requeues it if passing it on failed.
func (d *delivery) settle(passedOn error) error {
	s := d.subscription
	s.mu.Lock()
	_, held := s.unsettled[d]
	if held {
		delete(s.unsettled, d)
		s.heldBytes -= len(d.payload)
	}
	if d.onRecord && passedOn == nil && len(s.finished) < maxReleased {
		s.finished = append(s.finished, d.sequence)
	}
	s.mu.Unlock()
	s.wake()
	switch {
	case !held:
		return errEnded
	case passedOn != nil:
		_ = d.message.Nak() // If this fails, it comes back after leaseTime.
		return status.Errorf(codes.Unavailable, "cannot pass the message on, so it was requeued: %s", status.Convert(passedOn).Message())
	}
	return toStatus(d.message.Ack())
}

// passOn settles the message once move has stored it elsewhere.
func (d *delivery) passOn(ctx context.Context, move func(*conn, *queueRecord) error) error {
	s := d.subscription
	s.mu.Lock()
	_, held := s.unsettled[d]
	s.mu.Unlock()
	if !held {
		return errEnded
	}
	queue, err := s.reload(ctx)
	if err != nil {
		return d.settle(err)
	}
	return d.settle(move(s.conn, queue))
}

func (d *delivery) Ack() error { return d.settle(nil) }

func (d *delivery) Reject(ctx context.Context) error {
	return d.passOn(ctx, func(c *conn, queue *queueRecord) error { return c.deadLetter(ctx, queue, d.stored, "") })
}

func (d *delivery) Park(ctx context.Context, reason string) error {
	return d.passOn(ctx, func(c *conn, queue *queueRecord) error { return c.park(ctx, queue.Name, d.stored, reason, "") })
}

// Retry queues a copy that arrive will put off until it is due. Delaying the
// original would not count the retry in a header, and would use up the
// message's allowance of failed deliveries.
func (d *delivery) Retry(ctx context.Context, seconds int32) error {
	return d.passOn(ctx, func(c *conn, queue *queueRecord) error {
		// The server would count the delay as age.
		if queue.TTL > 0 && !queue.Reaped {
			if err := c.takeOverExpiry(ctx, queue); err != nil {
				return err
			}
		}
		headers, body := decode(d.payload, d.time)
		provider.CountRetry(headers)
		due := time.Now().Add(time.Duration(seconds) * time.Second)
		header := nats.Header{dueHeader: {strconv.FormatInt(due.UnixMilli(), 10)}}
		return c.move(ctx, &nats.Msg{Subject: dataPrefix + queue.Stream, Header: header, Data: encode(headers, body)}, "")
	})
}
