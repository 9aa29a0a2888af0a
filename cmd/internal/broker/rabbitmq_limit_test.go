package broker_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/internal/arkepb"
)

// onOldAndNewQueues runs a test on a queue that the proxy will declare, and on
// one that the first release declared, which has RabbitMQ's limit of 20.
func onOldAndNewQueues(t *testing.T, options map[string]string, test func(*testing.T, *arkepb.ConnectionConfiguration, *arkepb.Source)) {
	t.Parallel()
	t.Run("new", func(t *testing.T) {
		t.Parallel()
		test(t, rabbitConfig(t), queue(options))
	})
	t.Run("old", func(t *testing.T) {
		t.Parallel()
		config, source := rabbitConfig(t), queue(options)
		openSideDoor(t, config).declareAsReleased(source)
		test(t, config, source)
	})
}

// failOnce receives a number of deliveries and drops the connection.
func failOnce(t *testing.T, address string, config *arkepb.ConnectionConfiguration, source *arkepb.Source, count int) {
	t.Helper()
	c := dial(t, address).connect(config)
	s := c.subscribe(source)
	for range count {
		s.delivery()
	}
	c.conn.Close()
}

// Two proxies take turns, so neither knows of every release.
func TestRabbitWorkersThatLeaveFailNothing(t *testing.T) {
	onOldAndNewQueues(t, nil, func(t *testing.T, config *arkepb.ConnectionConfiguration, source *arkepb.Source) {
		clients := [...]*client{dial(t, startProxy(t).address).connect(config), dial(t, startProxy(t).address).connect(config)}
		source.PrefetchCount = 100
		bodies := numbers(50)
		clients[0].declare(source)
		clients[0].publish(source.Address, bodies...)
		for i, body := range bodies {
			s := clients[i%2].subscribe(source)
			s.take(body)
			s.close()
		}
		expectEqual(t, "the number parked", len(clients[0].parkedInRabbit(source)), 0)
		clients[0].subscribe(source).expectSilence()
	})
}

func TestRabbitReleaseKeepsTheOrder(t *testing.T) {
	t.Parallel()
	config, p, source := rabbitConfig(t), startProxy(t), queue(nil)
	source.SingleActiveConsumer, source.PrefetchCount = true, 3
	c := dial(t, p.address).connect(config)
	active, bodies := c.subscribe(source), numbers(20)
	c.publish(source.Address, bodies...)
	for _, body := range bodies {
		standby := c.subscribe(source)
		active.take(body)
		active.close()
		active = standby
	}
}

func TestRabbitReleasesAndFailuresAreCountedApart(t *testing.T) {
	t.Parallel()
	config, p, source := rabbitConfig(t), startProxy(t, "--max-acquired-count=3"), queue(nil)
	c := dial(t, p.address).connect(config)
	c.declare(source)
	c.publish(source.Address, "poison")
	for range 4 {
		s := c.subscribe(source)
		s.expect("poison")
		s.close()
		failOnce(t, p.address, config, source, 1)
	}
	c.subscribe(source)
	c.awaitParkedInRabbit(source, 1)
}

func TestRabbitParksAtTheDeliveryLimit(t *testing.T) {
	onOldAndNewQueues(t, nil, func(t *testing.T, config *arkepb.ConnectionConfiguration, source *arkepb.Source) {
		p := startProxy(t)
		c := dial(t, p.address).connect(config)
		c.declare(source)
		c.publishMessage(&arkepb.Message{Address: source.Address, Body: []byte("poison"), Headers: map[string]string{"kept": "yes"}})
		for range 21 {
			failOnce(t, p.address, config, source, 1)
		}
		s := c.subscribe(source)
		expectEqual(t, "the reason", c.awaitParkedInRabbit(source, 1)[0].GetReason(), "delivery-limit")
		expectEqual(t, "the number replayed", c.replayInRabbit(source), 1)
		headers := s.expect("poison").GetHeaders()
		delete(headers, "timestamp_in_ms")
		expectEqual(t, "the headers", fmt.Sprint(headers), "map[kept:yes]")
	})
}

func TestRabbitDeadLettersAtTheDeliveryLimit(t *testing.T) {
	onOldAndNewQueues(t, map[string]string{"DeadLetterAddress": "dead"}, func(t *testing.T, config *arkepb.ConnectionConfiguration, source *arkepb.Source) {
		p := startProxy(t)
		c := dial(t, p.address).connect(config)
		c.declare(source)
		c.publish(source.Address, "poison")
		for range 21 {
			failOnce(t, p.address, config, source, 1)
		}
		c.subscribe(source)
		letter := c.subscribe(deadLetters(source)).expect("poison")
		expectEqual(t, "the queue of the first death", letter.Headers["x-first-death-queue"], source.Name+".quorum")
	})
}

func TestRabbitKeepsMessagesThroughCrashesOfTheProxy(t *testing.T) {
	onOldAndNewQueues(t, nil, func(t *testing.T, config *arkepb.ConnectionConfiguration, source *arkepb.Source) {
		c, bodies := dial(t, startProxy(t).address).connect(config), numbers(5)
		c.declare(source)
		c.publish(source.Address, bodies...)
		// A kill between a copy and its original's ack leaves both. With no room to
		// spare, the last copy is delivered only once every original has gone.
		source.PrefetchCount = int32(len(bodies))
		// The 21st return is the one at which RabbitMQ would drop them.
		for range 24 {
			doomed := startProcess(t, "proxy", proxyFlags(t, []string{"--max-acquired-count=100"})...)
			s := dial(t, doomed.address).connect(config).subscribe(source)
			for range bodies {
				s.delivery()
			}
			doomed.kill()
		}
		c.subscribe(source)
		c.awaitParkedInRabbit(source, len(bodies))
	})
}

func TestRabbitParksWhatAFullQueueWouldDrop(t *testing.T) {
	t.Parallel()
	node, config, p, source := needRabbit(t), rabbitConfig(t), startProxy(t), queue(nil)
	source.PrefetchCount = 1
	openSideDoor(t, config).declareAsReleased(source)
	c := dial(t, p.address).connect(config)
	c.publish(source.Address, numbers(30)...)
	node.manage(t, http.MethodPut, `{"pattern":"quorum$","definition":{"max-length":1,"overflow":"reject-publish"}}`, "policies", config.Tenant, "operator")
	eventually(t, "a full queue", func() bool {
		_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: source.Address})
		return err != nil
	})
	eventually(t, "a parked message", func() bool {
		failOnce(t, p.address, config, source, 1)
		return len(c.parkedInRabbit(source)) > 0
	})
	expectEqual(t, "the parked message", string(c.parkedInRabbit(source)[0].GetBody()), "0")
}

// The policy covers the queue of parked messages too, where looking is a delivery.
func TestRabbitHonoursAPolicysDeliveryLimit(t *testing.T) {
	t.Parallel()
	node, config, p, source := needRabbit(t), rabbitConfig(t), startProxy(t), queue(nil)
	node.setPolicy(t, config.Tenant, `{"delivery-limit":4}`)
	c := dial(t, p.address).connect(config)
	c.declare(source)
	c.publish(source.Address, "first", "second")
	for range 5 {
		failOnce(t, p.address, config, source, 2)
	}
	s := c.subscribe(source)
	parked := c.awaitParkedInRabbit(source, 2)
	for range 8 {
		expectEqual(t, "the list", fmt.Sprint(idsAndBodies(c, source)), fmt.Sprint([]string{parked[0].Id, string(parked[0].Body), parked[1].Id, string(parked[1].Body)}))
	}
	expectEqual(t, "the number replayed", c.replayInRabbit(source, parked[1].Id), 1)
	s.take(string(parked[1].Body))
	c.awaitParkedInRabbit(source, 1)
	expectEqual(t, "the number of policies", strings.Count(node.manage(t, http.MethodGet, "", "policies", config.Tenant), `"pattern"`), 1)
}

func idsAndBodies(c *client, source *arkepb.Source) (all []string) {
	for _, m := range c.parkedInRabbit(source) {
		all = append(all, m.GetId(), string(m.GetBody()))
	}
	return all
}

func TestRabbitParksUnreadableHeadersAlone(t *testing.T) {
	t.Parallel()
	many, deep := amqp.Table{}, amqp.Table{"end": "here"}
	for i := range 8200 {
		many[fmt.Sprint("h", i)] = "v"
	}
	for range 40 {
		deep = amqp.Table{"deeper": deep}
	}
	// RabbitMQ's own headers take the last of these past the size of a frame.
	unreadable := []amqp.Table{many, deep, {"list": make([]any, 9000)}, {"long": strings.Repeat("x", 128<<10-60)}}

	config, p, source := rabbitConfig(t), startProxy(t), queue(nil)
	source.PrefetchCount = 50
	c, door := dial(t, p.address).connect(config), openSideDoor(t, config)
	c.declare(source)
	for i, headers := range unreadable {
		headers["kept"] = "yes"
		door.publish(source.Address.Name, "key", headers, fmt.Sprint("odd ", i))
	}
	c.publish(source.Address, numbers(30)...)
	s := c.subscribe(source)
	s.take(numbers(30)...)

	c.awaitParkedInRabbit(source, len(unreadable))
	// Listing many times must neither reorder them nor use them up.
	for range 22 {
		for i, parked := range c.awaitParkedInRabbit(source, len(unreadable)) {
			expectEqual(t, "the parked message", fmt.Sprint(parked.Reason, parked.Headers["kept"], string(parked.Body)), fmt.Sprint("unreadable-headers", "yes", "odd ", i))
		}
	}
	expectEqual(t, "the number replayed", c.replayInRabbit(source), int64(len(unreadable)))
	expectEqual(t, "the last of many headers", s.expect("odd 0").Headers["h8199"], "v")
}

// RabbitMQ answers an overdue ack by closing the channel, which returns the
// message before the proxy can replace it.
func TestRabbitAnOverdueAckMakesNoCopy(t *testing.T) {
	t.Parallel()
	node := startPrivateRabbit(t)
	node.control("eval", "application:set_env(rabbit, channel_tick_interval, 100), application:set_env(rabbit, consumer_timeout, 100).")
	config, source := node.config(), queue(nil)
	c := dial(t, startProxy(t, "--max-acquired-count=0").address).connect(config)
	s := c.subscribe(source)
	c.publish(source.Address, "overdue")
	expectStatus(t, s.end(), codes.Unavailable, "overdue")
	door := openSideDoor(t, config)
	eventually(t, "the message to return", func() bool { return door.ready(source.Name+".quorum") > 0 })
	expectEqual(t, "the number of messages", door.ready(source.Name+".quorum"), 1)
}
