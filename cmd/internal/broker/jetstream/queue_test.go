package jetstream

import (
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

func TestOnlyFailedDeliveriesCount(t *testing.T) {
	t.Parallel()
	r := dial(t, newEmbedded(t, t.TempDir()), 0)
	source := r.declare("work")
	r.publish(source, "first", "second")
	for range 5 {
		s := r.subscribe(source)
		expectEqual(t, "the count after a release", r.expect(s, "first").Acquired, 0)
		check(t, s.Release(r.ctx))
	}
	for failures := range int64(3) {
		s := r.subscribe(source)
		expectEqual(t, "the count after a close", r.expect(s, "first").Acquired, failures)
		s.Close()
	}
	s := r.subscribe(source)
	first, second := r.expect(s, "first"), r.expect(s, "second")
	expectEqual(t, "the count of a message that was only prefetched", second.Acquired, 0)
	check(t, first.Ack())
	check(t, second.Ack())
	check(t, s.Release(r.ctx))
	record, _, err := load[releaseRecord](r.ctx, r.conn, releaseKey(r.streamOf(source)))
	if record != nil || err != nil {
		t.Errorf("an empty queue's record of releases is %v, %v", record, err)
	}
	expectCode(t, first.Retry(r.ctx, 1), codes.Unavailable, "has ended")
	r.awaitCount(source, 0)
}

func TestHeldDeliveriesKeepToTheirBytes(t *testing.T) {
	t.Parallel()
	r := dial(t, newEmbedded(t, t.TempDir()), 0)
	source := r.declare("work")
	source.HeldBytes = 25_000
	small, large := strings.Repeat("s", 10_000), strings.Repeat("l", 100_000)
	r.publish(source, small, small, small, large, "last")
	s := r.subscribe(source)
	defer s.Close()
	first, second := r.expect(s, small), r.expect(s, small)
	r.expectSilence(s)
	check(t, first.Ack())
	third := r.expect(s, small)
	check(t, second.Ack())
	r.expectSilence(s)
	check(t, third.Ack())
	alone := r.expect(s, large)
	expectEqual(t, "the count of a message that had to wait", alone.Acquired, 0)
	r.expectSilence(s)
	check(t, alone.Ack())
	r.expect(s, "last")
}

func TestParkedMessagesSurviveARestartAndReplay(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := newEmbedded(t, dir)
	r := dial(t, p, 0)
	source, other := r.declare("work"), r.declare("other")
	expectEqual(t, "the number parked at first", len(r.listParked(source)), 0)
	r.publish(source, "a", "b", "c")
	s := r.subscribe(source)
	for _, body := range []string{"a", "b", "c"} {
		check(t, r.expect(s, body).Park(r.ctx, provider.ReasonDeliveryLimit))
	}
	r.awaitCount(source, 0)
	s.Close()
	check(t, p.Embedded.Close())

	r = dial(t, newEmbedded(t, dir), 0)
	parked := r.listParked(source)
	expectEqual(t, "the number parked", len(parked), 3)
	expectEqual(t, "the reason", parked[1].Reason, provider.ReasonDeliveryLimit)
	replay := func(source *provider.Source, want int, ids ...string) {
		t.Helper()
		moved, err := r.Replay(r.ctx, source.Name, ids)
		check(t, err)
		expectEqual(t, "the number replayed", moved, want)
	}
	replay(other, 0, parked[1].ID)
	replay(source, 1, parked[1].ID, parked[1].ID, "0", "999", "nonsense")
	replay(source, 2)
	_, err := r.Replay(r.ctx, "absent", nil)
	expectCode(t, err, codes.NotFound, "404")
	expectEqual(t, "the number left", len(r.listParked(source)), 0)
	s = r.subscribe(source)
	defer s.Close()
	for _, body := range []string{"b", "a", "c"} {
		r.expect(s, body)
	}
}

func TestAMessageAtTheMaximumPayloadCanBeMoved(t *testing.T) {
	t.Parallel()
	_, port := startOutside(t, t.TempDir(), 0)
	r := dial(t, new(Provider), port)
	source, body := r.declare("work", "DeadLetterAddress", "dead"), strings.Repeat("x", int(r.nats.MaxPayload())-8)
	expectCode(t, r.tryPublish(source, body), codes.InvalidArgument, "maximum payload")
	// The first release stored such a message.
	_, err := r.js.Publish(r.ctx, dataPrefix+r.streamOf(source), encode(nil, []byte(body)))
	check(t, err)
	s := r.subscribe(source)
	defer s.Close()
	check(t, r.expect(s, body).Park(r.ctx, provider.ReasonDeliveryLimit))
	_, err = r.Replay(r.ctx, source.Name, nil)
	check(t, err)
	check(t, r.expect(s, body).Reject(r.ctx))
	r.awaitCount(deadLetters(source), 1)
}

func TestADeadLetterWithNowhereToGoIsParked(t *testing.T) {
	t.Parallel()
	r := dial(t, newEmbedded(t, t.TempDir()), 0)
	source := r.declare("work", "DeadLetterAddress", "", "DeadLetterSubject", "no such queue")
	r.publish(source, "rejected")
	s := r.subscribe(source)
	defer s.Close()
	check(t, r.expect(s, "rejected").Reject(r.ctx))
	expectEqual(t, "the number parked", len(r.listParked(source)), 1)
	expectEqual(t, "the reason", <-r.parkedFor, provider.ReasonNoRoute)
}

func TestExpiredMessagesAreDeadLetteredOnce(t *testing.T) {
	t.Parallel()
	_, port := startOutside(t, t.TempDir(), 0)
	// Two proxies reap the same queue.
	r := dial(t, new(Provider), port)
	dial(t, new(Provider), port)
	source := r.declare("work", "MessageTTL", "1000", "DeadLetterAddress", "dead")
	source.Prefetch = 1
	dead := r.subscribe(deadLetters(source))
	defer dead.Close()

	r.publish(source, "retried", "held", "waiting")
	s := r.subscribe(source)
	check(t, r.expect(s, "retried").Retry(r.ctx, 3600))
	r.expect(s, "held")
	check(t, r.expect(dead, "waiting").Ack())
	r.expectSilence(dead)
	check(t, s.Release(r.ctx))
	check(t, r.expect(dead, "held").Ack())

	r.publish(source, "unheard")
	check(t, r.expect(dead, "unheard").Ack())
	r.awaitCount(source, 1)
	r.expectSilence(dead)
}

func TestARetryOutlastsTheTTLAcrossARestart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	p := newEmbedded(t, dir)
	r := dial(t, p, 0)
	source := r.declare("work", "MessageTTL", "1000")
	r.publish(source, "retried")
	s := r.subscribe(source)
	check(t, r.expect(s, "retried").Retry(r.ctx, 3600))
	s.Close()
	r.publish(source, "stale")
	r.awaitCount(source, 2)
	check(t, p.Embedded.Close())
	time.Sleep(source.TTL)

	r = dial(t, newEmbedded(t, dir), 0)
	r.awaitCount(source, 1)
	stream, err := r.js.Stream(r.ctx, r.streamOf(source))
	check(t, err)
	left, err := stream.GetMsg(r.ctx, 1, natsjs.WithGetMsgSubject(dataPrefix+r.streamOf(source)))
	check(t, err)
	_, body := decode(left.Data, left.Time)
	expectEqual(t, "the message that is left", string(body), "retried")
}

func TestARetryOfTheFirstReleaseOutlastsARestartOfAnOutsideServer(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server, port := startOutside(t, dir, 0)
	r := dial(t, new(Provider), port)
	source := r.declare("work", "MessageTTL", "200")
	queue := &queueRecord{Name: source.Name, Stream: r.streamOf(source)}
	check(t, r.editQueue(r.ctx, queue, func(record *queueRecord) { record.NoExemptions = false }))
	header := nats.Header{dueHeader: {"9999999999999"}, natsjs.MsgTTLHeader: {"never"}}
	_, err := r.js.PublishMsg(r.ctx, &nats.Msg{Subject: dataPrefix + queue.Stream, Header: header, Data: encode(nil, []byte("retried"))})
	check(t, err)

	check(t, r.Declare(r.ctx, source))
	server.Shutdown()
	server.WaitForShutdown()
	time.Sleep(source.TTL)
	_, port = startOutside(t, dir, 0)
	stats, err := dial(t, new(Provider), port).Stats(r.ctx, source)
	check(t, err)
	expectEqual(t, "the number of waiting retries", stats.GetMessageCount(), 1)
}

func TestSettingsAreAppliedToAQueueThatExists(t *testing.T) {
	t.Parallel()
	r := dial(t, newEmbedded(t, t.TempDir()), 0)
	plain := r.declare("work")
	r.publish(plain, "rejected")
	s := r.subscribe(plain)
	held := r.expect(s, "rejected")

	// A subscription from before the change follows it, and one that leaves the
	// option out does not undo it.
	dead := r.subscribe(deadLetters(r.declare("work", "DeadLetterAddress", "dead")))
	defer dead.Close()
	r.declare("work")
	check(t, held.Reject(r.ctx))
	check(t, r.expect(dead, "rejected").Ack())
	s.Close()

	r.publish(plain, "expired")
	r.declare("work", "MessageTTL", "100")
	r.expect(dead, "expired")

	expectCode(t, r.Declare(r.ctx, queueSource(t, "work", "Expires", "60000")), codes.FailedPrecondition, "without Expires")
	r.declare("brief", "Expires", "60000")
	_, consumer, _, err := r.findQueue(r.ctx, r.declare("brief", "Expires", "90000").Name)
	check(t, err)
	expectEqual(t, "the changed Expires", consumer.CachedInfo().Config.InactiveThreshold, 90*time.Second)
}

func TestRatesFollowTheCounters(t *testing.T) {
	t.Parallel()
	var book sampleBook
	created := time.Now()
	expect := func(second, lastMoved int, published, delivered uint64, wantPublish, wantDeliver float32) {
		t.Helper()
		moved := created.Add(time.Duration(lastMoved) * time.Second)
		stream := &natsjs.StreamInfo{
			Created: created, TimeStamp: created.Add(time.Duration(second) * time.Second),
			State: natsjs.StreamState{LastSeq: published, LastTime: moved},
		}
		consumer := &natsjs.ConsumerInfo{Delivered: natsjs.SequenceInfo{Consumer: delivered, Last: &moved}}
		publish, deliver := book.rates(stream, []*natsjs.ConsumerInfo{consumer})
		expectEqual(t, "the rates", [2]float32{publish, deliver}, [2]float32{wantPublish, wantDeliver})
	}
	expect(10, 10, 100, 50, 10, 5)
	expect(15, 15, 600, 50, 100, 0)
	expect(20, 20, 600, 300, 0, 50)
	expect(60, 30, 900, 900, 0, 0)
}
