package jetstream

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	// drainTime is how long a closing subscription waits for what is on the wire.
	drainTime = time.Second
	// maxReleased keeps a releaseRecord under NATS' default maximum payload.
	maxReleased = 1 << 15
)

// A releaseRecord corrects a queue's delivery counts. JetStream counts every
// delivery, and a copy with a fresh count would lose its place in the queue and
// need room in the store.
type releaseRecord struct {
	// Counts maps a message's sequence to its deliveries that did not fail.
	Counts map[uint64]int64 `json:"counts"`
}

func releaseKey(stream string) string { return registryPrefix + "released." + stream }

// A releaseCache is a releaseRecord and the time when it was asked for. It is
// good for every message that had arrived by then, because a release is recorded
// before its messages go back.
type releaseCache struct {
	releaseRecord
	asked time.Time
}

func (s *subscription) timesReleased(ctx context.Context, d *delivery) (int64, error) {
	if !s.releases.asked.After(d.arrived) {
		fresh := releaseCache{asked: time.Now()}
		record, _, err := load[releaseRecord](ctx, s.conn, releaseKey(s.queue.Stream))
		if err != nil {
			return 0, err
		}
		if record != nil {
			fresh.releaseRecord = *record
		}
		s.releases = fresh
	}
	return s.releases.Counts[d.sequence], nil
}

func (s *subscription) Release(ctx context.Context) error {
	return toStatus(s.end(ctx, func(*delivery) bool { return true }))
}

// Close counts a failure only against the messages that Next yielded.
func (s *subscription) Close() {
	ctx, cancel := context.WithTimeout(s.conn.ctx, renewInterval)
	defer cancel()
	_ = s.end(ctx, func(d *delivery) bool { return !d.yielded }) // The messages go back either way.
}

// end returns deliveries at once and in order, those still on the wire
// included. Any that it fails to return come back after leaseTime.
func (s *subscription) end(ctx context.Context, blameless func(*delivery) bool) error {
	defer s.member.leave()
	drained := make(chan struct{})
	s.inbox.SetClosedHandler(func(string) { close(drained) })
	if s.inbox.Drain() == nil {
		select {
		case <-drained:
		case <-time.After(drainTime):
		}
	}
	s.mu.Lock()
	held := slices.Collect(maps.Keys(s.unsettled))
	finished := s.finished
	s.unsettled = nil
	s.mu.Unlock()
	slices.SortFunc(held, func(a, b *delivery) int { return cmp.Compare(a.sequence, b.sequence) })

	if len(held)+len(finished) == 0 {
		return nil
	}
	defer s.requeue(ctx, held)
	// Asking about the consumer also makes the server drop the pull that was open.
	// Otherwise it would offer the first returned message to that pull, find
	// nobody there, and put the message behind the others.
	consumer, err := s.conn.js.Consumer(ctx, s.queue.Stream, queueConsumer)
	if err != nil {
		return err
	}
	var released []uint64
	for _, d := range held {
		if s.source.Kind == provider.Quorum && blameless(d) {
			released = append(released, d.sequence)
		}
	}
	return s.recordRelease(ctx, released, finished, consumer.CachedInfo().AckFloor.Stream)
}

// requeue waits for the server to take the last message back, or the next
// subscription's pull could overtake them all.
func (s *subscription) requeue(ctx context.Context, held []*delivery) {
	if len(held) == 0 {
		return
	}
	last := len(held) - 1
	for _, d := range held[:last] {
		_ = d.message.Nak()
	}
	// The message has to be sent even if the context has ended.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTime)
	defer cancel()
	_ = held[last].message.Nak(nats.Context(ctx))
}

// recordRelease also forgets the messages that have left the queue, which are
// the finished ones and all up to the floor.
func (s *subscription) recordRelease(ctx context.Context, released, finished []uint64, floor uint64) error {
	if len(released)+len(finished) == 0 {
		return nil
	}
	_, err := update(ctx, s.conn, releaseKey(s.queue.Stream), func(record *releaseRecord) *releaseRecord {
		counts := make(map[uint64]int64)
		if record != nil {
			maps.Copy(counts, record.Counts)
		}
		maps.DeleteFunc(counts, func(sequence uint64, _ int64) bool { return sequence <= floor })
		for _, sequence := range finished {
			delete(counts, sequence)
		}
		for _, sequence := range released {
			counts[sequence]++
		}
		if excess := len(counts) - maxReleased; excess > 0 {
			for _, sequence := range slices.Sorted(maps.Keys(counts))[:excess] {
				delete(counts, sequence)
			}
		}
		if len(counts) == 0 {
			return nil
		}
		return &releaseRecord{Counts: counts}
	})
	return err
}
