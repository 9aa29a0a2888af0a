package jetstream

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	// rateWindow is the time that a rate covers when it is asked for often enough.
	rateWindow = 5 * time.Second
	// sampleLifetime is how long the samples of a source that nobody asks about are kept.
	sampleLifetime = 10 * time.Minute
)

// A sample is a source's counters, which are all that JetStream keeps of rates.
type sample struct {
	at        time.Time
	published uint64
	// delivered has a counter for each consumer, since a stream's come and go.
	delivered map[string]uint64
}

// A sampleKey tells apart streams of one name, in other accounts or recreated.
type sampleKey struct {
	stream  string
	created int64
}

// A sampleBook keeps recent samples for all of a proxy's clients.
type sampleBook struct {
	mu      sync.Mutex
	samples map[sampleKey][]sample
	tidied  time.Time
}

// add records a sample and returns the one to compare it with: the newest that is
// rateWindow older, or else the stream as it was created.
func (b *sampleBook) add(stream string, created time.Time, now sample) sample {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.samples == nil {
		b.samples = make(map[sampleKey][]sample)
	}
	key := sampleKey{stream: stream, created: created.UnixNano()}
	kept := b.samples[key]
	if kept == nil {
		kept = []sample{{at: created}}
	}
	for len(kept) > 1 && now.at.Sub(kept[1].at) >= rateWindow {
		kept = kept[1:]
	}
	if now.at.Sub(kept[len(kept)-1].at) >= time.Second {
		kept = append(kept, now)
	}
	b.samples[key] = kept
	if now.at.Sub(b.tidied) > time.Minute {
		b.tidied = now.at
		maps.DeleteFunc(b.samples, func(_ sampleKey, kept []sample) bool { return now.at.Sub(kept[len(kept)-1].at) > sampleLifetime })
	}
	return kept[0]
}

// rates returns messages a second. A counter that has not moved within the window
// gives 0, however old the earlier sample is.
func (b *sampleBook) rates(stream *natsjs.StreamInfo, consumers []*natsjs.ConsumerInfo) (publish, deliver float32) {
	now := sample{at: stream.TimeStamp, published: stream.State.LastSeq, delivered: make(map[string]uint64)}
	for _, consumer := range consumers {
		now.delivered[consumer.Name] = consumer.Delivered.Consumer
	}
	before := b.add(stream.Config.Name, stream.Created, now)
	seconds := float32(max(now.at.Sub(before.at), time.Second).Seconds())
	perSecond := func(from, to uint64, moved time.Time) float32 {
		if to < from || now.at.Sub(moved) > rateWindow {
			return 0
		}
		return float32(to-from) / seconds
	}
	for _, consumer := range consumers {
		if moved := consumer.Delivered.Last; moved != nil {
			deliver += perSecond(before.delivered[consumer.Name], consumer.Delivered.Consumer, *moved)
		}
	}
	return perSecond(before.published, now.published, stream.State.LastTime), deliver
}

func (c *conn) Stats(ctx context.Context, source *provider.Source) (*arkepb.SourceStats, error) {
	stats, err := c.stats(ctx, source)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return nil, provider.SourceNotFound(source.Name)
	}
	return stats, toStatus(err)
}

func (c *conn) stats(ctx context.Context, source *provider.Source) (*arkepb.SourceStats, error) {
	stats, name := new(arkepb.SourceStats), c.streamName(source.Name)
	var consumers []*natsjs.ConsumerInfo
	if source.Kind != provider.Stream {
		record, consumer, _, err := c.findQueue(ctx, source.Name)
		if err != nil {
			return nil, err
		}
		if consumer == nil {
			return nil, natsjs.ErrStreamNotFound
		}
		info := consumer.CachedInfo()
		name = record.Stream
		consumers = append(consumers, info)
		stats.MessageCount = int64(info.NumPending) + int64(info.NumAckPending)
	}
	stream, err := c.openStream(ctx, name)
	if err != nil {
		return nil, err
	}
	if source.Kind == provider.Stream {
		list := stream.ListConsumers(ctx)
		for info := range list.Info() {
			consumers = append(consumers, info)
		}
		if err := list.Err(); err != nil {
			return nil, err
		}
	}
	stats.PublishRate, stats.DeliverRate = c.provider.samples.rates(stream.CachedInfo(), consumers)
	members, err := c.members(ctx, name)
	stats.ConsumerCount = int32(len(members))
	return stats, err
}
