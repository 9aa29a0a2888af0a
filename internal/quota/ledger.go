// Package quota is the one home of a server's limits on calls and on buffered
// bytes. Every transport opens an account for each stream and reports what the
// stream holds; the call layer asks the account whether a call may run. The
// package knows nothing of sockets, protocols or messages.
//
// A server without limits has a nil Ledger, and so nil Peers and Accounts, whose
// methods do nothing. The package's locks are taken last, so its methods may be
// called with any other lock held, unless they say otherwise.
package quota

import (
	"sync"
	"sync/atomic"
	"time"
)

// Every figure of the policy. docs/limits.md explains them to users.
const (
	// patience is how long a call may make no progress before it counts as stalled.
	patience = time.Second
	// A call whose client has taken more of its reply after a pause is allowed so many
	// such pauses, up to maxPatience.
	pausesOfPatience = 3
	maxPatience      = 15 * time.Second
	// probation is how long a client is held to half of each limit; see probation.go.
	probation = 30 * time.Second

	// Stalled calls are evicted until one part in this many of the limit is free.
	roomDivisor = 4
	// A search that evicted nothing is not repeated for this long, nor for so many
	// times as long as it took.
	searchPause, searchRest = 5 * time.Millisecond, 20
	// While the bytes are over their limit, a search is made this often.
	watchPeriod = 200 * time.Millisecond
	// Evicted handlers have this long to return before others are evicted in their stead.
	// One new call for each of them waits meanwhile.
	vacateTimeout = time.Second

	// reservedPlaces are for health checks, beside the limit on calls.
	reservedPlaces = 10_000
	// A request or a reply that holds less than this is never refused part-way.
	leastRefused = 64 << 10
	// A reply is work already done, so it is refused only above this many times the limit.
	replyMargin = 2
)

// epoch is the start of 1970 on the monotonic clock. Times since then are positive
// even in a testing/synctest bubble, so zero can stand for long ago.
var epoch = time.Now().Add(-time.Since(time.Unix(0, 0)))

// now reads the monotonic clock alone.
func now() time.Duration { return time.Since(epoch) }

// Limits are those of a whole server. Zero means none.
type Limits struct {
	Calls int
	Bytes int64
}

// A Ledger counts what all the streams of a server hold.
type Ledger struct {
	calls, reserved pool
	bytes           pool
	watching        atomic.Bool // A timer is running because the bytes are over their limit.
	evictions       atomic.Uint64

	// searchMu is held through a search, and guards the next two fields. It is taken
	// before any other lock here.
	searchMu sync.Mutex
	vacancy  *vacancy // of the latest evictions for places, or nil
	// probations holds when each client's ends, and probationsEnd when the last does.
	probations    map[client]time.Duration
	probationsEnd atomic.Int64

	mu    sync.Mutex // guards peers, and is taken after any Peer's mu
	peers map[*Peer]struct{}
}

// A pool is one limited thing.
type pool struct {
	limit   int64 // zero for none
	used    atomic.Int64
	measure measure

	// searchMu guards the rest.
	nextSearch, nextReview time.Duration    // by now
	waiting                map[client]int64 // as the last review found it
}

// take adds one to the count, unless that would pass the limit.
func (p *pool) take() bool {
	for {
		used := p.used.Load()
		if used >= p.limit {
			return false
		}
		if p.used.CompareAndSwap(used, used+1) {
			return true
		}
	}
}

// above reports whether the count is more than the given multiple of the limit.
func (p *pool) above(times int64) bool { return p.limit > 0 && p.used.Load()/times > p.limit }

// NewLedger returns nil if there are no limits.
func NewLedger(limits Limits) *Ledger {
	if limits == (Limits{}) {
		return nil
	}
	l := &Ledger{peers: map[*Peer]struct{}{}, probations: map[client]time.Duration{}}
	l.calls.limit, l.calls.measure = int64(limits.Calls), measurePlace
	l.reserved.limit = reservedPlaces
	l.bytes.limit, l.bytes.measure = limits.Bytes, measureBytes
	return l
}

// Bytes returns how many bytes are counted, which is none without a limit on them.
func (l *Ledger) Bytes() int64 {
	if l == nil {
		return 0
	}
	return l.bytes.used.Load()
}

// Evictions returns how many stalled calls and connections have been ended.
func (l *Ledger) Evictions() uint64 {
	if l == nil {
		return 0
	}
	return l.evictions.Load()
}

func (l *Ledger) addBytes(n int64) {
	if n == 0 || l.bytes.limit == 0 {
		return
	}
	if l.bytes.used.Add(n) > l.bytes.limit {
		l.startWatching()
	}
}

// startWatching sees that stalled calls are evicted even if no other call comes.
func (l *Ledger) startWatching() {
	if l.watching.CompareAndSwap(false, true) {
		time.AfterFunc(watchPeriod, l.watch)
	}
}

func (l *Ledger) watch() {
	l.watching.Store(false)
	if l.overfull(1) {
		l.startWatching()
	}
}

// overfull reports whether the bytes stay above a multiple of their limit once
// stalled calls have been evicted.
func (l *Ledger) overfull(times int64) bool {
	if !l.bytes.above(times) {
		return false
	}
	l.reclaimBytes()
	return l.bytes.above(times)
}
