package jetstream

import (
	"cmp"
	"context"
	"errors"
	"math"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// One stream holds the parked messages of all queues. The subject comes from a
// queue's name, so they outlast a queue that expires. An ID is a sequence.
const (
	parkedStream = "GODWIT_PARKED"
	parkedPrefix = "godwit.parked."
	reasonHeader = "Godwit-Reason"
	// receivedHeader holds the Unix millisecond at which the queue got the message.
	receivedHeader = "Godwit-Received"
)

func (c *conn) parkedSubject(queue string) string { return parkedPrefix + c.id(queue) }

func (c *conn) park(ctx context.Context, queue string, m stored, reason, id string) error {
	if _, err := c.ensureStream(ctx, natsjs.StreamConfig{Name: parkedStream, Subjects: []string{parkedPrefix + "*"}}); err != nil {
		return err
	}
	header := nats.Header{reasonHeader: {reason}, receivedHeader: {strconv.FormatInt(m.time.UnixMilli(), 10)}}
	if c.hasNoHeadroom(m) {
		header, id = nil, ""
	}
	return c.move(ctx, &nats.Msg{Subject: c.parkedSubject(queue), Header: header, Data: m.payload}, id)
}

// walkParked shows visit a queue's parked messages between two sequences, but
// none that is parked meanwhile.
func (c *conn) walkParked(ctx context.Context, queue string, from, to uint64, visit func(natsjs.Stream, *natsjs.RawStreamMsg) error) error {
	stream, err := c.openStream(ctx, parkedStream)
	if errors.Is(err, natsjs.ErrStreamNotFound) {
		return nil
	}
	if err != nil {
		return toStatus(err)
	}
	to = min(to, stream.CachedInfo().State.LastSeq)
	return walk(ctx, stream, c.parkedSubject(queue), from, to, func(message *natsjs.RawStreamMsg) (bool, error) {
		return true, visit(stream, message)
	})
}

func (c *conn) Parked(ctx context.Context, source string, visit func(provider.ParkedMessage) error) error {
	return c.walkParked(perRequest{ctx}, source, 1, math.MaxUint64, func(_ natsjs.Stream, message *natsjs.RawStreamMsg) error {
		received := message.Time
		if milliseconds, err := strconv.ParseInt(message.Header.Get(receivedHeader), 10, 64); err == nil {
			received = time.UnixMilli(milliseconds)
		}
		headers, body := decode(message.Data, received)
		return visit(provider.ParkedMessage{
			ID: strconv.FormatUint(message.Sequence, 10), Reason: cmp.Or(message.Header.Get(reasonHeader), "unknown"), Time: message.Time,
			Headers: headers, Body: body,
		})
	})
}

func (c *conn) Replay(ctx context.Context, source string, ids []string) (int, error) {
	ctx = perRequest{ctx}
	queue, consumer, _, err := c.findQueue(ctx, source)
	if err != nil {
		return 0, toStatus(err)
	}
	if consumer == nil {
		return 0, provider.SourceNotFound(source)
	}
	moved := 0
	replay := func(parked natsjs.Stream, message *natsjs.RawStreamMsg) error {
		m := storedOf(message)
		id := m.moveID(parkedStream)
		if c.hasNoHeadroom(m) {
			id = ""
		}
		kept, err := c.moveToSource(ctx, target{stream: queue.Stream}, m.payload, id)
		if err != nil {
			return toStatus(err)
		}
		if !kept {
			return provider.SourceNotFound(source)
		}
		moved++
		return toStatus(remove(ctx, parked, message.Sequence))
	}
	if len(ids) == 0 {
		err = c.walkParked(ctx, source, 1, math.MaxUint64, replay)
		return moved, err
	}
	for _, id := range ids {
		sequence, err := strconv.ParseUint(id, 10, 64)
		if err != nil {
			continue
		}
		if err := c.walkParked(ctx, source, sequence, sequence, replay); err != nil {
			return moved, err
		}
	}
	return moved, nil
}
