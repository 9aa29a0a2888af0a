package rabbitmq

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// acquiredHeaders count a quorum queue's failed deliveries. RabbitMQ 4.2 has
// only the second.
var acquiredHeaders = [...]string{"x-acquired-count", "x-delivery-count"}

type subscription struct {
	conn       *conn
	source     *provider.Source
	channel    *amqp.Channel
	deliveries <-chan amqp.Delivery
}

func (c *conn) Subscribe(ctx context.Context, source *provider.Source) (provider.Subscription, error) {
	s := &subscription{conn: c, source: source}
	err := c.requests.do(ctx, func() (err error) {
		if s.channel, err = c.amqp.Channel(); err != nil {
			return err
		}
		if err = s.channel.Qos(source.Prefetch, 0, false); err == nil {
			exclusive := source.Exclusive && source.Kind == provider.Classic
			s.deliveries, err = s.channel.Consume(source.Name, "", false, exclusive, false, false, nil)
		}
		if err != nil {
			s.Close()
		}
		if hasCode(err, amqp.AccessRefused) && strings.Contains(err.Error(), "exclusive use") {
			return status.Errorf(codes.FailedPrecondition, "source %q is in exclusive use", source.Name)
		}
		return err
	}, s.Close)
	return s, err
}

func (s *subscription) Next(ctx context.Context) (provider.Delivery, error) {
	select {
	case <-ctx.Done():
		return provider.Delivery{}, provider.ContextError(ctx)
	case message, open := <-s.deliveries:
		if !open {
			if s.conn.amqp.IsClosed() {
				return provider.Delivery{}, provider.ErrLost
			}
			return provider.Delivery{}, status.Errorf(codes.Unavailable, "RabbitMQ ended the subscription to %q: the queue is gone or an ack was overdue", s.source.Name)
		}
		d := provider.Delivery{Headers: render(message.Headers), Body: message.Body, Settler: &settler{subscription: s, message: message}}
		if message.ContentType != "" {
			d.Headers[contentType] = validText(message.ContentType)
		}
		if message.ContentEncoding != "" {
			d.Headers[contentEncoding] = validText(message.ContentEncoding)
		}
		for _, name := range acquiredHeaders {
			// A count that a client forwarded from an earlier delivery is a string.
			if count, ok := message.Headers[name].(int64); ok && message.Redelivered {
				d.Acquired = max(d.Acquired, count)
			}
		}
		return d, nil
	}
}

func (s *subscription) Close() {
	_ = s.channel.Close() // A dead channel has returned its deliveries too.
}

// render gives the headers of any publisher, in any protocol, as strings. They
// must be valid UTF-8, or the client could not decode the delivery at all.
func render(headers map[string]any) map[string]string {
	rendered := make(map[string]string, len(headers))
	for name, value := range headers {
		rendered[validText(name)] = validText(stringify(value))
	}
	return rendered
}

func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }

func stringify(value any) string {
	switch value := value.(type) {
	case string:
		return value
	case []byte:
		return string(value)
	case nil:
		return ""
	}
	return fmt.Sprint(value)
}

type settler struct {
	*subscription
	message amqp.Delivery
}

func (s *settler) Ack() error { return toStatus(s.message.Ack(false)) }

func (s *settler) Reject(context.Context) error { return toStatus(s.message.Reject(false)) }

func (s *settler) Retry(ctx context.Context, seconds int32) error {
	if err := s.park(ctx, seconds); err != nil {
		s.conn.forgetDeclarations()
		_ = s.message.Reject(true) // If this fails, the channel is dead, which requeues too.
		return status.Errorf(status.Code(err), "cannot delay the message, so it was requeued: %s", status.Convert(err).Message())
	}
	return s.Ack()
}

// park puts a copy in a queue that nobody reads. When the copy expires there,
// the default exchange routes it by its key, the name of the queue it came from.
func (s *settler) park(ctx context.Context, seconds int32) error {
	name := retryName(s.source.Address.GetName(), seconds)
	err := s.conn.once(ctx, declaration{exchange: name, retry: true}, func() error {
		queue := &provider.Source{
			Name: name, Kind: provider.Quorum, Address: &arkepb.Address{Name: name}, Bindings: []provider.Binding{{Key: "#"}},
			TTL: time.Duration(seconds) * time.Second, Expires: provider.Unset,
		}
		arguments := queueArguments(queue)
		arguments["x-dead-letter-exchange"] = ""
		_, err := s.conn.declareQueue(queue, arguments)
		return err
	})
	if err != nil {
		return err
	}

	m := &s.message
	headers := make(amqp.Table, len(m.Headers)+1)
	maps.Copy(headers, m.Headers)
	for _, name := range acquiredHeaders {
		delete(headers, name)
	}
	// The expired copy would also go to every queue that CC names.
	delete(headers, "CC")
	count, _ := strconv.ParseInt(fmt.Sprint(headers[provider.RetryCountHeader]), 10, 64) // Absent counts as 0.
	headers[provider.RetryCountHeader] = count + 1
	confirmation, err := s.conn.send(ctx, name, s.source.Name, &amqp.Publishing{
		Headers: headers, ContentType: m.ContentType, ContentEncoding: m.ContentEncoding, DeliveryMode: m.DeliveryMode,
		Priority: m.Priority, CorrelationId: m.CorrelationId, ReplyTo: m.ReplyTo, MessageId: m.MessageId,
		Timestamp: m.Timestamp, Type: m.Type, AppId: m.AppId, Body: m.Body,
	}, true)
	if err != nil {
		return err
	}
	return confirmation.Wait(ctx)
}

// retryName is <address>.retry.<N>s wherever RabbitMQ allows that name.
func retryName(address string, seconds int32) string {
	suffix := fmt.Sprintf(".retry.%ds", seconds)
	name := strings.ReplaceAll(address+suffix, reservedMark, "amq_")
	if len(name) > provider.MaxName {
		return fmt.Sprintf("%x%s", sha256.Sum256([]byte(address)), suffix)
	}
	return name
}
