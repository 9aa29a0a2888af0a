package rabbitmq

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

var retrySuffix = regexp.MustCompile(`\.retry\.\d+s$`)

// sendRetry puts a copy in a queue that nobody reads. When the copy expires
// there, the default exchange routes it by its key, the name of its source.
func (c *conn) sendRetry(ctx context.Context, source *provider.Source, m *amqp.Delivery, seconds int32) (confirmation, error) {
	address := source.Address.GetName()
	name, err := c.once(ctx, declaration{name: retryName(address, seconds), role: retryRole}, func() (string, error) {
		name, err := c.declareRetries(address, seconds)
		if err == nil {
			c.adviseOnOwnQueue(name, retryRole)
		}
		return name, err
	})
	if err != nil {
		return confirmation{}, err
	}
	retry := copyOf(m)
	count, _ := strconv.ParseInt(stringify(retry.Headers[provider.RetryCountHeader]), 10, 64) // Absent counts as 0.
	retry.Headers[provider.RetryCountHeader] = count + 1
	// RabbitMQ keeps a due retry until some queue confirms it, and has only 32 on
	// their way at a time. Those of a source that has expired would hold up all
	// others for ever, so every retry also goes to a queue that discards it.
	retry.Headers["BCC"] = []any{drainName(address)}
	return c.mover.send(ctx, name, source.Name, retry, true)
}

// declareRetries returns the name of the exchange and queue in which retries
// wait. Arke's name is used unless a queue that does not confirm its moves has it.
func (c *conn) declareRetries(address string, seconds int32) (string, error) {
	drain := &provider.Source{Name: drainName(address), Kind: provider.Quorum, TTL: 0, Expires: provider.Unset}
	arguments := plainArguments(drain)
	// A route to nowhere keeps these copies from a policy's dead-letter exchange.
	arguments[deadLetterExchangeArgument], arguments[deadLetterKeyArgument] = "", ""
	// Under a policy's at-least-once, the queue would keep what it cannot route.
	arguments[deadLetterStrategyArgument] = "at-most-once"
	_, err := c.declareBareQueue(drain.Name, arguments)
	if err != nil && !hasCode(err, amqp.AccessRefused) {
		return "", err
	}

	name := retryName(address, seconds)
	adopted, err := c.declareRetryQueue(name, seconds)
	if err != nil || !adopted {
		return name, err
	}
	successor := retryName(address+".confirmed", seconds)
	_, err = c.declareRetryQueue(successor, seconds)
	if hasCode(err, amqp.AccessRefused) {
		c.advise(name, "a restart of RabbitMQ can lose the retries in this queue, and the user may not declare a safe one", nil, confirmedMoves)
		return name, nil
	}
	c.adviseOnOldRetries(name)
	return successor, err
}

// findOldRetries looks, once in the life of the process, for retries that an
// earlier release left waiting on an address.
func (c *conn) findOldRetries(ctx context.Context, address string) {
	prefix := strings.TrimSuffix(retryName(address, 0), "0s")
	key := c.identify(prefix)
	if _, searched := c.provider.searches.get(key); searched {
		return
	}
	type page struct {
		Items []struct {
			Name      string              `json:"name"`
			Arguments queueArgumentValues `json:"arguments"`
		} `json:"items"`
	}
	ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	// RabbitMQ matches the name as a part of each queue's.
	query := withoutStatistics + "&page=1&page_size=500&name=" + url.QueryEscape(prefix)
	queues, err := get[page](ctx, c.management, "queues", query)
	if err != nil {
		return // The next source tries again, and so does the next retry.
	}
	c.provider.searches.set(key, struct{}{})
	for _, queue := range queues.Items {
		if retrySuffix.MatchString(queue.Name) && queue.Arguments.Exchange != nil && queue.Arguments.Strategy == "" {
			c.adviseOnOldRetries(queue.Name)
		}
	}
}

func (c *conn) adviseOnOldRetries(queue string) {
	if c.holdsMessages(queue) {
		c.advise(queue, "a restart of RabbitMQ can lose the retries that still wait in this queue; new ones go elsewhere", nil, confirmedMoves)
	}
}

func (c *conn) declareRetryQueue(name string, seconds int32) (adopted bool, err error) {
	queue := &provider.Source{
		Name: name, Kind: provider.Quorum, Address: &arkepb.Address{Name: name}, Bindings: []provider.Binding{{Key: "#"}},
		TTL: time.Duration(seconds) * time.Second, Expires: provider.Unset,
	}
	arguments := plainArguments(queue)
	arguments[deadLetterExchangeArgument] = ""
	confirmMoves(arguments)
	return c.declareQueue(queue, arguments)
}

// holdsMessages also reports true if RabbitMQ cannot be asked.
func (c *conn) holdsMessages(name string) bool {
	var queue amqp.Queue
	err := c.withChannel(func(ch *amqp.Channel) (err error) {
		queue, err = ch.QueueDeclarePassive(name, true, false, false, false, nil)
		return err
	})
	return err != nil || queue.Messages > 0
}

func retryName(address string, seconds int32) string {
	return derivedName(address, fmt.Sprintf(".retry.%ds", seconds))
}

func drainName(address string) string { return derivedName(address, ".retry.drain") }

// derivedName is the base and the suffix wherever RabbitMQ allows that name.
func derivedName(base, suffix string) string {
	name := strings.ReplaceAll(base+suffix, reservedMark, "amq_")
	if len(name) > provider.MaxName {
		return fmt.Sprintf("%x%s", sha256.Sum256([]byte(base)), suffix)
	}
	return name
}
