package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	natsjs "github.com/nats-io/nats.go/jetstream"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	leasePrefix = "godwit.lease."
	leaseStream = "GODWIT_LEASES"
	// leaseTime is how long a dead proxy keeps its leases and its unsettled
	// deliveries. The living renew both several times in that span.
	leaseTime     = 10 * time.Second
	renewInterval = leaseTime / 4
	// turnPoll is how often a standby asks whether its turn has come.
	turnPoll = 250 * time.Millisecond

	sharedMark    = ".member.shared-"
	exclusiveMark = ".member.exclusive-"
)

// A membership is one subscription's presence on a source. It is how consumers
// are counted and how exclusive and single active ones find each other.
type membership struct {
	conn   *conn
	stream string
	// ctx ends when the subscription is closed or can no longer be trusted.
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu sync.Mutex
	// held maps the subject of each lease to its sequence.
	held map[string]uint64
}

// join announces a subscription and keeps its leases alive. It calls tick at
// every renewal.
func (c *conn) join(ctx context.Context, source *provider.Source, stream string, tick func()) (*membership, error) {
	m := &membership{conn: c, stream: stream, held: make(map[string]uint64)}
	m.ctx, m.cancel = context.WithCancelCause(c.ctx)
	mark := sharedMark
	if source.Exclusive {
		mark = exclusiveMark
	}
	// Announcing before looking means that of two rivals at least one sees the other.
	subject := leasePrefix + stream + mark + rand.Text()
	err := m.claim(ctx, subject)
	// A server that is full takes no lease, and only consumers can empty it. A
	// shared one does without, at the price of not being counted.
	if isFull(err) && !source.Exclusive {
		err = nil
	}
	var members map[string]uint64
	if err == nil {
		members, err = c.members(ctx, stream)
	}
	for other := range members {
		if other != subject && (source.Exclusive || strings.Contains(other, exclusiveMark)) {
			err = status.Errorf(codes.FailedPrecondition, "source %q is in exclusive use", source.Name)
		}
	}
	if err != nil {
		m.leave()
		return nil, err
	}
	go m.renew(tick)
	return m, nil
}

func (c *conn) members(ctx context.Context, stream string) (map[string]uint64, error) {
	return c.subjects(ctx, leaseStream, leasePrefix+stream+".member.*")
}

// claim takes a lease that is free, or extends one that is held.
func (m *membership) claim(ctx context.Context, subject string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		return m.err()
	}
	ack, err := m.conn.js.Publish(ctx, subject, nil, natsjs.WithExpectLastSequencePerSubject(m.held[subject]))
	if err == nil {
		m.held[subject] = ack.Sequence
	}
	return err
}

func (m *membership) renew(tick func()) {
	for m.sleep(m.ctx, renewInterval) == nil {
		tick()
		m.mu.Lock()
		subjects := slices.Collect(maps.Keys(m.held))
		m.mu.Unlock()
		for _, subject := range subjects {
			// A renewal must fail before the lease can have passed to someone else.
			ctx, cancel := context.WithTimeout(m.conn.ctx, leaseTime-2*renewInterval)
			err := m.claim(ctx, subject)
			cancel()
			if isFull(err) && strings.Contains(subject, sharedMark) {
				m.mu.Lock()
				delete(m.held, subject)
				m.mu.Unlock()
			} else if err != nil {
				m.cancel(status.Errorf(codes.Unavailable, "the subscription lost its lease: %v", err))
			}
		}
	}
}

// awaitTurn returns once this is the one active member of a group.
func (m *membership) awaitTurn(ctx context.Context, group string) error {
	for {
		// The claim outlasts ctx, because one that is cut short might hold the lease
		// without knowing it.
		err := m.claim(m.conn.ctx, leasePrefix+m.stream+".active."+m.conn.id(group))
		if !isConflict(err) {
			return err
		}
		if err := m.sleep(ctx, turnPoll); err != nil {
			return err
		}
	}
}

func (m *membership) sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return provider.ContextError(ctx)
	case <-m.ctx.Done():
		return m.err()
	}
}

// err is why the membership's context ended.
func (m *membership) err() error {
	if cause := context.Cause(m.ctx); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return provider.ErrLost
}

// leave gives up the leases, which otherwise lapse by themselves.
func (m *membership) leave() {
	m.cancel(nil)
	m.mu.Lock()
	defer m.mu.Unlock()
	ctx, cancel := context.WithTimeout(m.conn.ctx, renewInterval)
	defer cancel()
	for _, sequence := range m.held {
		_ = m.conn.leases.DeleteMsg(ctx, sequence)
	}
}
