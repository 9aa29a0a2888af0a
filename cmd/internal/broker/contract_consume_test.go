package broker_test

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/internal/arkepb"
)

func badSourcesAreRefused(t *testing.T, f fixture) {
	c := f.client(t)
	streamWithExpiry := streamSource(unique(), "")
	streamWithExpiry.Options["Expires"] = "1"
	for _, source := range []*arkepb.Source{queue(map[string]string{"Colour": "red"}), queue(map[string]string{"Offset": "first"}), streamWithExpiry} {
		s := c.open(source)
		expectError(t, s.response().GetMsg().GetError(), codes.InvalidArgument, "unsupported option")
		expectStatus(t, s.end(), codes.InvalidArgument, "unsupported option")
	}

	exclusive, leaderless := streamSource(unique(), ""), streamSource(unique(), "")
	exclusive.Exclusive, leaderless.SingleActiveConsumer = true, true
	for fragment, source := range map[string]*arkepb.Source{
		"address needs a name":          {Name: "nameless address"},
		"MessageTTL must be an integer": queue(map[string]string{"MessageTTL": "1s"}),
		"invalid Offset":                streamSource(unique(), "yesterday"),
		"auto_delete or exclusive":      exclusive,
		"needs the ConsumerGroup":       leaderless,
		"source name takes 257":         {Name: strings.Repeat("x", 250), Address: topic("a")},
	} {
		s := c.open(source)
		if response := <-s.responses; response != nil {
			t.Errorf("%s: got %v before the status", fragment, response)
		}
		expectStatus(t, s.end(), codes.InvalidArgument, fragment)
	}
}

func declareOnly(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	source.DeclareOnly = true
	s := c.open(source)
	check(t, s.stream.CloseSend())
	expectEqual(t, "success", s.response().GetDeclareOnlyResponse().GetSuccess(), true)
	expectEOF(t, s.end())
	c.publish(source.Address, "waiting")

	source.Options = map[string]string{"Expires": "never"}
	expectError(t, c.open(source).response().GetDeclareOnlyResponse().GetError(), codes.InvalidArgument, "Expires")
	source.Options, source.DeclareOnly = nil, false
	c.subscribe(source).take("waiting")
}

func mistakesLeaveTheCallOpen(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	s := c.subscribe(source)
	check(t, s.stream.Send(sourceRequest(source)))
	expectEqual(t, "the error", s.response().GetMsg().GetError().GetMessage(), "Only one source message allowed per subscribe")
	c.publish(source.Address, "once")
	message := s.expect("once")
	s.ack(message)
	for _, ack := range []*arkepb.MessageConsumed{{}, {Uuid: "100%d"}, {Uuid: message.Uuid}, {Uuid: message.Uuid, Nack: true}} {
		expectEqual(t, "the error", s.settle(ack).GetError().GetMessage(), "No message with uuid "+ack.Uuid)
	}
	s.close()
}

func prefetchCapsDeliveries(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	source.PrefetchCount = 2
	s := c.subscribe(source)
	c.publish(source.Address, "1", "2", "3", "4", "5")
	s.expect("1")
	second := s.expect("2")
	s.expectSilence()
	s.ack(second)
	s.expect("3")
	s.expectSilence()
	s.close()

	// What was not settled comes back, and a count below one means one.
	source.PrefetchCount = -1
	s = c.subscribe(source)
	left := make(map[string]bool)
	for i := range 4 {
		if len(s.early) == 0 {
			s.early = append(s.early, s.response().GetMsg())
		}
		body := string(s.early[0].GetBody())
		message := s.expect(body)
		if i == 0 {
			s.expectSilence()
		}
		s.ack(message)
		left[body] = true
	}
	if !left["1"] || !left["3"] || !left["4"] || !left["5"] {
		t.Errorf("got %v, want all but 2", left)
	}
}

// deadLetters is how a client reads a source's dead letters.
func deadLetters(source *arkepb.Source) *arkepb.Source {
	return &arkepb.Source{Name: source.Name + ".dlq", Type: arkepb.Source_TEMPORARY, Address: topic(source.Options["DeadLetterAddress"])}
}

func rejectsAreDeadLettered(t *testing.T, f fixture) {
	c, graveyard := f.client(t), unique()
	sources := []*arkepb.Source{
		queue(map[string]string{"DeadLetterAddress": graveyard}),
		queue(map[string]string{"DeadLetterAddress": graveyard, "DeadLetterSubject": "dead"}),
	}
	for _, source := range sources {
		s, dead := c.subscribe(source), c.subscribe(deadLetters(source))
		c.publish(source.Address, "acked", source.Name)
		s.mustSettle(&arkepb.MessageConsumed{Uuid: s.expect("acked").Uuid, RequeueDelay: 1})
		s.nack(s.expect(source.Name), 0)
		dead.take(source.Name)
	}

	plain := queue(nil)
	s := c.subscribe(plain)
	c.publish(plain.Address, "dropped")
	s.nack(s.expect("dropped"), -1)
	s.expectSilence()
}

func delayedRetry(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	source.Address, source.PrefetchCount = topic("amq.topic", "retry"), 1
	s, bystander := c.subscribe(source), c.subscribe(temporary(source.Address))
	c.publishMessage(&arkepb.Message{Address: source.Address, Body: []byte("again"), Headers: map[string]string{"kept": "yes"}})
	bystander.take("again")
	message := s.expect("again")
	// One more round than --max-acquired-count allows for failed deliveries.
	for _, count := range []string{"1", "2", "3"} {
		nacked := time.Now()
		s.nack(message, 1)
		message = s.expect("again")
		if waited := time.Since(nacked); waited < 900*time.Millisecond {
			t.Errorf("it came back after %v", waited)
		}
		expectEqual(t, "x-retry-count", message.Headers["x-retry-count"], count)
		expectEqual(t, "the publisher's header", message.Headers["kept"], "yes")
	}
	bystander.expectSilence()
}

func delayOutlastsTTL(t *testing.T, f fixture) {
	c, source := f.client(t), queue(map[string]string{"MessageTTL": "3000"})
	s := c.subscribe(source)
	c.publish(source.Address, "patient")
	s.nack(s.expect("patient"), 4)
	s.take("patient")
}

func poisonIsRejectedUnseen(t *testing.T, f fixture) {
	c, source := f.client(t), queue(map[string]string{"DeadLetterAddress": unique()})
	c.declare(source)
	c.publish(source.Address, "poison")
	for range 3 {
		c.abandon(source, "poison")
	}
	s := c.subscribe(source)
	// Looking at a dead letter does not use it up.
	for range 4 {
		dead := c.subscribe(deadLetters(source))
		dead.expect("poison")
		dead.close()
	}
	s.expectSilence()
}

func ttlAndExpiry(t *testing.T, f fixture) {
	c := f.client(t)
	perishable, idle := queue(map[string]string{"MessageTTL": "1000"}), temporary(topic(unique(), "key"))
	idle.Options = map[string]string{"Expires": "1000"}
	for _, source := range []*arkepb.Source{perishable, idle} {
		c.declare(source)
		c.publish(source.Address, "stale")
	}
	time.Sleep(2 * time.Second)
	eventually(t, "the idle queue to expire", func() bool { return c.stats(idle).GetError().GetCode() == int32(codes.NotFound) })
	idle.Options = nil
	for _, source := range []*arkepb.Source{perishable, idle} {
		s := c.subscribe(source)
		c.publish(source.Address, "fresh")
		s.take("fresh")
	}
}

func exclusiveConsumer(t *testing.T, f fixture) {
	source := temporary(topic(unique(), "key"))
	source.Exclusive = true
	owner, rival := f.client(t).subscribe(source), f.client(t)
	source.Exclusive = false
	expectStatus(t, rival.open(source).end(), codes.FailedPrecondition, "exclusive use")
	owner.close()
	rival.subscribe(source)
	source.Exclusive = true
	expectStatus(t, rival.open(source).end(), codes.FailedPrecondition, "exclusive use")
}

func singleActiveConsumer(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	source.SingleActiveConsumer = true
	active := c.subscribe(source)
	c.publish(source.Address, "1")
	active.take("1")
	standby := f.client(t).subscribe(source)
	c.publish(source.Address, "2", "3", "4")
	active.take("2", "3")
	active.expect("4")
	standby.expectSilence()
	active.close()
	standby.take("4")
}

func queueStatistics(t *testing.T, f fixture) {
	c, durable, missing := f.client(t), queue(nil), queue(nil)
	durable.PrefetchCount = 1
	transient := temporary(durable.Address)
	c.declare(transient)
	c.subscribe(durable)
	c.publish(durable.Address, "unacknowledged", "ready", "ready")

	group := &arkepb.Sources{Sources: []*arkepb.Source{durable, missing, transient, durable, {Name: "no address"}}}
	var stats []*arkepb.SourceStats
	eventually(t, "the counts", func() bool {
		collection, err := c.consumer.SourceStatsGroup(c.ctx, group)
		check(t, err)
		stats = collection.GetStats()
		expectEqual(t, "the number of entries", len(stats), len(group.Sources))
		return stats[0].MessageCount == 3 && stats[0].ConsumerCount == 1 && stats[2].MessageCount == 3 && stats[3].MessageCount == 3
	})
	for i, source := range group.Sources {
		expectEqual(t, "the name", stats[i].Name, source.Name)
	}
	expectEqual(t, "the idle queue's consumers", stats[2].ConsumerCount, 0)
	expectError(t, stats[1].Error, codes.NotFound, "request returned a 404")
	expectError(t, stats[4].Error, codes.InvalidArgument, "address needs a name")
}
