package broker_test

import (
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/internal/arkepb"
)

// withAndWithoutManagement also runs a test where the management API is closed.
func withAndWithoutManagement(t *testing.T, test func(*testing.T, *arkepb.ConnectionConfiguration)) {
	t.Parallel()
	t.Run("with", func(t *testing.T) {
		t.Parallel()
		test(t, rabbitConfig(t))
	})
	t.Run("without", func(t *testing.T) {
		t.Parallel()
		config := rabbitConfig(t)
		closed := newLink(t, int32(needRabbit(t).adminPort), nil)
		closed.setDown(true)
		config.AdminPort = closed.port
		test(t, config)
	})
}

func TestRabbitAppliesANewDeadLetterAddress(t *testing.T) {
	withAndWithoutManagement(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		c := dial(t, startProxy(t).address).connect(config)
		old, moved := queue(nil), queue(map[string]string{"DeadLetterAddress": "former"})
		openSideDoor(t, config).declareAsReleased(old)
		for _, source := range []*arkepb.Source{queue(nil), temporary(topic("shop", "key")), old, moved} {
			c.declare(source)
			source.Options = map[string]string{"DeadLetterAddress": "dead"}
			s := c.subscribe(source)
			c.publish(source.Address, numbers(10)...)
			for _, body := range numbers(10) {
				s.nack(s.expect(body), 0)
			}
			c.subscribe(deadLetters(source)).take(numbers(10)...)
		}
	})
}

func TestRabbitRefusesWhatItCannotApply(t *testing.T) {
	withAndWithoutManagement(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		c, source := dial(t, startProxy(t).address).connect(config), queue(nil)
		c.declare(source)
		for _, option := range []string{"MessageTTL", "Expires"} {
			source.Options = map[string]string{option: "60000"}
			expectStatus(t, c.open(source).end(), codes.FailedPrecondition, option)
		}
		source.Options, source.SingleActiveConsumer = nil, true
		expectStatus(t, c.open(source).end(), codes.FailedPrecondition, "single_active_consumer")

		// Only RabbitMQ could pass on the messages that expire.
		source = queue(map[string]string{"MessageTTL": "60000"})
		c.declare(source)
		source.Options["DeadLetterAddress"] = "dead"
		expectStatus(t, c.open(source).end(), codes.FailedPrecondition, "DeadLetterAddress")
		source.Options = nil
		c.subscribe(source)
	})
}

func TestRabbitLeavesAPolicysDeadLettersAlone(t *testing.T) {
	t.Parallel()
	node, config, source := needRabbit(t), rabbitConfig(t), queue(nil)
	node.setPolicy(t, config.Tenant, `{"dead-letter-exchange":"theirs"}`)
	c := dial(t, startProxy(t).address).connect(config)
	s := c.subscribe(source)

	// The exchange does not exist yet.
	c.publish(source.Address, "nowhere to go")
	s.nack(s.expect("nowhere to go"), 0)
	expectEqual(t, "the reason", c.awaitParkedInRabbit(source, 1)[0].GetReason(), "unroutable-dead-letter")

	theirs := c.subscribe(temporary(topic("theirs", "key")))
	c.replayInRabbit(source)
	s.nack(s.expect("nowhere to go"), 0)
	theirs.take("nowhere to go")

	source.Options = map[string]string{"DeadLetterAddress": "ours"}
	expectStatus(t, c.open(source).end(), codes.FailedPrecondition, "a policy")
}

func TestRabbitReplacesAChangedFilter(t *testing.T) {
	t.Parallel()
	c := dial(t, startProxy(t).address).connect(rabbitConfig(t))
	source := temporary(&arkepb.Address{Name: "sorted", Type: arkepb.Address_FILTER, Subjects: []string{"key"}})
	for _, colour := range []string{"red", "blue"} {
		source.Filters = []*arkepb.Filter{{Matches: []*arkepb.Match{{Name: "colour", Value: colour}}}}
		c.declare(source)
	}
	s := c.subscribe(source)
	for _, colour := range []string{"red", "blue"} {
		c.publishMessage(&arkepb.Message{Address: source.Address, Headers: map[string]string{"colour": colour}, Body: []byte(colour)})
	}
	s.take("blue")
}

// The reader is cut off meanwhile, so it finds the new stream already filled with
// the same bodies.
func TestRabbitRecreatedStreamIsAnError(t *testing.T) {
	t.Parallel()
	for name, counts := range map[string]struct{ read, refilled int }{"longer": {10, 12}, "shorter": {10, 5}, "unread": {0, 12}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			node, config, p := needRabbit(t), rabbitConfig(t), startProxy(t)
			writer, door := dial(t, p.address).connect(config), openSideDoor(t, config)
			link, source := via(t, config), streamSource("log", "next")
			writer.declare(source)
			writer.publish(source.Address, "early")
			s := dial(t, p.address).connect(config).subscribe(source)
			writer.publish(source.Address, numbers(counts.read)...)
			s.take(numbers(counts.read)...)

			link.setDown(true)
			node.manage(t, http.MethodDelete, "", "queues", config.Tenant, "log")
			door.declare("log", "unused", "key", amqp.Table{"x-queue-type": "stream"})
			for _, body := range append([]string{"early"}, numbers(counts.refilled)...) {
				door.publish("", "log", nil, body)
			}
			link.setDown(false)
			expectStatus(t, s.end(), codes.FailedPrecondition, "recreated")
		})
	}
}

func TestRabbitStreamKeepsHeadersFromATopic(t *testing.T) {
	t.Parallel()
	c, source := dial(t, startProxy(t).address).connect(rabbitConfig(t)), streamSource("log", "first")
	source.Address = topic("shop", "key")
	s := c.subscribe(source)
	sent := map[string]string{"x-request-id": "7", "x-opt-mine": "8", "plain": "9", "Content-Type": "text/plain"}
	c.publishMessage(&arkepb.Message{Address: source.Address, Headers: sent, Body: []byte("kept")})
	got := s.expect("kept").GetHeaders()
	for name, value := range sent {
		expectEqual(t, name, got[name], value)
	}
	for name := range got {
		if sent[name] == "" && name != "x-current-offset" && name != "timestamp_in_ms" {
			t.Errorf("the header %s was added", name)
		}
	}
}

func TestRabbitHoldsBackDeliveriesBeyondTheirBytes(t *testing.T) {
	t.Parallel()
	c, source := dial(t, startProxy(t, "--max-held-size=256KiB").address).connect(rabbitConfig(t)), queue(nil)
	source.PrefetchCount = 100
	s, bodies := c.subscribe(source), numbers(20)
	for i := range bodies {
		bodies[i] += strings.Repeat(".", 100<<10)
		c.publishMessage(&arkepb.Message{Address: source.Address, Headers: map[string]string{"kept": "yes"}, Body: []byte(bodies[i])})
	}
	first, second := s.expect(bodies[0]), s.expect(bodies[1])
	s.expectSilence()
	s.ack(first)
	s.ack(second)
	for _, body := range bodies[2:] {
		message := s.expect(body)
		expectEqual(t, "the header", message.Headers["kept"], "yes")
		s.ack(message)
	}
}

// Nothing would remember the address, and other subscribers' rejects would be dropped.
func TestRabbitRefusesToOnlyDeclareANewDeadLetterAddress(t *testing.T) {
	withAndWithoutManagement(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		c, source := dial(t, startProxy(t).address).connect(config), queue(nil)
		c.declare(source)
		source.Options, source.DeclareOnly = map[string]string{"DeadLetterAddress": "dead"}, true
		expectError(t, c.open(source).response().GetDeclareOnlyResponse().GetError(), codes.FailedPrecondition, "every subscription")

		old := queue(map[string]string{"DeadLetterAddress": "dead"})
		openSideDoor(t, config).declareAsReleased(old)
		c.declare(old)
	})
}

func TestRabbitNamesAClashOfQueueAndStream(t *testing.T) {
	t.Parallel()
	c, classic := dial(t, startProxy(t).address).connect(rabbitConfig(t)), temporary(topic("shop", "key"))
	c.declare(classic)
	expectStatus(t, c.open(streamSource(classic.Name, "first")).end(), codes.FailedPrecondition, "is a classic queue")
}
