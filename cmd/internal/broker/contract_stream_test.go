package broker_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/internal/arkepb"
)

// newStream declares a stream holding the bodies, to be read from its start.
func (c *client) newStream(bodies ...string) *arkepb.Source {
	c.t.Helper()
	source := streamSource(unique(), "first")
	source.Options["MessageTTL"] = "3600"
	c.declare(source)
	c.publish(source.Address, bodies...)
	return source
}

func streamOffsets(t *testing.T, f fixture) {
	c := f.client(t)
	source := c.newStream("0", "1", "2")
	want := map[string][]string{
		"FIRST": {"0", "1", "2", "3"}, "continue": {"0", "1", "2", "3"}, "1": {"1", "2", "3"},
		"last": {"2", "3"}, "next": {"3"}, "": {"3"},
	}
	calls := make(map[string]*call)
	for offset := range want {
		calls[offset] = c.subscribe(streamSource(source.Name, offset))
	}
	c.publish(source.Address, "3")
	for offset, bodies := range want {
		for _, body := range bodies {
			expectEqual(t, "x-current-offset", calls[offset].expect(body).Headers["x-current-offset"], body)
		}
	}
}

func streamOffsetBeyondTheEnd(t *testing.T, f fixture) {
	c := f.client(t)
	source := c.newStream("0")
	s := c.subscribe(streamSource(source.Name, "9"))
	c.publish(source.Address, "1", "2", "3", "4", "5", "6", "7", "8", "9")
	s.expect("9")
}

func streamStoresContiguousOffset(t *testing.T, f fixture) {
	c := f.client(t)
	source := c.newStream("0", "1", "2", "3", "4")
	s := c.subscribe(source)
	s.take("0")
	s.expect("1")
	s.take("2", "3")
	s.close()

	s = c.subscribe(streamSource(source.Name, "continue"))
	held := s.expect("1")
	s.take("2")
	s.nack(held, 0)
	s.nack(s.expect("3"), 0)
	s.close()

	c.subscribe(streamSource(source.Name, "continue")).expect("3")
}

func streamRetry(t *testing.T, f fixture) {
	c := f.client(t)
	source := c.newStream("0", "1", "2")
	source.PrefetchCount = 1
	s := c.subscribe(source)
	first := s.expect("0")
	s.expectSilence()
	s.nack(first, 1)
	holding := s.expect("1")
	for range 5 {
		s.expectSilence() // The retry falls due, but there is no slot for it.
	}
	s.ack(holding)
	again := s.expect("0")
	expectEqual(t, "x-retry-count", again.Headers["x-retry-count"], "1")
	s.ack(again)
	s.take("2")
}

func streamDeduplication(t *testing.T, f fixture) {
	first, second := f.client(t), f.client(t)
	source := first.newStream()
	send := func(c *client, publisher string, id int64, body string) {
		c.publishMessage(&arkepb.Message{Address: source.Address, PublisherName: publisher, PublishId: id, Body: []byte(body)})
	}
	send(first, "a", 5, "stored")
	send(first, "a", 5, "the same id")
	send(second, "a", 4, "a lower id on another connection")
	send(second, "b", 1, "another publisher")
	send(first, "a", 0, "no id")
	send(second, "a", 6, "a higher id")
	first.subscribe(source).take("stored", "another publisher", "no id", "a higher id")
}

func streamCompression(t *testing.T, f fixture) {
	c := f.client(t)
	source := c.newStream()
	s := c.subscribe(source)
	for _, size := range []int{1<<20 - 2<<10, 1 << 20, 3 << 20} {
		body := strings.Repeat("z", size)
		c.publishMessage(&arkepb.Message{Address: source.Address, Body: []byte(body), Headers: map[string]string{"kept": "yes"}})
		if headers := s.expect(body).Headers; headers["kept"] != "yes" || headers["Transfer-Encoding"] != "" {
			t.Errorf("%d bytes came with headers %v", size, headers)
		}
	}

	c.publishMessage(&arkepb.Message{Address: source.Address, Body: []byte("not gzip"), Headers: map[string]string{"Transfer-Encoding": "gzip"}})
	expectEqual(t, "Transfer-Encoding", s.expect("not gzip").Headers["Transfer-Encoding"], "gzip")

	noise := make([]byte, 1<<20+1)
	_, _ = rand.Read(noise)
	_, err := c.producer.PublishOne(c.ctx, &arkepb.Message{Address: source.Address, Body: noise})
	expectStatus(t, err, codes.InvalidArgument, "must fit in 1 MiB")
}

func streamBehindExchange(t *testing.T, f fixture) {
	c, source := f.client(t), streamSource(unique(), "first")
	source.Address = topic(unique(), "key")
	s := c.subscribe(source)
	c.publishMessage(&arkepb.Message{Address: source.Address, Body: []byte("routed"), Headers: map[string]string{"kept": "yes"}})
	if headers := s.expect("routed").Headers; headers["kept"] != "yes" || len(headers["timestamp_in_ms"]) != 13 {
		t.Errorf("the headers are %v", headers)
	}
}

func streamSingleActive(t *testing.T, f fixture) {
	c := f.client(t)
	source := c.newStream("0", "1", "2")
	source.SingleActiveConsumer, source.Options = true, map[string]string{"ConsumerGroup": "group", "Offset": "next"}
	active := c.subscribe(source)
	active.take("0", "1")
	standby := f.client(t).subscribe(source)
	standby.expectSilence()
	active.close()
	standby.expect("2")
	expectEqual(t, "the group's offset", c.stats(source).CurrentOffset, 1)
}

func streamStatistics(t *testing.T, f fixture) {
	c := f.client(t)
	expectError(t, c.stats(streamSource(unique(), "")).Error, codes.NotFound, "request returned a 404")
	source := c.newStream()
	expectEqual(t, "the error", c.stats(source).GetError().GetMessage(), "Offset not found")

	c.publish(source.Address, "0", "1", "2", "3", "4")
	if stats := c.stats(source); stats.Error != nil || stats.LastOffset != 4 || stats.CurrentOffset != 0 || stats.MessageCount != 0 {
		t.Errorf("before reading: %v", stats)
	}
	c.subscribe(source).take("0", "1", "2")
	eventually(t, "the stored offset", func() bool {
		stats := c.stats(source)
		expectEqual(t, "last_offset", stats.LastOffset, 4)
		return stats.CurrentOffset == 2 && stats.ConsumerCount >= 1
	})
}
