package broker_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/internal/arkepb"
)

func TestBrokerLoss(t *testing.T) {
	onRemoteBrokers(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		p := startProxy(t)
		direct := dial(t, p.address).connect(config)
		link := via(t, config)
		c, source, stream := dial(t, p.address).connect(config), queue(nil), streamSource(unique(), "next")
		queueCall, streamCall := c.subscribe(source), c.subscribe(stream)
		publish, err := c.producer.Publish(c.ctx)
		check(t, err)
		publishOnCall := func() *arkepb.MessageResponse {
			check(t, publish.Send(&arkepb.Message{Address: source.Address, Body: []byte("on the call")}))
			response, err := publish.Recv()
			check(t, err)
			return response
		}

		link.setDown(true)
		expectStatus(t, queueCall.end(), codes.Unavailable, "")
		_, err = c.producer.PublishOne(c.ctx, &arkepb.Message{Address: source.Address})
		expectStatus(t, err, codes.Unavailable, "")
		expectError(t, publishOnCall().GetError(), codes.Unavailable, "")
		direct.publish(stream.Address, "during the outage")
		waiting := c.open(source)
		waiting.expectSilence()

		link.setDown(false)
		_, err = waiting.stream.Header()
		check(t, err)
		expectEqual(t, "success", publishOnCall().GetSuccess(), true)
		c.publish(source.Address, "no second Connect")
		waiting.take("on the call", "no second Connect")
		streamCall.take("during the outage")
		p.awaitMetric(t, `connections_lost_total{provider=%q} 1`, config.Provider)
	})
}

// A link that goes silent closes nothing, so only missed heartbeats reveal it.
func TestSilentBrokerIsNoticed(t *testing.T) {
	onRemoteBrokers(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		link := via(t, config)
		c, source := dial(t, startProxy(t).address).connect(config), queue(nil)
		s := c.subscribe(source)
		c.publish(source.Address, "unsettled")
		s.expect("unsettled")

		link.replies.Lock()
		silenced := time.Now()
		err := s.end()
		t.Logf("the call ended after %v", time.Since(silenced))
		link.replies.Unlock()
		expectStatus(t, err, codes.Unavailable, "")
		c.subscribe(source).take("unsettled")
	})
}

func TestConnectRetries(t *testing.T) {
	onRemoteBrokers(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		c := dial(t, startProxy(t, "--max-reconnect-retries=2", "--max-reconnect-delay=1000").address)
		link := via(t, config)
		link.setDown(true)
		_, err := c.producer.Connect(c.ctx, config)
		expectStatus(t, err, codes.Unavailable, "")
		expectEqual(t, "the attempts", link.accepted.Load(), 2)

		link.setDown(false)
		config.Credentials.Password = "wrong"
		_, err = c.producer.Connect(c.ctx, config)
		expectStatus(t, err, codes.Unauthenticated, "")
		expectEqual(t, "the attempts, of which a refusal gets one,", link.accepted.Load(), 3)
	})
}

func TestStalledBrokerPushesBack(t *testing.T) {
	onRemoteBrokers(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		p := startProxy(t, "--publish-window=8")
		bystander := dial(t, p.address).connect(config)
		link := via(t, config)
		c, address := dial(t, p.address).connect(config), topic(unique(), "key")
		c.publish(address, "declares the address")
		publish, err := c.producer.Publish(c.ctx)
		check(t, err)

		link.flow.Lock()
		const total = 200 // 50 MiB, far more than the windows and socket buffers hold.
		var sent atomic.Int64
		go func() {
			message := &arkepb.Message{Address: address, Body: make([]byte, 256<<10)}
			for sent.Load() < total && publish.Send(message) == nil {
				sent.Add(1)
			}
		}()
		taken := awaitStandstill(&sent)
		bystander.publish(address, "unaffected")
		link.flow.Unlock()
		if taken == total {
			t.Error("the proxy took every message while the broker took none")
		}
		for i := range total {
			if response, err := publish.Recv(); !response.GetSuccess() {
				t.Fatalf("message %d: %v, %v", i, response, err)
			}
		}
	})
}

func awaitStandstill(count *atomic.Int64) int64 {
	for last := int64(-1); ; time.Sleep(500 * time.Millisecond) {
		now := count.Load()
		if now == last {
			return now
		}
		last = now
	}
}

// With small flow-control windows, a client that acks from its read loop blocks
// in Send while the proxy blocks in Send too, unless the proxy keeps reading.
func TestAcksFlowWhileDeliveriesAreBlocked(t *testing.T) {
	t.Parallel()
	c := dial(t, startProxy(t).address, grpc.WithStaticStreamWindowSize(1<<16)).connect(embeddedConfig(t))
	source := queue(nil)
	source.PrefetchCount = 3000
	c.declare(source)
	publish, err := c.producer.Publish(c.ctx)
	check(t, err)
	for i := range source.PrefetchCount {
		check(t, publish.Send(&arkepb.Message{Address: source.Address, Body: []byte(strconv.Itoa(int(i)))}))
	}
	consume, err := c.consumer.Consume(c.ctx)
	check(t, err)
	check(t, consume.Send(sourceRequest(source)))
	var acks []*arkepb.Consume
	for range source.PrefetchCount {
		response, err := consume.Recv()
		check(t, err)
		acks = append(acks, ackRequest(&arkepb.MessageConsumed{Uuid: response.GetMsg().GetUuid()}))
	}
	for _, ack := range acks {
		check(t, consume.Send(ack))
	}
	eventually(t, "the acks to be applied with no reply read", func() bool { return c.stats(source).MessageCount == 0 })
}

func TestClosedTransportEndsTheSession(t *testing.T) {
	onRemoteBrokers(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		p := startProxy(t)
		c := dial(t, p.address).connect(config)
		p.awaitMetric(t, `clients{provider=%q} 1`, config.Provider)
		check(t, c.conn.Close())
		p.awaitMetric(t, `clients{provider=%q} 0`, config.Provider)
	})
}

func TestUnroutable(t *testing.T) {
	onRemoteBrokers(t, func(t *testing.T, config *arkepb.ConnectionConfiguration) {
		lenient, source := startProxy(t), queue(nil)
		nowhere := topic(source.Address.Name, "nowhere")
		c := dial(t, lenient.address).connect(config)
		c.declare(source)
		c.publish(nowhere, "counted")
		lenient.awaitMetric(t, `unroutable_total{provider=%q} 1`, config.Provider)

		c = dial(t, startProxy(t, "--fail-unroutable", "--accept-publish-confirm").address).connect(config)
		publish, err := c.producer.Publish(c.ctx)
		check(t, err)
		addresses := []*arkepb.Address{source.Address, nowhere}
		for i := range 200 {
			check(t, publish.Send(&arkepb.Message{Address: addresses[i%2], Confirm: true}))
		}
		for i := range 200 {
			response, err := publish.Recv()
			check(t, err)
			expectError(t, response.GetError(), []codes.Code{codes.OK, codes.NotFound}[i%2], "")
		}
	})
}
