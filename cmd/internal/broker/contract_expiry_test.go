package broker_test

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/internal/arkepb"
)

func TestAnExpiredQueueIsNotBound(t *testing.T) {
	onRemoteBrokers(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		p := startProxy(t, "--fail-unroutable")
		c, idle := dial(t, p.address).connect(config), temporary(topic(unique(), "key"))
		idle.Options = map[string]string{"Expires": "1000"}
		s := c.subscribe(idle)
		c.publish(idle.Address, "routed")
		s.take("routed")
		s.close()
		eventually(t, "the queue to expire", func() bool { return c.stats(idle).GetError().GetCode() == int32(codes.NotFound) })
		for _, address := range []*arkepb.Address{idle.Address, topic("", idle.Name)} {
			_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: address})
			expectStatus(t, err, codes.NotFound, "unroutable")
		}
		p.awaitMetric(t, `unroutable_total{provider=%q} 2`, config.Provider)

		s = c.subscribe(idle)
		c.publish(idle.Address, "routed again")
		s.take("routed again")
	})
}

func TestDeclaringAQueueKeepsItFromExpiring(t *testing.T) {
	onRemoteBrokers(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		const expires = 2 * time.Second
		c, source := dial(t, startProxy(t).address).connect(config), temporary(topic(unique(), "key"))
		source.Options = map[string]string{"Expires": "2000"}
		// On a machine that stalls, the queue may rightly expire, so the trial is repeated.
		for stalled := true; stalled; {
			body, began := unique(), time.Now()
			renewed := began
			c.declare(source)
			c.publish(source.Address, body)
			stalled = false
			for !stalled && time.Since(began) < 2*expires {
				time.Sleep(expires / 10)
				asked := time.Now()
				c.declare(source)
				stalled = time.Since(renewed) >= expires
				renewed = asked
			}
			s := c.subscribe(source)
			if !stalled && time.Since(renewed) < expires {
				c.publish(source.Address, "last")
				s.take(body, "last")
				return
			}
			stalled = true
			source.Name = unique()
		}
	})
}
