package rabbitmq

import (
	"context"
	"crypto/rand"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	contentType     = "Content-Type"
	contentEncoding = "Content-Encoding"
)

var errNacked = status.Error(codes.Unavailable, "RabbitMQ did not accept the message; a queue may be full or unavailable")

type confirmation struct {
	channel  *publishChannel
	exchange string
	deferred *amqp.DeferredConfirmation
	// routed is nil unless an unroutable message is a failure.
	routed chan error
}

func (c *confirmation) Wait(ctx context.Context) error {
	select {
	case <-c.deferred.Done():
	default:
		select {
		case <-c.deferred.Done():
		case <-ctx.Done():
			return provider.ContextError(ctx)
		}
	}
	switch {
	case c.deferred.Acked() && c.routed != nil:
		return <-c.routed
	case c.deferred.Acked():
		return nil
	case c.channel.IsClosed():
		return c.channel.failure(c.exchange)
	}
	return errNacked
}

// A publisher sends messages in order, on a channel that it reopens as needed.
type publisher struct {
	conn *conn
	// turn admits one sender at a time, and guards channel.
	turn    gate
	channel *publishChannel
}

func newPublisher(c *conn) *publisher { return &publisher{conn: c, turn: make(gate, 1)} }

// send publishes to a declared exchange. With mustRoute the message carries a
// correlation id, which is the only way to recognise its return.
func (p *publisher) send(ctx context.Context, exchange, key string, message *amqp.Publishing, mustRoute bool) (confirmation, error) {
	if err := p.turn.enter(ctx); err != nil {
		return confirmation{}, err
	}
	defer p.turn.leave()
	if p.channel == nil || p.channel.IsClosed() {
		channel, err := p.conn.openPublishChannel(ctx)
		if err != nil {
			return confirmation{}, err
		}
		p.channel = channel
	}
	channel := p.channel
	if mustRoute {
		if message.CorrelationId == "" {
			message.CorrelationId = rand.Text()
		}
		channel.track(message.CorrelationId)
	}
	deferred, err := channel.PublishWithDeferredConfirm(exchange, key, true, false, *message)
	if err != nil {
		if mustRoute {
			_ = channel.routed(message.CorrelationId) // Only to stop tracking it.
		}
		if channel.IsClosed() {
			return confirmation{}, channel.failure(exchange)
		}
		return confirmation{}, toStatus(err)
	}
	result := confirmation{channel: channel, exchange: exchange, deferred: deferred}
	if mustRoute {
		// The channel is asked even if nobody waits, so that it forgets the message.
		routed, id := make(chan error, 1), message.CorrelationId
		result.routed = routed
		go func() {
			<-deferred.Done()
			routed <- channel.routed(id)
		}()
	}
	return result, nil
}

// A publication is a client's message on its way to a confirm.
type publication struct {
	confirmation
	conn    *conn
	message *arkepb.Message
}

func (c *conn) Publish(ctx context.Context, message *arkepb.Message) (provider.Confirmation, error) {
	for _, name := range [...]string{"CC", "BCC"} {
		if _, ok := message.GetHeaders()[name]; ok {
			return nil, status.Errorf(codes.InvalidArgument, "RabbitMQ reserves the header %s for lists of routing keys", name)
		}
	}
	p := &publication{conn: c, message: message}
	err := p.send(ctx)
	if status.Code(err) == codes.NotFound {
		err = p.send(ctx)
	}
	return p, err
}

func (p *publication) send(ctx context.Context) (err error) {
	c, address, headers := p.conn, p.message.GetAddress(), p.message.GetHeaders()
	declared := declaration{name: address.GetName(), lineage: provider.Lineage(address)}
	_, err = c.once(ctx, declared, func() (string, error) { return declared.name, c.declareAddress(address) })
	if err != nil {
		return err
	}
	publishing := amqp.Publishing{
		ContentType:     headers[contentType],
		ContentEncoding: headers[contentEncoding],
		DeliveryMode:    amqp.Transient,
		Timestamp:       time.Now(),
		Body:            p.message.GetBody(),
	}
	if len(headers) > 0 {
		publishing.Headers = toTable(headers)
	}
	if p.message.GetPersistent() {
		publishing.DeliveryMode = amqp.Persistent
	}
	p.confirmation, err = c.publisher.send(ctx, address.GetName(), address.GetSubjects()[0], &publishing, c.endpoint.FailUnroutable)
	return err
}

// Wait publishes once more if a deleted exchange closed the channel. That is
// routine with auto_delete, and takes down every unconfirmed message with it.
func (p *publication) Wait(ctx context.Context) error {
	err := p.confirmation.Wait(ctx)
	if status.Code(err) != codes.NotFound || p.deferred.Acked() {
		return err
	}
	if err := p.send(ctx); err != nil {
		return err
	}
	return p.confirmation.Wait(ctx)
}

func toTable(headers map[string]string) amqp.Table {
	table := make(amqp.Table, len(headers))
	for name, value := range headers {
		table[name] = value
	}
	return table
}
