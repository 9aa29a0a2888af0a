package jetstream

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	// dueHeader holds the Unix millisecond before which a retry is not delivered.
	dueHeader = "Godwit-Due"
	// roomWait is how long a move waits for the moves before it to free space.
	roomWait = 2 * time.Second
)

// stored is a message as a stream holds it.
type stored struct {
	payload  []byte
	sequence uint64
	time     time.Time
	// due is when a retry's delay ends, or zero for any other message.
	due time.Time
}

func storedOf(message *natsjs.RawStreamMsg) stored {
	return stored{payload: message.Data, sequence: message.Sequence, time: message.Time, due: dueTime(message.Header)}
}

func dueTime(header nats.Header) time.Time {
	text := header.Get(dueHeader)
	if text == "" {
		return time.Time{}
	}
	due, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return time.Time{}
	}
	return time.UnixMilli(due)
}

// moveID lets JetStream keep one copy when two proxies move the same message.
func (m stored) moveID(stream string) string {
	return fmt.Sprintf("%s.%d.%d", stream, m.sequence, m.time.UnixNano())
}

// hasNoHeadroom reports whether more headers could take a message past the
// server's maximum payload. The first release accepted such messages.
func (c *conn) hasNoHeadroom(m stored) bool {
	return int64(len(m.payload)) > c.nats.MaxPayload()-moveHeadroom/2
}

// move stores a copy of a message and waits for the confirm, after which the
// caller removes the original. The id may be empty.
func (c *conn) move(ctx context.Context, message *nats.Msg, id string) error {
	deadline := time.Now().Add(roomWait)
	for {
		err := c.account.admit(message.Data, 1, moving)
		if err == nil {
			break
		}
		if time.Now().After(deadline) || ctx.Err() != nil {
			return err
		}
		time.Sleep(measureLifetime)
	}
	defer c.account.done(message.Data, 1)
	// A write that the server fails is never answered.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(c.ctx, cancel)
	defer stop()
	_, err := c.js.PublishMsg(ctx, message, natsjs.WithMsgID(id))
	return err
}

// moveToSource is a move that reports false if the source has expired, in which
// case no copy was kept.
func (c *conn) moveToSource(ctx context.Context, t target, payload []byte, id string) (bool, error) {
	err := c.move(ctx, &nats.Msg{Subject: dataPrefix + t.stream, Data: payload}, id)
	if errors.Is(err, natsjs.ErrNoStreamResponse) {
		return false, c.dropIfExpired(ctx, t)
	}
	if err != nil {
		return false, err
	}
	return c.keeps(ctx, t.stream)
}

// deadLetter copies a message to the queue's dead-letter address, if it has one.
func (c *conn) deadLetter(ctx context.Context, queue *queueRecord, m stored, id string) error {
	dead := queue.DeadLetter
	if dead == nil {
		return nil
	}
	headers, body := decode(m.payload, m.time)
	targets, err := c.route(ctx, &arkepb.Address{Name: dead.Address, Subjects: []string{dead.Subject}}, headers)
	if err != nil {
		return err
	}
	payload, kept := encode(headers, body), false
	if c.hasNoHeadroom(m) {
		payload, id = m.payload, ""
	}
	for _, t := range targets {
		taken, err := c.moveToSource(ctx, t, payload, id)
		if err != nil {
			return err
		}
		kept = kept || taken
	}
	if kept {
		return nil
	}
	if err := c.park(ctx, queue.Name, m, provider.ReasonNoRoute, id); err != nil {
		return err
	}
	c.endpoint.Parked(queue.Name, provider.ReasonNoRoute)
	return nil
}

// walk shows visit the messages on a subject, in order, from one sequence to
// another, for as long as it returns true.
func walk(ctx context.Context, stream natsjs.Stream, subject string, from, to uint64, visit func(*natsjs.RawStreamMsg) (bool, error)) error {
	for next := max(from, 1); next <= to; {
		message, err := stream.GetMsg(ctx, next, natsjs.WithGetMsgSubject(subject))
		if errors.Is(err, natsjs.ErrMsgNotFound) {
			return nil
		}
		if err != nil || message.Sequence > to {
			return toStatus(err)
		}
		more, err := visit(message)
		if err != nil || !more {
			return err
		}
		next = message.Sequence + 1
	}
	return nil
}

// remove deletes a message, unless someone else has.
func remove(ctx context.Context, stream natsjs.Stream, sequence uint64) error {
	err := stream.DeleteMsg(ctx, sequence)
	if err == nil {
		return nil
	}
	if _, lookup := stream.GetMsg(ctx, sequence); errors.Is(lookup, natsjs.ErrMsgNotFound) {
		return nil
	}
	return err
}
