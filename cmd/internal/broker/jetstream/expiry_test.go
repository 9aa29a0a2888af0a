package jetstream

import (
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// expire does to a queue what the server does when its Expires runs out.
func (r *rig) expire(source *provider.Source) {
	r.t.Helper()
	check(r.t, r.js.DeleteConsumer(r.ctx, r.streamOf(source), queueConsumer))
}

func TestADeadLetterForAnExpiredQueueIsParked(t *testing.T) {
	t.Parallel()
	r := dial(t, newEmbedded(t, t.TempDir()), 0)
	collector := r.declare("collector", "Expires", "600000")
	source := r.declare("work", "DeadLetterAddress", "", "DeadLetterSubject", collector.Name)
	r.publish(source, "rejected")
	s := r.subscribe(source)
	defer s.Close()
	r.expire(collector)
	check(t, r.expect(s, "rejected").Reject(r.ctx))
	expectEqual(t, "the number parked", len(r.listParked(source)), 1)
}

func TestAReplayStopsWhenItsQueueExpires(t *testing.T) {
	t.Parallel()
	r := dial(t, newEmbedded(t, t.TempDir()), 0)
	source := r.declare("work", "Expires", "600000")
	const count = 1000
	for range count {
		check(t, r.park(r.ctx, source.Name, stored{payload: encode(nil, nil)}, provider.ReasonTooLarge, ""))
	}
	// The queue expires once the first message has reached it.
	stream := r.streamOf(source)
	arrivals, err := r.nats.SubscribeSync(dataPrefix + stream)
	check(t, err)
	replayed := make(chan error, 1)
	moved := 0
	go func() {
		var err error
		moved, err = r.Replay(r.ctx, source.Name, nil)
		replayed <- err
	}()
	_, err = arrivals.NextMsgWithContext(r.ctx)
	check(t, err)
	// Holding the budget's lock keeps the replay from its next move meanwhile.
	r.account.budget.mu.Lock()
	err = r.js.DeleteConsumer(r.ctx, stream, queueConsumer)
	time.Sleep(routeLifetime)
	r.account.budget.mu.Unlock()
	check(t, err)

	expectCode(t, <-replayed, codes.NotFound, "does not exist")
	expectEqual(t, "the number still parked", len(r.listParked(source)), count-moved)
}

func TestAVeryShortTTLIsApplied(t *testing.T) {
	t.Parallel()
	r := dial(t, newEmbedded(t, t.TempDir()), 0)
	source := r.declare("work", "MessageTTL", "5")
	r.publish(source, "stale")
	r.awaitCount(source, 0)
}
