package jetstream

import (
	"context"
	"errors"
	"strings"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

// An outside server answers alike for a stream that someone deleted and one that
// it failed to load. The proxy removes a queue's record before its stream, so a
// record that names a missing stream is a fault either way.

// dropIfExpired explains why nothing answered a write to a target. It returns
// nil only for a queue that has expired, whose bindings go with it.
func (c *conn) dropIfExpired(ctx context.Context, t target) error {
	if err := c.checkLoaded(t.stream); err != nil {
		return err
	}
	if _, err := c.js.Stream(ctx, t.stream); !errors.Is(err, natsjs.ErrStreamNotFound) {
		return natsjs.ErrNoStreamResponse // It is between leaders.
	}
	if strings.HasPrefix(t.stream, streamPrefix) {
		return status.Errorf(codes.DataLoss, "a stream that is bound to %q was deleted or failed to load (%s); restore it or declare it again", t.via, t.stream)
	}
	owner, err := c.ownerOf(ctx, t.stream)
	if err != nil {
		return err
	}
	if owner != nil {
		return status.Errorf(codes.DataLoss, "queue %q was deleted or failed to load (%s); restore it or declare it again", owner.Name, t.stream)
	}
	_ = c.unbind(ctx, c.addressKey(t.via), t.stream) // The next publish tries again.
	return nil
}

// ownerOf returns the record that names a stream, or nil. It has to read them
// all, so it remembers where it found one.
func (c *conn) ownerOf(ctx context.Context, stream string) (*queueRecord, error) {
	c.mu.Lock()
	known := c.owners[stream]
	c.mu.Unlock()
	keys := map[string]uint64{known: 1}
	if known == "" {
		var err error
		keys, err = c.subjects(ctx, registryStream, registryPrefix+"queue.*")
		if err != nil {
			return nil, err
		}
	}
	for key := range keys {
		record, _, err := load[queueRecord](ctx, c, key)
		if err != nil {
			return nil, err
		}
		if record != nil && record.Stream == stream {
			c.mu.Lock()
			c.owners[stream] = key
			c.mu.Unlock()
			return record, nil
		}
	}
	return nil, nil
}

// restoreQueue creates a missing stream again, and tells the client. The name
// stays the same, so that the bindings hold and a server that still has the
// messages' files takes them up.
func (c *conn) restoreQueue(ctx context.Context, source *provider.Source, record *queueRecord) error {
	if err := c.erase(ctx, releaseKey(record.Stream), anyRevision); err != nil {
		return err
	}
	if err := c.createQueue(ctx, source, record); err != nil {
		return err
	}
	c.endpoint.Log.Error("a queue was deleted or failed to load, and has been created again", "source", record.Name, "stream", record.Stream)
	return status.Errorf(codes.DataLoss, "queue %q was deleted or failed to load, and its messages may be lost; it has been created again, so repeat the call", record.Name)
}
