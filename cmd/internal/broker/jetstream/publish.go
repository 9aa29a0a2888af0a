package jetstream

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

// publishIDHeader holds the publish_id of a deduplicated stream message.
const publishIDHeader = "Godwit-Publish-Id"

// moveHeadroom is above what a retry, a dead letter or parking adds to a message.
const moveHeadroom = 512

// encode makes a payload: an arke.Message with only headers and body. NATS
// headers would not do, as they cannot hold every string and some are commands.
func encode(headers map[string]string, body []byte) []byte {
	payload, _ := (&arkepb.Message{Headers: headers, Body: body}).MarshalVT() // Strings and bytes always marshal.
	return payload
}

// decode gives a payload that some other program wrote as the body.
func decode(payload []byte, stored time.Time) (headers map[string]string, body []byte) {
	var m arkepb.Message
	if proto.Unmarshal(payload, &m) != nil {
		m.Headers, m.Body = nil, payload
	}
	if m.Headers == nil {
		m.Headers = make(map[string]string, 1)
	}
	m.Headers[provider.TimestampHeader] = strconv.FormatInt(stored.UnixMilli(), 10)
	return m.Headers, m.Body
}

// A publication is the copies of one message.
type publication struct {
	conn    *conn
	targets []target
	acks    []natsjs.PubAckFuture
}

func (c *conn) Publish(ctx context.Context, message *arkepb.Message) (provider.Confirmation, error) {
	targets, err := c.route(ctx, message.GetAddress(), message.GetHeaders())
	if err != nil {
		return nil, toStatus(err)
	}
	payload := encode(message.GetHeaders(), message.GetBody())
	if err := c.admit(payload, len(targets)); err != nil {
		return nil, err
	}
	p := &publication{conn: c, targets: targets}
	for i, t := range targets {
		// The library's own retry would reorder messages.
		ack, err := c.js.PublishMsgAsync(&nats.Msg{Subject: dataPrefix + t.stream, Data: payload},
			natsjs.WithRetryAttempts(0), natsjs.WithStallWait(confirmTimeout))
		if err != nil {
			c.account.done(payload, len(targets)-i)
			return nil, toStatus(err)
		}
		p.acks = append(p.acks, ack)
	}
	return p, nil
}

// admit refuses a new message that the store has no room for, or that would be
// too large to retry or park.
func (c *conn) admit(payload []byte, copies int) error {
	if most := c.nats.MaxPayload() - moveHeadroom; int64(len(payload)) > most {
		return status.Errorf(codes.InvalidArgument, "the message takes %d bytes; NATS' maximum payload leaves room for %d", len(payload), most)
	}
	return c.account.admit(payload, copies, publishing)
}

func (p *publication) Wait(ctx context.Context) error {
	c, stored := p.conn, false
	for i, ack := range p.acks {
		var err error
		select {
		case <-ack.Ok():
			if !stored {
				stored, err = c.keeps(ctx, p.targets[i].stream)
			}
		case err = <-ack.Err():
			if errors.Is(err, natsjs.ErrNoStreamResponse) {
				err = c.dropIfExpired(ctx, p.targets[i])
			}
		case <-c.Lost():
			return provider.ErrLost
		case <-ctx.Done():
			return provider.ContextError(ctx)
		}
		if err != nil {
			return toStatus(err)
		}
	}
	if !stored {
		c.endpoint.Unroutable()
		if c.endpoint.FailUnroutable {
			return provider.ErrUnroutable
		}
	}
	return nil
}

func (c *conn) Append(ctx context.Context, message *arkepb.Message) error {
	name := message.GetAddress().GetName()
	stream := c.streamName(name)
	entry := &nats.Msg{Subject: dataPrefix + stream, Data: encode(message.GetHeaders(), message.GetBody())}
	if err := c.checkLoaded(stream); err != nil {
		return err
	}
	err := c.admit(entry.Data, 1)
	if err != nil {
		return err
	}
	defer c.account.done(entry.Data, 1)
	if message.GetPublishId() > 0 {
		entry.Subject += "." + c.id(message.GetPublisherName())
		err = c.appendOnce(ctx, stream, entry, message.GetPublishId())
	} else {
		err = c.appendEntry(ctx, stream, entry)
	}
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return status.Errorf(codes.NotFound, "stream %q does not exist; subscribe to it or declare it first", name)
	}
	return toStatus(err)
}

// appendEntry looks the stream up if nothing answers, to tell a missing one from a busy one.
func (c *conn) appendEntry(ctx context.Context, stream string, entry *nats.Msg) error {
	_, err := c.js.PublishMsg(ctx, entry, natsjs.WithRetryAttempts(0))
	if !errors.Is(err, natsjs.ErrNoStreamResponse) {
		return err
	}
	if _, lookup := c.js.Stream(ctx, stream); lookup != nil {
		return lookup
	}
	return err
}

// appendOnce stores an entry if its id is above that of the last one on its
// subject. JetStream's own deduplication covers only a window of time.
func (c *conn) appendOnce(ctx context.Context, name string, entry *nats.Msg, id int64) error {
	stream, err := c.js.Stream(ctx, name)
	if err != nil {
		return err
	}
	for {
		var sequence uint64
		if last, err := stream.GetLastMsgForSubject(ctx, entry.Subject); err == nil {
			if lastID, _ := strconv.ParseInt(last.Header.Get(publishIDHeader), 10, 64); id <= lastID {
				return nil
			}
			sequence = last.Sequence
		} else if !errors.Is(err, natsjs.ErrMsgNotFound) {
			return err
		}
		entry.Header = nats.Header{publishIDHeader: {strconv.FormatInt(id, 10)}}
		if _, err := c.js.PublishMsg(ctx, entry, natsjs.WithExpectLastSequencePerSubject(sequence)); !isConflict(err) {
			return err
		}
		backOff()
	}
}
