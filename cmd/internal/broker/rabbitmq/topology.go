package rabbitmq

import (
	"context"
	"fmt"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	// reservedMark in a name means that the exchange is RabbitMQ's own.
	reservedMark = "amq."
	// maxDeclared bounds the cache of declarations, which is emptied when full.
	maxDeclared = 4096
	// tidyTimeout bounds the management calls that a subscription can do without.
	tidyTimeout = 2 * time.Second

	deadLetterExchangeArgument = "x-dead-letter-exchange"
	deadLetterKeyArgument      = "x-dead-letter-routing-key"
	deadLetterStrategyArgument = "x-dead-letter-strategy"
	deliveryLimitArgument      = "x-delivery-limit"
)

var exchangeKinds = map[arkepb.Address_TargetType]string{
	arkepb.Address_TOPIC:  amqp.ExchangeTopic,
	arkepb.Address_QUEUE:  amqp.ExchangeDirect,
	arkepb.Address_FILTER: amqp.ExchangeHeaders,
}

// A declaration names something that need not be declared again.
type declaration struct {
	role          role
	name, lineage string
}

// A role is what an object is for. It keeps apart declarations of the same name.
type role int

const (
	addressRole role = iota
	retryRole
	parkedRole
	deadLetterRole
)

// once runs declare unless it has already succeeded for d, and returns the name
// that it gave.
func (c *conn) once(ctx context.Context, d declaration, declare func() (string, error)) (string, error) {
	c.mu.Lock()
	known, done := c.declared[d]
	c.mu.Unlock()
	if done {
		return known, nil
	}
	var name string
	err := c.requests.do(ctx, func() (err error) {
		name, err = declare()
		return err
	}, nil)
	if err != nil {
		return "", err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.declared) >= maxDeclared {
		clear(c.declared)
	}
	c.declared[d] = name
	return name, nil
}

func (c *conn) forgetDeclarations() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.declared)
}

// declareOrAdopt creates an object, or accepts one that exists with other
// settings or that the user may use but not configure.
func (c *conn) declareOrAdopt(declare, find func(*amqp.Channel) error) (adopted bool, err error) {
	err = c.withChannel(declare)
	if (hasCode(err, amqp.PreconditionFailed) || hasCode(err, amqp.AccessRefused)) && c.withChannel(find) == nil {
		return true, nil
	}
	return false, err
}

func (c *conn) declareAddress(address *arkepb.Address) error {
	name, kind := address.GetName(), exchangeKinds[address.GetType()]
	if name == "" || address.GetType() == arkepb.Address_STREAM {
		return nil
	}
	find := func(ch *amqp.Channel) error {
		return ch.ExchangeDeclarePassive(name, kind, true, false, false, false, nil)
	}
	declare := func(ch *amqp.Channel) error {
		return ch.ExchangeDeclare(name, kind, true, address.GetAutoDelete(), false, false, nil)
	}
	if strings.Contains(name, reservedMark) {
		declare = find
	}
	parent := address.GetParentAddress()
	if _, err := c.declareOrAdopt(declare, find); err != nil || parent == nil {
		return err
	}
	if err := c.declareAddress(parent); err != nil {
		return err
	}
	return c.withChannel(func(ch *amqp.Channel) error {
		for _, subject := range address.GetSubjects() {
			if err := ch.ExchangeBind(name, subject, parent.GetName(), false, nil); err != nil {
				return err
			}
		}
		return nil
	})
}

func (c *conn) Declare(ctx context.Context, source *provider.Source) error {
	if err := c.requests.do(ctx, func() error { return c.declareSource(ctx, source) }, nil); err != nil {
		return err
	}
	if source.Address.GetType() == arkepb.Address_STREAM || source.KeepsBindings() {
		return nil
	}
	return c.unbindUnlisted(ctx, source)
}

// declareSource binds last, so that a source that is refused changes no routing.
func (c *conn) declareSource(ctx context.Context, source *provider.Source) error {
	if err := c.declareAddress(source.Address); err != nil {
		return err
	}
	// The dead-letter queue comes first, so that nothing can die before it exists.
	dead := source.DeadLetter
	if dead != nil && dead.Queue != nil {
		if _, err := c.declareQueue(dead.Queue, queueArguments(dead.Queue)); err != nil {
			return err
		}
	}
	adopted, err := c.declareBareQueue(source.Name, queueArguments(source))
	if err != nil {
		return err
	}
	state, err := c.examine(ctx, source, adopted)
	if err != nil {
		return err
	}
	c.adviseOn(source, state)
	if dead != nil && dead.Queue != nil && state.insight == knowsPolicies {
		c.adviseOnOwnQueue(dead.Queue.Name, deadLetterRole)
	}
	if adopted && state.insight == knowsPolicies {
		c.findOldRetries(ctx, source.Address.GetName())
	}
	c.keepState(source, state)
	if dead != nil && dead.Queue != nil && dead.Implied && (state.insight == knowsNothing || state.deadLetters.key == nil) {
		if err := c.catchOriginalKeys(source); err != nil {
			return err
		}
	}
	return c.bind(source.Name, source.Address.GetName(), source.Bindings)
}

func (c *conn) keepState(source *provider.Source, state *queueState) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// Nothing collects the states of sources that are only declared.
	if len(c.states) >= maxRequests {
		clear(c.states)
	}
	c.states[source] = state
}

// declareQueue declares a queue, its address and the bindings between them.
func (c *conn) declareQueue(source *provider.Source, arguments amqp.Table) (adopted bool, err error) {
	if err := c.declareAddress(source.Address); err != nil {
		return false, err
	}
	adopted, err = c.declareBareQueue(source.Name, arguments)
	if err != nil {
		return false, err
	}
	return adopted, c.bind(source.Name, source.Address.GetName(), source.Bindings)
}

func (c *conn) declareBareQueue(name string, arguments amqp.Table) (adopted bool, err error) {
	return c.declareOrAdopt(declareQueueWith(name, arguments), findQueue(name))
}

func declareQueueWith(name string, arguments amqp.Table) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		return err
	}
}

func findQueue(name string) func(*amqp.Channel) error {
	return func(ch *amqp.Channel) error {
		_, err := ch.QueueDeclarePassive(name, true, false, false, false, nil)
		return err
	}
}

func (c *conn) bind(queue, exchange string, bindings []provider.Binding) error {
	return c.withChannel(func(ch *amqp.Channel) error {
		for _, binding := range bindings {
			if err := ch.QueueBind(queue, binding.Key, exchange, false, bindingArguments(binding)); err != nil {
				return err
			}
		}
		return nil
	})
}

func bindingArguments(binding provider.Binding) amqp.Table {
	if binding.Headers == nil {
		return nil
	}
	arguments := toTable(binding.Headers)
	arguments["x-match"] = "all"
	if binding.Any {
		arguments["x-match"] = "any"
	}
	return arguments
}

// catchOriginalKeys serves a queue that was created without a dead-letter key
// and cannot be given one. Its dead letters keep the keys that brought them
// in, so the dead-letter queue is bound by those as well.
func (c *conn) catchOriginalKeys(source *provider.Source) error {
	bindings := source.Bindings
	if source.Address.GetType() == arkepb.Address_FILTER {
		bindings = []provider.Binding{{Key: "#"}}
	}
	return c.bind(source.DeadLetter.Queue.Name, source.DeadLetter.Address, bindings)
}

// queueArguments are those of a new queue, from which RabbitMQ drops nothing.
func queueArguments(source *provider.Source) amqp.Table {
	arguments := plainArguments(source)
	if source.Kind != provider.Quorum {
		return arguments
	}
	arguments[deliveryLimitArgument] = noLimit
	if source.DeadLetter != nil {
		confirmMoves(arguments)
	}
	return arguments
}

// confirmMoves makes a quorum queue keep each dead letter until it is confirmed.
func confirmMoves(arguments amqp.Table) {
	arguments[deadLetterStrategyArgument] = atLeastOnce
	arguments[amqp.QueueOverflowArg] = rejectPublish
}

// plainArguments say no more than the source does. Queues that the first release
// declared have exactly these.
func plainArguments(source *provider.Source) amqp.Table {
	arguments := amqp.Table{amqp.QueueTypeArg: string(source.Kind)}
	if source.Kind == provider.Stream {
		if source.TTL > 0 {
			arguments[amqp.StreamMaxAgeArg] = fmt.Sprintf("%ds", source.TTL/time.Second)
		}
		return arguments
	}
	if source.TTL != provider.Unset {
		arguments[amqp.QueueMessageTTLArg] = source.TTL.Milliseconds()
	}
	if source.Expires != provider.Unset {
		arguments[amqp.QueueTTLArg] = source.Expires.Milliseconds()
	}
	// A quorum queue ignores a consumer's exclusive flag. This keeps its messages
	// from rivals, although they wait instead of being refused.
	if source.SingleActive || source.Exclusive && source.Kind == provider.Quorum {
		arguments[amqp.SingleActiveConsumerArg] = true
	}
	if dead := source.DeadLetter; dead != nil {
		arguments[deadLetterExchangeArgument] = dead.Address
		arguments[deadLetterKeyArgument] = dead.Subject
	}
	return arguments
}
