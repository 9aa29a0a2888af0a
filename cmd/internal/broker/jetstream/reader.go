package jetstream

import (
	"context"
	"errors"
	"strconv"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// A reader follows a stream through a consumer of its own. An offset is a
// JetStream sequence less one, so that both providers count from zero.
type reader struct {
	conn   *conn
	source *provider.Source
	member *membership

	// consumer is nil while a single active reader awaits its turn.
	consumer natsjs.Consumer
	messages natsjs.MessagesContext
	received uint64
}

func (c *conn) Read(ctx context.Context, source *provider.Source, from int64) (provider.Reader, error) {
	ctx = perRequest{ctx}
	if err := c.checkIncarnation(ctx, source); err != nil {
		return nil, toStatus(err)
	}
	member, err := c.join(ctx, source, c.streamName(source.Name), func() {})
	if err != nil {
		return nil, toStatus(err)
	}
	r := &reader{conn: c, source: source, member: member}
	if !source.SingleActive {
		if err := r.start(ctx, from); err != nil {
			r.Close()
			return nil, toStatus(err)
		}
	}
	return r, nil
}

// incarnationOf tells a stream from others that have had its name.
func incarnationOf(stream natsjs.Stream) string {
	return strconv.FormatInt(stream.CachedInfo().Created.UnixNano(), 10)
}

// checkIncarnation notes which stream a call reads, and fails if that changes.
func (c *conn) checkIncarnation(ctx context.Context, source *provider.Source) error {
	stream, err := c.openStream(ctx, c.streamName(source.Name))
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return provider.StreamRecreated(source.Name)
	}
	if err != nil {
		return err
	}
	if source.Incarnation == "" {
		source.Incarnation = incarnationOf(stream)
	}
	if source.Incarnation != incarnationOf(stream) {
		return provider.StreamRecreated(source.Name)
	}
	return nil
}

func (r *reader) start(ctx context.Context, from int64) (err error) {
	r.consumer, err = r.conn.js.CreateConsumer(ctx, r.member.stream, natsjs.ConsumerConfig{
		DeliverPolicy: natsjs.DeliverByStartSequencePolicy, OptStartSeq: uint64(from) + 1,
		AckPolicy: natsjs.AckNonePolicy, MemoryStorage: true, Replicas: 1, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return err
	}
	if err := r.conn.checkIncarnation(ctx, r.source); err != nil {
		return err
	}
	// The library keeps up to two pulls, and stalls on a message that fits in none.
	bytes := max(min(r.source.HeldBytes/2, pullBytes), int(r.conn.nats.MaxPayload())+moveHeadroom)
	r.messages, err = r.consumer.Messages(natsjs.PullMaxMessagesWithBytesLimit(256, bytes), natsjs.PullExpiry(2*pullTime))
	if err == nil {
		context.AfterFunc(r.member.ctx, r.messages.Stop)
	}
	return err
}

func (r *reader) takeTurn(ctx context.Context) error {
	if err := r.member.awaitTurn(ctx, r.source.Reader); err != nil {
		return err
	}
	stored, err := r.conn.StoredOffset(ctx, r.source)
	if err != nil {
		return err
	}
	return r.start(ctx, stored+1)
}

func (r *reader) Next(ctx context.Context) (provider.Entry, error) {
	if r.consumer == nil {
		if err := r.takeTurn(ctx); err != nil {
			return provider.Entry{}, toStatus(err)
		}
	}
	message, err := r.messages.Next(natsjs.NextContext(ctx))
	if err != nil {
		return provider.Entry{}, status.Errorf(codes.Unavailable, "NATS: %v", err)
	}
	meta, err := message.Metadata()
	if err != nil {
		return provider.Entry{}, toStatus(err)
	}
	// Nothing is acknowledged, so a gap is the only sign of a dropped message.
	r.received++
	if meta.Sequence.Consumer != r.received {
		return provider.Entry{}, status.Error(codes.Unavailable, "NATS dropped part of the stream in transit")
	}
	headers, body := decode(message.Data(), meta.Timestamp)
	return provider.Entry{Headers: headers, Body: body, Offset: offsetOf(meta.Sequence.Stream)}, nil
}

func (r *reader) Store(ctx context.Context, offset int64) error {
	record := &offsetRecord{Offset: offset, Incarnation: r.source.Incarnation}
	return toStatus(save(ctx, r.conn, r.conn.offsetKey(r.source.Name, r.source.Reader), record))
}

func (r *reader) Close() {
	r.member.leave()
	if r.consumer != nil {
		ctx, cancel := context.WithTimeout(r.conn.ctx, renewInterval)
		defer cancel()
		_ = r.conn.js.DeleteConsumer(ctx, r.member.stream, r.consumer.CachedInfo().Name) // It also expires by itself.
	}
}

// StoredOffset passes over an offset in an earlier stream of the same name, from
// which a reader would skip the start of this one.
func (c *conn) StoredOffset(ctx context.Context, source *provider.Source) (int64, error) {
	ctx = perRequest{ctx}
	key := c.offsetKey(source.Name, source.Reader)
	record, _, err := load[offsetRecord](ctx, c, key)
	if record == nil {
		return provider.NoOffset, toStatus(err)
	}
	stream, err := c.openStream(ctx, c.streamName(source.Name))
	if err != nil {
		return provider.NoOffset, toStatus(err)
	}
	current := record.Incarnation == incarnationOf(stream)
	if record.Incarnation == "" {
		message, err := c.registry.GetLastMsgForSubject(ctx, key)
		if err != nil {
			return provider.NoOffset, toStatus(err)
		}
		current = !message.Time.Before(stream.CachedInfo().Created)
	}
	if !current {
		return provider.NoOffset, nil
	}
	return record.Offset, nil
}

// Tail takes the newest message for the newest chunk.
func (c *conn) Tail(ctx context.Context, source *provider.Source) (first, last int64, err error) {
	ctx = perRequest{ctx}
	stream, err := c.openStream(ctx, c.streamName(source.Name))
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		err = provider.SourceNotFound(source.Name)
	}
	if err != nil {
		return provider.NoOffset, provider.NoOffset, toStatus(err)
	}
	last = offsetOf(stream.CachedInfo().State.LastSeq)
	return last, last, nil
}

func offsetOf(sequence uint64) int64 { return int64(sequence) - 1 }
