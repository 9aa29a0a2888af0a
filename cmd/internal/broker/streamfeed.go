package broker

import (
	"context"
	"maps"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
	"github.com/godwit/godwit/internal/arkepb"
)

const (
	offsetHeader = "x-current-offset"
	// retryCountBytes is the room that an entry needs for provider.RetryCountHeader.
	retryCountBytes = 64
)

// A streamFeed outlives broker connections. Streams know nothing of acks, so
// the prefetch count, delayed redelivery and the stored offset are kept here.
type streamFeed struct {
	call *consumeCall
	// next is where a new reader resumes; only the reading goroutine uses it.
	next int64

	// slots holds a token for every delivery that the client has not answered.
	slots chan struct{}
	// held holds a token for every entry in memory, those awaiting a delayed
	// redelivery included, which bounds their number.
	held chan struct{}
	// bytes bounds the size of those entries.
	bytes *semaphore.Weighted
	// due has room for all that are held, so a timer never blocks on it.
	due chan *heldEntry

	// mu also orders stores, so that an older offset cannot overtake a newer.
	mu     sync.Mutex
	reader provider.Reader // nil while reconnecting
	ledger ledger
	// unstored is an offset that the broker has yet to be told, or NoOffset.
	unstored int64
	timers   map[*heldEntry]*time.Timer // nil once the feed has stopped
}

type heldEntry struct {
	provider.Entry
	position *position
	// weight is the entry's share of streamFeed.bytes.
	weight int64
	// notice, if set, goes to the client in the entry's place, and is not settled.
	notice *arkepb.Error
}

func (c *consumeCall) openStream(ctx context.Context, conn provider.BrokerConn) (feed, error) {
	from, err := startOffset(ctx, conn, c.source)
	if err != nil {
		return nil, err
	}
	reader, err := conn.Read(ctx, c.source, from)
	if err != nil {
		return nil, err
	}
	room := c.source.Prefetch + c.proxy.config.MaxPrefetch
	return &streamFeed{
		call: c, next: from, reader: reader, unstored: provider.NoOffset,
		slots:  make(chan struct{}, c.source.Prefetch),
		held:   make(chan struct{}, room),
		bytes:  semaphore.NewWeighted(int64(c.source.HeldBytes)),
		due:    make(chan *heldEntry, room),
		timers: make(map[*heldEntry]*time.Timer),
	}, nil
}

// startOffset makes the start absolute. A reader that reconnected with "next"
// would skip whatever was published while it was away.
func startOffset(ctx context.Context, conn provider.BrokerConn, source *provider.Source) (int64, error) {
	if source.SingleActive || source.Start.From == provider.FromOffset {
		return source.Start.Offset, nil
	}
	if source.Start.From == provider.FromStored {
		stored, err := conn.StoredOffset(ctx, source)
		return stored + 1, err
	}
	first, last, err := conn.Tail(ctx, source)
	if source.Start.From == provider.FromLastChunk {
		return max(first, 0), err
	}
	return last + 1, err
}

func (f *streamFeed) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	fresh := make(chan *heldEntry)
	var err error
	go func() {
		defer close(fresh)
		defer cancel()
		err = f.read(ctx, fresh)
	}()
	f.dispatch(ctx, fresh)
	cancel()
	for range fresh { // Waits for read to return.
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	for _, timer := range f.timers {
		timer.Stop()
	}
	f.timers = nil
	return err
}

// dispatch gives each free slot to a redelivery that is due, or else to the
// next entry.
func (f *streamFeed) dispatch(ctx context.Context, fresh <-chan *heldEntry) {
	for acquire(ctx, f.slots) {
		var entry *heldEntry
		select {
		case entry = <-f.due:
		default:
			select {
			case entry = <-f.due:
			case entry = <-fresh:
			}
		}
		if entry == nil || f.offer(ctx, entry) != nil {
			return
		}
	}
}

// offer passes an entry, for which a slot has been taken, to the client.
func (f *streamFeed) offer(ctx context.Context, entry *heldEntry) error {
	if entry.notice != nil {
		<-f.slots
		return f.call.enqueue(ctx, &arkepb.Message{Error: entry.notice})
	}
	return f.call.deliver(ctx, maps.Clone(entry.Headers), entry.Body, func(ctx context.Context, outcome outcome, delay int32) error {
		return f.settle(ctx, entry, outcome, delay)
	})
}

// read passes entries on, replacing the reader whenever the broker goes away.
func (f *streamFeed) read(ctx context.Context, fresh chan<- *heldEntry) error {
	reader := f.reader
	for {
		err := f.readFrom(ctx, reader, fresh)
		f.mu.Lock()
		f.reader = nil
		f.mu.Unlock()
		reader.Close()
		if status.Code(err) != codes.Unavailable {
			return err
		}
		if !sleep(ctx, between(minRedialPause, maxRedialPause)) {
			return provider.ContextError(ctx)
		}
		err = f.call.session.persist(ctx, func(conn provider.BrokerConn) (err error) {
			reader, err = conn.Read(ctx, f.call.source, f.next)
			return err
		})
		if err != nil {
			return err
		}
		f.mu.Lock()
		f.reader = reader
		_ = f.storeLocked(ctx) // It stays unstored, and the next ack tries again.
		f.mu.Unlock()
	}
}

func (f *streamFeed) readFrom(ctx context.Context, reader provider.Reader, fresh chan<- *heldEntry) error {
	for acquire(ctx, f.held) {
		entry, err := reader.Next(ctx)
		if err != nil {
			<-f.held
			return err
		}
		f.next = entry.Offset + 1
		if err := f.hold(ctx, entry, fresh); err != nil {
			return err
		}
	}
	return provider.ContextError(ctx)
}

// hold passes an entry on once there is room for its bytes.
func (f *streamFeed) hold(ctx context.Context, entry provider.Entry, fresh chan<- *heldEntry) error {
	source := f.call.source
	entry.Headers[offsetHeader] = strconv.FormatInt(entry.Offset, 10)
	if entry.Headers[encodingHeader] != "" {
		inflate(&entry, f.call.proxy.config.MaxDeliveryBytes-deliverySize(entry.Headers, nil, source.Address)-retryCountBytes)
	}
	if reason := f.call.obstacle(entry.Headers, entry.Body); reason != "" {
		return pass(ctx, fresh, f.skip(entry.Offset, reason))
	}
	// An entry above the bound takes all of it, and so goes through alone.
	weight := int64(min(len(entry.Body)+provider.HeaderBytes(entry.Headers), source.HeldBytes))
	if f.bytes.Acquire(ctx, weight) != nil {
		return provider.ContextError(ctx)
	}
	f.mu.Lock()
	held := &heldEntry{Entry: entry, position: f.ledger.add(entry.Offset), weight: weight}
	f.mu.Unlock()
	return pass(ctx, fresh, held)
}

func pass(ctx context.Context, fresh chan<- *heldEntry, entry *heldEntry) error {
	select {
	case fresh <- entry:
		return nil
	case <-ctx.Done():
		return provider.ContextError(ctx)
	}
}

// skip tells the operator of an entry that cannot be delivered, and returns the
// client's notice. It needs no parking, since it stays in the stream at its offset.
func (f *streamFeed) skip(offset int64, reason string) *heldEntry {
	<-f.held
	session, name := f.call.session, f.call.source.Name
	session.counters.skipped.Inc()
	session.log.Warn("skipped a stream's message", "source", name, "offset", offset, "reason", reason)
	notice := status.Errorf(codes.OutOfRange, "the message at offset %d of stream %q cannot be delivered and was skipped: %s", offset, name, reason)
	return &heldEntry{notice: wireError(notice)}
}

func (f *streamFeed) settle(ctx context.Context, entry *heldEntry, outcome outcome, delay int32) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.timers == nil {
		return status.Error(codes.Unavailable, "the subscription has ended")
	}
	<-f.slots
	if outcome == retried {
		f.timers[entry] = time.AfterFunc(time.Duration(delay)*time.Second, func() { f.redeliver(entry) })
		return nil
	}
	<-f.held
	f.bytes.Release(entry.weight)
	f.unstored = max(f.unstored, f.ledger.settle(entry.position, outcome == acked))
	return f.storeLocked(ctx)
}

func (f *streamFeed) redeliver(entry *heldEntry) {
	f.mu.Lock()
	delete(f.timers, entry)
	f.mu.Unlock()
	provider.CountRetry(entry.Headers)
	f.due <- entry
}

// storeLocked tells the broker the unstored offset.
func (f *streamFeed) storeLocked(ctx context.Context) error {
	switch {
	case f.unstored == provider.NoOffset:
		return nil
	case f.reader == nil:
		return provider.ErrLost
	}
	ctx, cancel := settleLimit.Apply(ctx)
	defer cancel()
	err := f.reader.Store(ctx, f.unstored)
	if err == nil {
		f.unstored = provider.NoOffset
	}
	return err
}

// acquire takes a token unless the context has ended.
func acquire(ctx context.Context, tokens chan<- struct{}) bool {
	select {
	case tokens <- struct{}{}:
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
