package jetstream

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	registryStream = "GODWIT_REGISTRY"
	registryPrefix = "godwit.registry."
	// anyRevision is above every revision.
	anyRevision = 1 << 62
)

// addressRecord is an exchange.
type addressRecord struct {
	Name string `json:"name"`
	// Type is the name of an arkepb.Address_TargetType.
	Type       string    `json:"type"`
	AutoDelete bool      `json:"auto_delete,omitempty"`
	Bindings   []binding `json:"bindings,omitempty"`
}

// A binding leads to either a JetStream stream or a child address.
type binding struct {
	Key    string  `json:"key"`
	Filter *filter `json:"filter,omitempty"`
	Stream string  `json:"stream,omitempty"`
	Child  string  `json:"child,omitempty"`
}

type filter struct {
	Headers map[string]string `json:"headers"`
	Any     bool              `json:"any,omitempty"`
}

// queueRecord names a queue's present stream. A queue that expires and is
// declared again gets a new one, so the old one's bindings do not revive and
// it can be deleted without a race.
type queueRecord struct {
	Name         string `json:"name"`
	Stream       string `json:"stream"`
	SingleActive bool   `json:"single_active,omitempty"`
	// TTL is the stream's maximum age, unless Reaped says that the proxy expires
	// the messages.
	TTL    time.Duration `json:"ttl_ns,omitempty"`
	Reaped bool          `json:"reaped,omitempty"`
	// NoExemptions is unset in a queue of the first release, whose retries may
	// rely on an exemption from the stream's maximum age.
	NoExemptions bool `json:"no_exemptions,omitempty"`
	// DeadLetter is where rejected messages go, if anywhere.
	DeadLetter *route `json:"dead_letter,omitempty"`
}

type route struct {
	Address string `json:"address"`
	Subject string `json:"subject"`
}

type offsetRecord struct {
	Offset int64 `json:"offset"`
	// Incarnation tells the stream from others that had its name. The first
	// release left it out.
	Incarnation string `json:"incarnation,omitempty"`
}

func (c *conn) addressKey(name string) string { return registryPrefix + "address." + c.id(name) }
func (c *conn) queueKey(name string) string   { return registryPrefix + "queue." + c.id(name) }
func (c *conn) offsetKey(stream, reader string) string {
	return registryPrefix + "offset." + c.id(stream, reader)
}

// load returns a record and its revision, or nil and 0. The registry does not
// allow direct gets, so the answer comes from its leader and is never stale.
func load[T any](ctx context.Context, c *conn, key string) (*T, uint64, error) {
	message, err := c.registry.GetLastMsgForSubject(ctx, key)
	if errors.Is(err, natsjs.ErrMsgNotFound) {
		return nil, 0, nil
	} else if err != nil {
		return nil, 0, err
	}
	record := new(T)
	if err := json.Unmarshal(message.Data, record); err != nil {
		return nil, 0, status.Errorf(codes.DataLoss, "registry record %s is corrupt: %v", key, err)
	}
	return record, message.Sequence, nil
}

func save[T any](ctx context.Context, c *conn, key string, record *T, options ...natsjs.PublishOpt) error {
	data, err := json.Marshal(record)
	if err == nil {
		_, err = c.js.Publish(ctx, key, data, options...)
	}
	return err
}

// update replaces a record with what change makes of it, and starts over if
// someone else got there first. Change takes and returns nil for no record.
func update[T any](ctx context.Context, c *conn, key string, change func(*T) *T) (*T, error) {
	for {
		record, revision, err := load[T](ctx, c, key)
		if err != nil {
			return nil, err
		}
		before, _ := json.Marshal(record) // Records hold only strings, numbers and booleans.
		record = change(record)
		if after, _ := json.Marshal(record); bytes.Equal(before, after) {
			return record, nil
		}
		if record == nil {
			return nil, c.erase(ctx, key, revision)
		}
		err = save(ctx, c, key, record, natsjs.WithExpectLastSequencePerSubject(revision))
		if !isConflict(err) {
			return record, err
		}
		backOff()
	}
}

// erase removes a record unless it has changed since revision.
func (c *conn) erase(ctx context.Context, key string, revision uint64) error {
	return c.registry.Purge(ctx, natsjs.WithPurgeSubject(key), natsjs.WithPurgeSequence(revision+1))
}

// isConflict reports that a conditional publish lost to another.
func isConflict(err error) bool {
	// Replicated streams use the second code while the winner is in flight.
	const wrongLastSequenceConstant natsjs.ErrorCode = 10164
	api, ok := errors.AsType[*natsjs.APIError](err)
	return ok && (api.ErrorCode == natsjs.JSErrCodeStreamWrongLastSequence || api.ErrorCode == wrongLastSequenceConstant)
}

// backOff keeps the losers of a conflict from meeting again.
func backOff() { time.Sleep(rand.N(5 * time.Millisecond)) }
