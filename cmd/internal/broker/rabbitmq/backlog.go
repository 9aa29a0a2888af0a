package rabbitmq

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// A held is a delivery from its arrival until it is settled or returned.
type held struct {
	message *amqp.Delivery
	size    int
	// spooled is nil while the whole message is in memory.
	spooled *extent
	stage   stage

	// returns is RabbitMQ's count, and carried the failed deliveries of the
	// message that this one is a copy of.
	returns, carried int64
	fingerprint      uint64
	history          history
}

// A stage says who has a held delivery.
type stage int

const (
	// queued deliveries wait in one of the backlog's lines.
	queued stage = iota
	// delivered ones are with the client.
	delivered
	// claimed ones belong to the one goroutine that is settling or returning them.
	claimed
)

// failures counts every return that is not known to have been a release.
func (h *held) failures() int64 { return h.carried + h.returns - h.history.released }

// whole returns the message, from the spool if need be.
func (h *held) whole() (*amqp.Delivery, error) {
	if h.spooled == nil {
		return h.message, nil
	}
	m, err := h.spooled.restore(h.message)
	if err != nil {
		return nil, status.Errorf(codes.Unavailable, "cannot read a prefetched message back from its temporary file: %v", err)
	}
	return m, nil
}

// A backlog is what a subscription holds. It keeps the bytes in memory within
// a budget, and the rest in a spool.
type backlog struct {
	budget int
	spool  spool
	// changed wakes Next when it may be able to go on.
	changed chan struct{}

	// mu guards what follows, and the stage of every held delivery.
	mu  sync.Mutex
	all map[*held]struct{}
	// waiting is the line for the client, and leaving the line of those that
	// the provider moves by itself.
	waiting, leaving []*held
	// resident counts the bytes in memory, and out the deliveries with the client.
	resident, out int
}

func newBacklog(budget int) *backlog {
	return &backlog{budget: budget, changed: make(chan struct{}, 1), all: make(map[*held]struct{})}
}

func wake(sleeper chan<- struct{}) {
	select {
	case sleeper <- struct{}{}:
	default:
	}
}

// add takes a new delivery, which belongs to the caller until it joins a line.
// It stays in memory if the spool fails, which the error reports.
func (b *backlog) add(h *held) (err error) {
	h.stage, h.size = claimed, len(h.message.Body)
	for name, value := range h.message.Headers {
		h.size += len(name) + len(stringify(value))
	}
	b.mu.Lock()
	fits := b.resident == 0 || b.resident+h.size <= b.budget
	b.mu.Unlock()
	if !fits {
		h.spooled, err = b.spool.store(h.message)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.all[h] = struct{}{}
	if h.spooled == nil {
		b.resident += h.size
	}
	return err
}

func (b *backlog) queueForClient(h *held) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h.stage = queued
	b.waiting = append(b.waiting, h)
	wake(b.changed)
}

func (b *backlog) queueToLeave(h *held) {
	b.mu.Lock()
	defer b.mu.Unlock()
	h.stage = queued
	b.leaving = append(b.leaving, h)
}

// deliver returns the next delivery for the client, or nil if there is none or
// it must wait for memory.
func (b *backlog) deliver() (*held, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.waiting) == 0 {
		return nil, nil
	}
	h := b.waiting[0]
	if h.spooled != nil {
		if b.out > 0 && b.resident+h.size > b.budget {
			return nil, nil
		}
		m, err := h.whole()
		if err != nil {
			return nil, err
		}
		b.spool.free(h.spooled)
		h.message, h.spooled = m, nil
		b.resident += h.size
	}
	b.waiting[0] = nil
	b.waiting = b.waiting[1:]
	h.stage = delivered
	b.out++
	return h, nil
}

// claimDelivered reports false if the delivery has been returned to the queue.
func (b *backlog) claimDelivered(h *held) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if h.stage != delivered {
		return false
	}
	h.stage = claimed
	b.out--
	return true
}

func (b *backlog) claimLeaving() []*held {
	b.mu.Lock()
	defer b.mu.Unlock()
	leaving := b.leaving
	b.leaving = nil
	for _, h := range leaving {
		h.stage = claimed
	}
	return leaving
}

// claimRest claims all that nobody else has, in the order of their arrival.
func (b *backlog) claimRest() []*held {
	b.mu.Lock()
	defer b.mu.Unlock()
	rest := slices.DeleteFunc(slices.Collect(maps.Keys(b.all)), func(h *held) bool { return h.stage == claimed })
	slices.SortFunc(rest, func(x, y *held) int { return cmp.Compare(x.message.DeliveryTag, y.message.DeliveryTag) })
	for _, h := range rest {
		h.stage = claimed
	}
	b.waiting, b.leaving, b.out = nil, nil, 0
	return rest
}

// holds reports whether any delivery passes a test of its counts.
func (b *backlog) holds(test func(*held) bool) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	for h := range b.all {
		if test(h) {
			return true
		}
	}
	return false
}

// drop forgets a claimed delivery.
func (b *backlog) drop(h *held) {
	b.mu.Lock()
	defer b.mu.Unlock()
	delete(b.all, h)
	if h.spooled == nil {
		b.resident -= h.size
	} else {
		b.spool.free(h.spooled)
	}
	wake(b.changed)
}
