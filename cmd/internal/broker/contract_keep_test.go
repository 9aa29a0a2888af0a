package broker_test

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/arkepb"
)

// These cases are about the rule that a confirmed message stays until a client
// says otherwise.

func numbers(count int) []string {
	all := make([]string, count)
	for i := range all {
		all[i] = strconv.Itoa(i)
	}
	return all
}

// delivery returns the next delivery, whatever its body.
func (s *call) delivery() *arkepb.Message {
	s.t.Helper()
	if len(s.early) == 0 {
		s.early = append(s.early, s.response().GetMsg())
	}
	return s.expect(string(s.early[0].GetBody()))
}

// takeInAnyOrder acknowledges one delivery of each body, and no other.
func (s *call) takeInAnyOrder(bodies ...string) {
	s.t.Helper()
	wanted := make(map[string]bool)
	for _, body := range bodies {
		wanted[body] = true
	}
	for range bodies {
		message := s.delivery()
		if !wanted[string(message.GetBody())] {
			s.t.Fatalf("got %.50q, which is a duplicate or a stranger", message.GetBody())
		}
		delete(wanted, string(message.GetBody()))
		s.ack(message)
	}
}

// another starts a proxy for one test. All that share a directory reach the
// same embedded broker, one at a time.
func (f fixture) another(t *testing.T, dir string, flags ...string) fixture {
	t.Helper()
	return fixture{config: f.config, proxy: startProxy(t, append(flags, "--data-dir="+dir)...)}
}

// takeOneAndLeave has more workers come and go than any delivery limit allows.
func takeOneAndLeave(t *testing.T, f fixture, leave func(*client, *call)) {
	const total = 25
	c, source := f.client(t), queue(nil)
	source.PrefetchCount = total
	c.declare(source)
	c.publish(source.Address, numbers(total)...)
	taken := make(map[string]bool)
	for range total {
		s := c.connect(f.config).subscribe(source)
		message := s.delivery()
		s.ack(message)
		taken[string(message.GetBody())] = true
		leave(c, s)
	}
	expectEqual(t, "the number of distinct messages", len(taken), total)
	expectEqual(t, "the number of parked messages", len(f.parkedIDs(t, source)), 0)
}

func halfCloseIsNoFailure(t *testing.T, f fixture) {
	takeOneAndLeave(t, f, func(_ *client, s *call) { s.close() })
}

func disconnectIsNoFailure(t *testing.T, f fixture) {
	takeOneAndLeave(t, f, func(c *client, s *call) {
		_, err := c.consumer.Disconnect(c.ctx, &arkepb.Empty{})
		check(t, err)
		s.close()
	})
}

// The burst is more than a quorum queue takes from one channel at a time.
func acksOutlastAHalfClose(t *testing.T, f fixture) {
	const total = 200
	for _, singleActive := range []bool{false, true} {
		c, source := f.client(t), queue(nil)
		source.PrefetchCount, source.SingleActiveConsumer = total, singleActive
		s := c.subscribe(source)
		c.publish(source.Address, numbers(total)...)
		var ids []string
		for range total {
			ids = append(ids, s.delivery().GetUuid())
		}
		for _, id := range ids {
			check(t, s.stream.Send(ackRequest(&arkepb.MessageConsumed{Uuid: id})))
		}
		check(t, s.stream.CloseSend())
		for range ids {
			expectEqual(t, "an ack's success", s.response().GetConsumedResponse().GetSuccess(), true)
		}
		s.close()
		s = c.subscribe(source)
		c.publish(source.Address, "the end")
		s.take("the end")
	}
}

func drainIsNoFailure(t *testing.T, f fixture) {
	dir, source := t.TempDir(), queue(nil)
	for round := range 3 {
		strict := f.another(t, dir, "--max-acquired-count=0", "--drain-timeout=100ms")
		c := strict.client(t)
		s := c.subscribe(source)
		if round == 0 {
			c.publish(source.Address, "held")
		}
		s.expect("held")
		strict.proxy.stop()
	}
}

func drainAnswersWhatItTook(t *testing.T, f fixture) {
	dir, source := t.TempDir(), queue(nil)
	source.PrefetchCount = 100
	// With a small window, a message is nearly always on its way into it.
	leaving := f.another(t, dir, "--publish-window=1")
	c := leaving.client(t)
	c.declare(source)
	var answered atomic.Int64
	var sides sync.WaitGroup
	for range 8 {
		stream, err := c.producer.Publish(c.ctx)
		check(t, err)
		sides.Go(func() {
			for err := error(nil); err == nil; {
				err = stream.Send(&arkepb.Message{Address: source.Address, Body: []byte("streamed"), Headers: map[string]string{"fill": strings.Repeat("x", 1000)}})
			}
		})
		sides.Go(func() {
			for {
				response, err := stream.Recv()
				if !response.GetSuccess() {
					if status.Code(err) != codes.Unavailable {
						t.Errorf("the call ended with %v, %v", response, err)
					}
					return
				}
				answered.Add(1)
			}
		})
	}
	eventually(t, "some answers", func() bool { return answered.Load() > 50 })
	leaving.proxy.stop()
	sides.Wait()

	c = f.another(t, dir).client(t)
	c.publish(source.Address, "the end")
	s := c.subscribe(source)
	for range answered.Load() {
		s.take("streamed")
	}
	s.take("the end")
}

func undeliverableIsRefused(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	s := c.subscribe(source)
	_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: source.Address, Body: make([]byte, 4<<20-100)})
	expectStatus(t, err, codes.ResourceExhausted, "--max-delivery-size")
	headers := make(map[string]string)
	for i := range 8000 {
		headers[strconv.Itoa(i)] = ""
	}
	c.publishMessage(&arkepb.Message{Address: source.Address, Headers: headers, Body: []byte("most headers")})
	headers["one more"] = ""
	_, err = c.producer.PublishOne(c.ctx, &arkepb.Message{Address: source.Address, Headers: headers})
	expectStatus(t, err, codes.InvalidArgument, "8001 headers")

	// What is accepted still fits after a retry has added its headers.
	largest := strings.Repeat("x", 4<<20-4<<10-100)
	s.nack(s.expect("most headers"), 1)
	s.take("most headers")
	c.publish(source.Address, largest)
	s.nack(s.expect(largest), 1)
	s.take(largest)
}

func oversizedIsParkedAlone(t *testing.T, f fixture) {
	dir, source, huge := t.TempDir(), queue(nil), strings.Repeat("x", 6<<20)
	source.PrefetchCount = 50
	generous := f.another(t, dir, "--max-delivery-size=7MiB")
	c := generous.client(t)
	c.declare(source)
	c.publish(source.Address, huge)
	c.publish(source.Address, numbers(30)...)
	generous.proxy.stop()

	usual := f.another(t, dir)
	s := usual.client(t).subscribe(source)
	s.take(numbers(30)...)
	s.close()
	usual.proxy.awaitMetric(t, `parked_total{provider=%q} 1`, f.config.GetProvider())
	expectContains(t, usual.mustRunParked(t, "list", source.Name), "too-large")
	usual.proxy.stop()

	generous = f.another(t, dir, "--max-delivery-size=7MiB")
	expectEqual(t, "the output", generous.mustRunParked(t, "replay", source.Name, "--all"), "replayed 1\n")
	roomy := grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(7 << 20))
	dial(t, generous.proxy.address, roomy).connect(f.config).subscribe(source).take(huge)
}

func oversizedStreamEntryIsAnnounced(t *testing.T, f fixture) {
	dir := t.TempDir()
	usual := f.another(t, dir)
	source := usual.client(t).newStream("before", strings.Repeat("x", 100<<10), "after")
	usual.proxy.stop()

	strict := f.another(t, dir, "--max-delivery-size=64KiB")
	s := strict.client(t).subscribe(source)
	s.expect("before")
	expectError(t, s.response().GetMsg().GetError(), codes.OutOfRange, "offset 1 ")
	s.expect("after")
	strict.proxy.awaitMetric(t, `skipped_total{provider=%q} 1`, f.config.GetProvider())
	s.close()
}

func heldBytesAreBounded(t *testing.T, f fixture) {
	c := f.another(t, t.TempDir(), "--max-held-size=256KiB").client(t)
	bodies := numbers(20)
	for i := range bodies {
		bodies[i] += strings.Repeat(" ", 64<<10)
	}
	// A message above the bound must get through too.
	bodies = append(bodies, strings.Repeat("x", 512<<10))
	queued := queue(nil)
	c.declare(queued)
	c.publish(queued.Address, bodies...)
	for _, source := range []*arkepb.Source{queued, c.newStream(bodies...)} {
		source.PrefetchCount = 100
		s := c.subscribe(source)
		first := s.expect(bodies[0])
		// The others arrive until the bound stops them.
		for waiting := -1; waiting < len(s.responses); time.Sleep(500 * time.Millisecond) {
			waiting = len(s.responses)
		}
		if held := 1 + len(s.responses); held > 5 {
			t.Errorf("a %s source had %d unsettled deliveries of 64 KiB", source.GetType(), held)
		}
		s.ack(first)
		s.takeInAnyOrder(bodies[1:]...)
		s.close()
	}
}

func overtakenIDsAreStored(t *testing.T, f fixture) {
	const total = 200
	c := f.client(t)
	source := c.newStream()
	// The second round repeats every id.
	for range 2 {
		var last atomic.Int64
		var publishers sync.WaitGroup
		for range 8 {
			publishers.Go(func() {
				for id := last.Add(1); id <= total; id = last.Add(1) {
					message := &arkepb.Message{Address: source.Address, PublisherName: "p", PublishId: id, Body: fmt.Append(nil, id-1)}
					if _, err := c.producer.PublishOne(c.ctx, message); err != nil {
						t.Error(err)
					}
				}
			})
		}
		publishers.Wait()
	}
	for _, id := range []int64{total + 3, total + 1, total + 1, total + 2, total + 3} {
		c.publishMessage(&arkepb.Message{Address: source.Address, PublisherName: "p", PublishId: id, Body: fmt.Append(nil, id-1)})
	}
	c.publish(source.Address, "the end")
	s := c.subscribe(source)
	s.takeInAnyOrder(numbers(total + 3)...)
	s.take("the end")
}

// subscribeOrRefusal returns nil if the proxy said that it cannot apply the setting.
func (c *client) subscribeOrRefusal(source *arkepb.Source, setting string) *call {
	c.t.Helper()
	s := c.open(source)
	if header, _ := s.stream.Header(); len(header.Get("arke-subscription")) > 0 {
		return s
	}
	expectStatus(c.t, s.end(), codes.FailedPrecondition, setting)
	return nil
}

func newDeadLetterAddressIsNotIgnored(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	c.declare(source)
	c.publish(source.Address, "rejected")
	source.Options = map[string]string{"DeadLetterAddress": unique()}
	if s := c.subscribeOrRefusal(source, "DeadLetterAddress"); s != nil {
		s.nack(s.expect("rejected"), 0)
		c.subscribe(deadLetters(source)).take("rejected")
	}
}

func newTTLIsNotIgnored(t *testing.T, f fixture) {
	c, source := f.client(t), queue(nil)
	c.declare(source)
	source.Options = map[string]string{"MessageTTL": "1000"}
	if s := c.subscribeOrRefusal(source, "MessageTTL"); s != nil {
		s.close()
		c.publish(source.Address, "stale")
		time.Sleep(2 * time.Second)
		s = c.subscribe(source)
		c.publish(source.Address, "fresh")
		s.take("fresh")
	}
}

func newFilterReplacesTheOld(t *testing.T, f fixture) {
	c := f.client(t)
	source := temporary(&arkepb.Address{Name: unique(), Type: arkepb.Address_FILTER, Subjects: []string{"key"}})
	colours := []string{"red", "blue"}
	for _, colour := range colours {
		source.Filters = []*arkepb.Filter{{Matches: []*arkepb.Match{{Name: "colour", Value: colour}}}}
		c.declare(source)
	}
	for _, colour := range colours {
		c.publishMessage(&arkepb.Message{Address: source.Address, Headers: map[string]string{"colour": colour}, Body: []byte(colour)})
	}
	c.subscribe(source).take("blue")
}
