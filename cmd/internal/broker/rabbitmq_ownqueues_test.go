package broker_test

import (
	"net/http"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
)

func TestRabbitALengthPolicyDropsNothingParked(t *testing.T) {
	t.Parallel()
	node, config, source := needRabbit(t), rabbitConfig(t), queue(nil)
	node.manage(t, http.MethodPut, `{"pattern":"parked$","definition":{"max-length":1}}`, "policies", config.Tenant, "operator")
	p := startProxy(t, "--max-acquired-count=0")
	c, bodies := dial(t, p.address).connect(config), numbers(10)
	c.declare(source)
	c.publish(source.Address, bodies...)
	source.PrefetchCount = 10
	c.abandon(source, bodies...)
	expectStatus(t, c.open(source).end(), codes.Unavailable, "cannot park")

	node.manage(t, http.MethodDelete, "", "policies", config.Tenant, "operator")
	c = dial(t, startProxy(t).address).connect(config)
	c.replayInRabbit(source)
	c.subscribe(source).takeEach(bodies)
}

func TestRabbitWarnsOfAPolicyThatDropsFromItsOwnQueues(t *testing.T) {
	t.Parallel()
	for definition, want := range map[string]struct{ retries, parked, dead string }{
		`{"expires":600000}`:                            {"expires", "expires", "expires"},
		`{"message-ttl":600000}`:                        {"", "message-ttl", "message-ttl"},
		`{"max-length":99,"overflow":"drop-head"}`:      {"max-length,overflow", "max-length,overflow", "max-length,overflow"},
		`{"max-length-bytes":99999}`:                    {"", "", "max-length-bytes"},
		`{"max-length":99,"overflow":"reject-publish"}`: {"", "", ""},
		`{"overflow":"drop-head"}`:                      {"overflow", "", ""},
		`{"dead-letter-routing-key":"dead"}`:            {"dead-letter-routing-key", "", ""},
	} {
		t.Run("", func(t *testing.T) {
			t.Parallel()
			config, p, source := rabbitConfig(t), startProxy(t, "--max-acquired-count=0"), queue(nil)
			source.Address = topic("shop", "key")
			needRabbit(t).setPolicy(t, config.Tenant, definition)
			c := dial(t, p.address).connect(config)
			rejecting := queue(map[string]string{"DeadLetterAddress": "dead"})
			c.declare(rejecting)
			s := c.subscribe(source)
			c.publish(source.Address, "retried")
			s.nack(s.expect("retried"), 600)
			s.close()
			c.publish(source.Address, "parked")
			c.abandon(source, "parked")
			c.subscribe(source)
			// Any warning is in the log before this line.
			eventually(t, "the message to be parked", func() bool { return strings.Contains(p.log.String(), "parked a message") })
			for name, want := range map[string]string{
				"shop.retry.600s": want.retries, source.Name + ".quorum.parked": want.parked, rejecting.Name + ".dlq": want.dead,
			} {
				var keys []string
				for _, advice := range p.adviceOn(t, name) {
					keys = append(keys, advice.HarmfulKeys)
				}
				expectEqual(t, "what harms "+name+" in "+definition, strings.Join(keys, " and "), want)
			}
		})
	}
}

func TestRabbitDeclaresItsOwnQueuesAgain(t *testing.T) {
	t.Parallel()
	node, config, source := needRabbit(t), rabbitConfig(t), queue(nil)
	source.Address = topic("shop", "key")
	c := dial(t, startProxy(t, "--max-acquired-count=0").address).connect(config)
	for range 2 {
		s := c.subscribe(source)
		c.publish(source.Address, "retried")
		s.nack(s.expect("retried"), 600)
		s.close()
		node.manage(t, http.MethodDelete, "", "queues", config.Tenant, "shop.retry.600s")
	}
	for range 2 {
		c.publish(source.Address, "parked")
		c.abandon(source, "parked")
		s := c.subscribe(source)
		c.awaitParkedInRabbit(source, 1)
		s.close()
		node.manage(t, http.MethodDelete, "", "queues", config.Tenant, source.Name+".quorum.parked")
	}
}

// If the drain kept what it discards, it would grow for ever, or fill up and
// then hold up the retries behind the 32 that RabbitMQ has on their way.
func TestRabbitAPolicyDoesNotMakeTheDrainKeepRetries(t *testing.T) {
	t.Parallel()
	node, config, source := needRabbit(t), rabbitConfig(t), queue(nil)
	const policy = `{"pattern":"drain$","definition":{"dead-letter-strategy":"at-least-once","overflow":"reject-publish","max-length":50}}`
	node.manage(t, http.MethodPut, policy, "policies", config.Tenant, "operator")
	c, bodies := dial(t, startProxy(t).address).connect(config), numbers(150)
	source.PrefetchCount = int32(len(bodies))
	s := c.subscribe(source)
	c.publish(source.Address, bodies...)
	for _, body := range bodies {
		s.nack(s.expect(body), 1)
	}
	s.takeEach(bodies)
}
