package rabbitmq

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// parkedName differs for any two sources, so that a replay reaches only its own.
func parkedName(source string) string { return suffixed(source, ".parked") }

func suffixed(name, suffix string) string {
	if len(name)+len(suffix) > provider.MaxName {
		return fmt.Sprintf("%x%s", sha256.Sum256([]byte(name)), suffix)
	}
	return name + suffix
}

func (s *subscription) park(ctx context.Context, h *held, reason string) error {
	return s.moveToOwnQueue(ctx, h, func(ctx context.Context, _ *held, m *amqp.Delivery) (confirmation, error) {
		name := parkedName(s.source.Name)
		_, err := s.conn.once(ctx, declaration{name: name, role: parkedRole}, func() (string, error) {
			return name, s.conn.declareParked(name)
		})
		if err != nil {
			return confirmation{}, err
		}
		parked := copyOf(m)
		parked.Headers[keyHeader] = []byte(originalKey(m))
		parked.Headers[parkedIDHeader] = []byte(rand.Text())
		parked.Headers[parkedReasonHeader] = []byte(reason)
		parked.Headers[parkedTimeHeader] = time.Now().UnixMilli()
		return s.conn.mover.send(ctx, "", name, parked, true)
	})
}

// declareParked makes a queue that refuses a message at a policy's length, where
// RabbitMQ's default would drop the oldest.
func (c *conn) declareParked(name string) error {
	_, err := c.declareBareQueue(name, amqp.Table{
		amqp.QueueTypeArg: amqp.QueueTypeQuorum, deliveryLimitArgument: noLimit, amqp.QueueOverflowArg: rejectPublish,
	})
	if err == nil {
		c.adviseOnOwnQueue(name, parkedRole)
	}
	return err
}

// parkUnasked parks a message and tells the proxy, which did not ask for that.
func (s *subscription) parkUnasked(ctx context.Context, h *held, reason string) error {
	err := s.park(ctx, h, reason)
	if err == nil {
		s.conn.endpoint.Parked(s.source.Name, reason)
	}
	return err
}

func describeParked(m *amqp.Delivery) provider.ParkedMessage {
	parked := provider.ParkedMessage{ID: stringify(m.Headers[parkedIDHeader]), Reason: stringify(m.Headers[parkedReasonHeader])}
	parked.Headers, parked.Body = present(m)
	// These count the times that the parked message was looked at.
	for _, name := range acquiredHeaders {
		delete(parked.Headers, name)
	}
	if at, ok := m.Headers[parkedTimeHeader].(int64); ok {
		parked.Time = time.UnixMilli(at)
	}
	if parked.ID == "" {
		// Someone moved this message here by other means.
		parked.ID = fmt.Sprintf("%.13x", sha256.Sum256(m.Body))
	}
	return parked
}

func (c *conn) Parked(ctx context.Context, source string, visit func(provider.ParkedMessage) error) error {
	return c.walkParked(ctx, source, func(m *amqp.Delivery) (bool, error) {
		return false, visit(describeParked(m))
	})
}

func (c *conn) Replay(ctx context.Context, source string, ids []string) (int, error) {
	err := c.requests.do(ctx, func() error { return c.withChannel(findQueue(source)) }, nil)
	if status.Code(err) == codes.NotFound {
		return 0, provider.SourceNotFound(source)
	} else if err != nil {
		return 0, err
	}
	moved := 0
	err = c.walkParked(ctx, source, func(m *amqp.Delivery) (bool, error) {
		if len(ids) > 0 && !slices.Contains(ids, describeParked(m).ID) {
			return false, nil
		}
		err := c.replace(ctx, m, source, copyOf(m))
		if errors.Is(err, provider.ErrUnroutable) {
			return false, provider.SourceNotFound(source)
		} else if err != nil {
			return false, err
		}
		moved++
		return true, nil
	})
	return moved, err
}

// replace acknowledges a message once a queue has confirmed its copy.
func (c *conn) replace(ctx context.Context, m *amqp.Delivery, queue string, successor *amqp.Publishing) error {
	confirmation, err := c.mover.send(ctx, "", queue, successor, true)
	if err != nil {
		return err
	}
	if err := confirmation.Wait(ctx); err != nil {
		return err
	}
	return toStatus(m.Ack(false))
}

// A walk reads a queue of parked messages, which AMQP can do only by taking
// them all and giving them back.
type walk struct {
	conn    *conn
	name    string
	channel *amqp.Channel
	// lock is an exclusive queue that keeps out walks on other connections, each
	// of which would see only a part.
	lock string
	// lastKept is the tag of the newest message that must be given back, or 0.
	lastKept uint64
}

// A visitor reports whether it has taken the message out of the queue.
type visitor func(*amqp.Delivery) (taken bool, err error)

func (c *conn) walkParked(ctx context.Context, source string, visit visitor) error {
	if err := c.walking.enter(ctx); err != nil {
		return err
	}
	defer c.walking.leave()
	w := &walk{conn: c, name: parkedName(source), lock: suffixed(source, ".parked.lock")}
	err := c.requests.do(ctx, w.open, w.close)
	if status.Code(err) == codes.NotFound {
		return nil
	} else if err != nil {
		return err
	}
	defer w.close()
	return w.run(ctx, visit)
}

func (w *walk) open() (err error) {
	w.channel, err = w.conn.amqp.Channel()
	if err != nil {
		return err
	}
	// RabbitMQ closes the channel if either request fails.
	if err := findQueue(w.name)(w.channel); err != nil {
		return err
	}
	_, err = w.channel.QueueDeclare(w.lock, false, false, true, false, amqp.Table{amqp.QueueTypeArg: amqp.QueueTypeClassic})
	if hasCode(err, amqp.ResourceLocked) {
		return status.Errorf(codes.Unavailable, "another client is reading %q; try again", w.name)
	}
	return err
}

func (w *walk) run(ctx context.Context, visit visitor) error {
	// Each walk counts as a delivery, so under a policy's limit, looking would
	// drop the messages in the end. There, each is replaced by a copy instead.
	state, err := w.conn.inspect(ctx, w.name)
	rotate := err != nil || state.limit() < noLimit

	// Messages that arrive after the first one is taken are left alone.
	remaining := 1
	var visitErr error
	for first := true; remaining > 0; first = false {
		m, err := w.take(ctx)
		if m == nil {
			return cmp.Or(visitErr, err)
		}
		if first {
			remaining += int(m.MessageCount)
		}
		remaining--
		taken := false
		if visitErr == nil {
			taken, visitErr = visit(m)
		}
		if !taken && rotate {
			taken = w.rotate(ctx, m) == nil
		}
		if !taken {
			w.lastKept = m.DeliveryTag
		}
		// Only a whole rotation leaves the oldest message in front.
		if visitErr != nil && !rotate {
			break
		}
	}
	return visitErr
}

// take returns nil if the queue is empty.
func (w *walk) take(ctx context.Context) (*amqp.Delivery, error) {
	var m amqp.Delivery
	var found bool
	err := w.conn.requests.do(ctx, func() (err error) {
		m, found, err = w.channel.Get(w.name, false)
		return err
	}, nil)
	if err != nil || !found {
		return nil, err
	}
	return &m, nil
}

func (w *walk) rotate(ctx context.Context, m *amqp.Delivery) error {
	successor := copyOf(m)
	for _, name := range [...]string{parkedIDHeader, parkedReasonHeader, parkedTimeHeader} {
		if value, ok := m.Headers[name]; ok {
			successor.Headers[name] = value
		}
	}
	return w.conn.replace(ctx, m, w.name, successor)
}

// close gives the messages back before the lock, so that the next walk finds
// them. If a step fails, the end of the channel or the connection does its work.
func (w *walk) close() {
	if w.lastKept != 0 {
		_ = w.channel.Nack(w.lastKept, true, true)
	}
	_ = w.channel.Close()
	_ = w.conn.withChannel(func(ch *amqp.Channel) error {
		_, err := ch.QueueDelete(w.lock, false, false, false)
		return err
	})
}
