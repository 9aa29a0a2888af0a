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
	if source.Kind != provider.Stream && source.TTL == 0 {
		return status.Error(codes.Unimplemented, "provider nats does not support a MessageTTL of 0, because it stores every message before it delivers it")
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
		err = c.declareStream(ctx, source)
	} else {
		stream, err = c.declareQueue(ctx, source)
	}
	if err != nil || source.Address.GetType() == arkepb.Address_STREAM {
		return err
	}
	var listed []binding
	for _, b := range source.Bindings {
		added := binding{Key: b.Key, Stream: stream}
		if b.Headers != nil {
			added.Filter = &filter{Headers: b.Headers, Any: b.Any}
		}
		listed = append(listed, added)
	}
	unlisted := func(b binding) bool { return b.Stream == stream && !slices.ContainsFunc(listed, b.equal) }
	_, err = c.declareAddress(ctx, source.Address, func(record *addressRecord) {
		if !source.KeepsBindings() {
			record.Bindings = slices.DeleteFunc(record.Bindings, unlisted)
		}
		for _, b := range listed {
			record.bind(b)
		}
	})
	return err
}

func (c *conn) declareStream(ctx context.Context, source *provider.Source) error {
	name := c.streamName(source.Name)
	stream, err := c.ensureStream(ctx, natsjs.StreamConfig{
		Name: name, Description: source.Name, MaxAge: max(source.TTL, 0),
		// Each deduplicating publisher has a subject of its own.
		Subjects: []string{dataPrefix + name, dataPrefix + name + ".*"},
	})
	if err != nil || source.TTL == provider.Unset || source.TTL == stream.CachedInfo().Config.MaxAge {
		return err
	}
	return c.setMaxAge(ctx, name, source.TTL)
}

func (b binding) equal(other binding) bool {
	return b.Key == other.Key && b.Stream == other.Stream && b.Child == other.Child && reflect.DeepEqual(b.Filter, other.Filter)
}

func (r *addressRecord) bind(added binding) {
	if !slices.ContainsFunc(r.Bindings, added.equal) {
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
	if c.unloaded[record.Stream] {
		return nil, nil, 0, status.Errorf(codes.DataLoss, "the embedded store is damaged: queue %q (%s) failed to load; see the proxy's log", name, record.Stream)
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
		}
		if consumer != nil {
			return record.Stream, c.reconcile(ctx, source, record, consumer)
		}
		expired := false
		if record != nil {
			expired, err = c.mendQueue(ctx, source, record, revision)
		}
		if err == nil && (record == nil || expired) {
			err = c.replaceQueue(ctx, source, revision)
		}
		if err != nil {
			return "", err
		}
	}
}

// mendQueue restores a queue that has a record and no consumer, or reports that
// the queue has expired.
func (c *conn) mendQueue(ctx context.Context, source *provider.Source, record *queueRecord, revision uint64) (expired bool, err error) {
	stream, err := c.js.Stream(ctx, record.Stream)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		// A sweep may have removed both since the record was read.
		_, latest, err := load[queueRecord](ctx, c, c.queueKey(source.Name))
		if err != nil || latest != revision {
			return false, err
		}
		return false, c.restoreQueue(ctx, source, record)
	}
	if err != nil {
		return false, err
	}
	if stream.CachedInfo().Config.Retention != natsjs.WorkQueuePolicy {
		return true, nil
	}
	// A work queue keeps its messages when someone deletes its consumer, but the
	// counts of deliveries start again.
	if err := c.erase(ctx, releaseKey(record.Stream), anyRevision); err != nil {
		return false, err
	}
	return false, c.createConsumer(ctx, record.Stream, 0)
}

// replaceQueue makes a new queue in place of the record with this revision,
// unless another client does so first.
func (c *conn) replaceQueue(ctx context.Context, source *provider.Source, revision uint64) error {
	record := &queueRecord{Name: source.Name, Stream: queuePrefix + rand.Text(), NoExemptions: true}
	record.adopt(source)
	if err := c.createQueue(ctx, source, record); err != nil {
		return err
	}
	err := save(ctx, c, c.queueKey(source.Name), record, natsjs.WithExpectLastSequencePerSubject(revision))
	if !isConflict(err) {
		return err
	}
	backOff()
	return c.js.DeleteStream(ctx, record.Stream)
}

func (c *conn) createQueue(ctx context.Context, source *provider.Source, record *queueRecord) error {
	stream := record.Stream
	config := natsjs.StreamConfig{
		Name: stream, Description: source.Name, Subjects: []string{dataPrefix + stream},
		// Proxies of the first release mark their retries with a TTL of their own.
		Retention: natsjs.WorkQueuePolicy, AllowMsgTTL: record.TTL > 0, Replicas: c.replicas,
	}
	if !record.Reaped && record.suitsMaxAge() {
		config.MaxAge = record.TTL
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
		config.InactiveThreshold = idleLimit(expires)
	}
	_, err := c.js.CreateConsumer(ctx, stream, config)
	return err
}

// idleLimit is how long an unused queue lasts. With less than a second, it could
// expire before its first pull.
func idleLimit(expires time.Duration) time.Duration { return max(expires, time.Second) }
