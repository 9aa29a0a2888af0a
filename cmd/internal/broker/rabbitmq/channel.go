package rabbitmq

import (
	"cmp"
	"context"
	"strings"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

var errBystander = status.Error(codes.Unavailable, "RabbitMQ refused another message of this client before it confirmed this one")

// A publishChannel carries all of a publisher's messages, which keeps them in order.
type publishChannel struct {
	*amqp.Channel
	// A send on idle succeeds only while watch is between two returns.
	idle chan struct{}
	// done is closed with the channel; reason is set by then, or stays nil.
	done   chan struct{}
	reason *amqp.Error

	mu sync.Mutex
	// tracked holds, by correlation id, the messages whose return matters.
	tracked map[string]*tracking
}

// tracking may cover several messages: a retried one keeps the id that its
// publisher chose. If one comes back, all count as unroutable, which is safe.
type tracking struct {
	messages int
	returned bool
}

func (c *conn) openPublishChannel(ctx context.Context) (*publishChannel, error) {
	p := &publishChannel{idle: make(chan struct{}), done: make(chan struct{}), tracked: make(map[string]*tracking)}
	err := c.requests.do(ctx, func() (err error) {
		p.Channel, err = c.amqp.Channel()
		if err != nil {
			return err
		}
		go p.watch(c, p.NotifyReturn(make(chan amqp.Return)), p.NotifyClose(make(chan *amqp.Error, 1)))
		return p.Confirm(false)
	}, func() { _ = p.Close() })
	return p, err
}

func (p *publishChannel) watch(c *conn, returns <-chan amqp.Return, closed <-chan *amqp.Error) {
	defer close(p.done)
	for {
		select {
		case <-p.idle:
		case message, open := <-returns:
			if !open {
				p.reason = <-closed
				// The cause may be an exchange that was deleted since it was declared.
				c.forgetDeclarations()
				return
			}
			c.endpoint.Unroutable()
			p.mu.Lock()
			if t := p.tracked[message.CorrelationId]; t != nil {
				t.returned = true
			}
			p.mu.Unlock()
		}
	}
}

// failure says why the closed channel failed a message for this exchange.
// RabbitMQ refuses one publish by closing the channel under all of them, and
// the others must not look as if they could never succeed.
func (p *publishChannel) failure(exchange string) error {
	<-p.done
	if p.reason == nil {
		return provider.ErrLost
	}
	if _, named, ok := strings.Cut(p.reason.Reason, "exchange '"); ok && p.reason.Code == amqp.AccessRefused {
		// A long reason is cut short with dots.
		own := cmp.Or(exchange, "amq.default") + "'"
		if !strings.HasPrefix(named, own) && !strings.HasPrefix(own, strings.TrimSuffix(named, "...")) {
			return errBystander
		}
	}
	return toStatus(p.reason)
}

func (p *publishChannel) track(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tracked[id] == nil {
		p.tracked[id] = new(tracking)
	}
	p.tracked[id].messages++
}

// routed gives the fate of a tracked message after its confirm. RabbitMQ sends
// a return before the confirm, so once watch is idle the answer is final.
func (p *publishChannel) routed(id string) error {
	select {
	case p.idle <- struct{}{}:
	case <-p.done:
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	t := p.tracked[id]
	t.messages--
	if t.messages == 0 {
		delete(p.tracked, id)
	}
	if t.returned {
		return provider.ErrUnroutable
	}
	return nil
}
