package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"reflect"
	"slices"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	// dataPrefix and a stream's name make the subject that writes to it.
	dataPrefix   = "godwit.data."
	queuePrefix  = "GODWIT_Q_"
	streamPrefix = "GODWIT_S_"
	// queueConsumer is the one durable consumer that a queue's clients share.
	queueConsumer = "queue"
	// minTTL is the shortest maximum age that JetStream takes.
	minTTL = 100 * time.Millisecond
)

// builtIn gives RabbitMQ's own exchanges their types, whatever a client says.
var builtIn = map[string]arkepb.Address_TargetType{
	"amq.topic": arkepb.Address_TOPIC, "amq.direct": arkepb.Address_QUEUE,
	"amq.headers": arkepb.Address_FILTER, "amq.match": arkepb.Address_FILTER,
}

func (c *conn) streamName(name string) string { return streamPrefix + c.id(name) }

func (c *conn) Declare(ctx context.Context, source *provider.Source) error {
	ctx = perRequest{ctx}
	if source.Kind != provider.Stream && source.TTL != provider.Unset {
		switch {
		case source.DeadLetter != nil:
			return status.Error(codes.Unimplemented, "provider nats does not support MessageTTL with DeadLetterAddress: JetStream deletes expired messages")
		case source.TTL < minTTL:
			return status.Errorf(codes.Unimplemented, "provider nats does not support a MessageTTL under %d ms", minTTL.Milliseconds())
		}
	}
	if dead := source.DeadLetter; dead != nil && dead.Queue != nil {
		if err := c.declareSource(ctx, dead.Queue); err != nil {
			return toStatus(err)
		}
	}
	if err := c.declareSource(ctx, source); err != nil {
		return toStatus(err)
	}
	if source.Expires != provider.Unset {
		c.sweepSoon()
	}
	time.Sleep(routeLifetime)
	return nil
}

func (c *conn) declareSource(ctx context.Context, source *provider.Source) (err error) {
	stream := c.streamName(source.Name)
	if source.Kind == provider.Stream {
		_, err = c.ensureStream(ctx, natsjs.StreamConfig{
			Name: stream, Description: source.Name, MaxAge: max(source.TTL, 0),
			// Each deduplicating publisher has a subject of its own.
			Subjects: []string{dataPrefix + stream, dataPrefix + stream + ".*"},
		})
	} else {
		stream, err = c.declareQueue(ctx, source)
	}
	if err != nil || source.Address.GetType() == arkepb.Address_STREAM {
		return err
	}
	_, err = c.declareAddress(ctx, source.Address, func(record *addressRecord) {
		if !source.KeepsBindings() {
			record.Bindings = slices.DeleteFunc(record.Bindings, func(b binding) bool { return b.Stream == stream && !source.Lists(b.Key) })
		}
		for _, b := range source.Bindings {
			added := binding{Key: b.Key, Stream: stream}
			if b.Headers != nil {
				added.Filter = &filter{Headers: b.Headers, Any: b.Any}
			}
			record.bind(added)
		}
	})
	return err
}

func (r *addressRecord) bind(added binding) {
	same := func(b binding) bool {
		return b.Key == added.Key && b.Stream == added.Stream && b.Child == added.Child && reflect.DeepEqual(b.Filter, added.Filter)
	}
	if !slices.ContainsFunc(r.Bindings, same) {
		r.Bindings = append(r.Bindings, added)
	}
}

// declareAddress creates an address, applies edit, which may be nil, and binds
// the address to its ancestors.
func (c *conn) declareAddress(ctx context.Context, address *arkepb.Address, edit func(*addressRecord)) (*addressRecord, error) {
	name := address.GetName()
	record, err := update(ctx, c, c.addressKey(name), func(record *addressRecord) *addressRecord {
		if record == nil {
			kind, ok := builtIn[name]
			if !ok {
				kind = address.GetType()
			}
			record = &addressRecord{Name: name, Type: kind.String(), AutoDelete: address.GetAutoDelete()}
		}
		if edit != nil {
			edit(record)
		}
		return record
	})
	if parent := address.GetParentAddress(); err == nil && parent != nil {
		_, err = c.declareAddress(ctx, parent, func(record *addressRecord) {
			for _, subject := range address.GetSubjects() {
				record.bind(binding{Key: subject, Child: name})
			}
		})
	}
	return record, err
}

// findQueue returns a nil consumer if the queue never existed or has expired.
func (c *conn) findQueue(ctx context.Context, name string) (*queueRecord, natsjs.Consumer, uint64, error) {
	record, revision, err := load[queueRecord](ctx, c, c.queueKey(name))
	if record == nil {
		return nil, nil, 0, err
	}
	consumer, err := c.js.Consumer(ctx, record.Stream, queueConsumer)
	if errors.Is(err, natsjs.ErrConsumerNotFound) || errors.Is(err, natsjs.ErrStreamNotFound) {
		return record, nil, revision, nil
	}
	return record, consumer, revision, err
}

// declareQueue returns the name of the queue's stream.
func (c *conn) declareQueue(ctx context.Context, source *provider.Source) (string, error) {
	for {
		record, consumer, revision, err := c.findQueue(ctx, source.Name)
		if err != nil {
			return "", err
		} else if consumer != nil {
			return record.Stream, nil
		}
		if record != nil {
			// A work queue keeps its messages when someone deletes its consumer.
			stream, err := c.js.Stream(ctx, record.Stream)
			if err == nil && stream.CachedInfo().Config.Retention == natsjs.WorkQueuePolicy {
				return record.Stream, c.createConsumer(ctx, record.Stream, 0)
			} else if err != nil && !errors.Is(err, natsjs.ErrStreamNotFound) {
				return "", err
			}
		}

		record = &queueRecord{Name: source.Name, Stream: queuePrefix + rand.Text(), SingleActive: source.SingleActive, TTL: max(source.TTL, 0)}
		if dead := source.DeadLetter; dead != nil {
			record.DeadLetter = &route{Address: dead.Address, Subject: dead.Subject}
		}
		if err := c.createQueue(ctx, source, record.Stream); err != nil {
			return "", err
		}
		err = save(ctx, c, c.queueKey(source.Name), record, natsjs.WithExpectLastSequencePerSubject(revision))
		if !isConflict(err) {
			return record.Stream, err
		}
		if err := c.js.DeleteStream(ctx, record.Stream); err != nil {
			return "", err
		}
		backOff()
	}
}

func (c *conn) createQueue(ctx context.Context, source *provider.Source, stream string) error {
	config := natsjs.StreamConfig{
		Name: stream, Description: source.Name, Subjects: []string{dataPrefix + stream},
		Retention: natsjs.WorkQueuePolicy, MaxAge: max(source.TTL, 0), AllowMsgTTL: source.TTL > 0, Replicas: c.replicas,
	}
	if source.Expires != provider.Unset {
		// When the idle consumer expires, its messages go and no more are kept.
		config.Retention = natsjs.InterestPolicy
		config.Metadata = map[string]string{
			queueKeyKey:   c.queueKey(source.Name),
			addressKeyKey: c.addressKey(source.Address.GetName()),
		}
	}
	if _, err := c.js.CreateStream(ctx, config); err != nil {
		return err
	}
	return c.createConsumer(ctx, stream, source.Expires)
}

func (c *conn) createConsumer(ctx context.Context, stream string, expires time.Duration) error {
	config := natsjs.ConsumerConfig{
		Durable: queueConsumer, AckPolicy: natsjs.AckExplicitPolicy, AckWait: leaseTime,
		// Each subscription keeps to its own prefetch count.
		MaxAckPending: -1, MaxWaiting: 1 << 16,
	}
	if expires > 0 {
		config.InactiveThreshold = max(expires, time.Second)
	}
	_, err := c.js.CreateConsumer(ctx, stream, config)
	return err
}

func (c *conn) Stats(ctx context.Context, source *provider.Source) (*arkepb.SourceStats, error) {
	stats, stream := new(arkepb.SourceStats), c.streamName(source.Name)
	if source.Kind == provider.Stream {
		if _, err := c.js.Stream(ctx, stream); errors.Is(err, natsjs.ErrStreamNotFound) {
			return nil, provider.SourceNotFound(source.Name)
		} else if err != nil {
			return nil, toStatus(err)
		}
	} else {
		record, consumer, _, err := c.findQueue(ctx, source.Name)
		if err != nil {
			return nil, toStatus(err)
		} else if consumer == nil {
			return nil, provider.SourceNotFound(source.Name)
		}
		info := consumer.CachedInfo()
		stream, stats.MessageCount = record.Stream, int64(info.NumPending)+int64(info.NumAckPending)
	}
	members, err := c.members(ctx, stream)
	stats.ConsumerCount = int32(len(members))
	return stats, toStatus(err)
}
