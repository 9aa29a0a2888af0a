package quota

import (
	"cmp"
	"maps"
	"slices"
	"sync/atomic"
	"time"
)

// A candidate is an account that has stalled, as a search found it.
type candidate struct {
	account *Account
	amount  int64 // of what is scarce
	// These are the amounts of its whole connection and machine, stalled or not.
	peerAmount, hostAmount int64
	host                   string
	since                  time.Duration
}

// A measure returns how much an account holds of what is scarce, and since when
// that has stood still. It is called with the peer's lock held.
type measure func(*Account) (amount int64, since time.Duration)

// moving is the time of a stall that has not begun.
const moving = time.Duration(1<<63 - 1)

// replyStalledLocked returns since when the client has left a reply untaken.
func (a *Account) replyStalledLocked() time.Duration {
	switch {
	case a.unsent == 0:
		return moving
	case a.obstacle == SharedTurn:
		return max(a.sentAt, a.peer.movedAt)
	}
	return a.sentAt
}

// measureBytes takes bytes that lie still to be stalled, whoever should move them.
func measureBytes(a *Account) (int64, time.Duration) {
	since := a.replyStalledLocked()
	if a.unread+a.handed > 0 && a.unsent == 0 {
		since = max(a.receivedAt, a.sentAt)
	}
	return a.bytesLocked(), since
}

// measurePlace takes a call to be stalled only while it waits for its client.
func measurePlace(a *Account) (int64, time.Duration) {
	if a.place.pool != &a.peer.ledger.calls {
		return 0, moving
	}
	since := a.replyStalledLocked()
	midMessage := a.awaited == AnyMessage && a.unread+a.handed > 0
	if a.awaited == OnlyMessage || midMessage {
		since = min(since, a.receivedAt)
	}
	return 1, since
}

// search returns the stalled accounts: first those of the machine and then of the
// connection that holds most, and among those the one that has stalled longest.
func (l *Ledger) search(weigh measure) []candidate {
	l.mu.Lock()
	peers := slices.Collect(maps.Keys(l.peers))
	l.mu.Unlock()

	var found []candidate
	hosts := map[string]int64{}
	for _, p := range peers {
		stalled, total := p.search(weigh)
		found = append(found, stalled...)
		hosts[p.host()] += total
	}
	for i := range found {
		found[i].hostAmount = hosts[found[i].host]
	}
	slices.SortFunc(found, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.hostAmount, a.hostAmount), cmp.Compare(b.peerAmount, a.peerAmount), cmp.Compare(a.since, b.since))
	})
	return found
}

// search returns the peer's stalled accounts, and what all of its accounts hold.
func (p *Peer) search(weigh measure) (stalled []candidate, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := now()
	cutoff := t - patience
	if t < p.probationUntil {
		cutoff = t - shortPatience
	}
	for a := p.first; a != nil; a = a.next {
		amount, since := weigh(a)
		total += amount
		if amount > 0 && since <= cutoff {
			stalled = append(stalled, candidate{account: a, amount: amount, host: p.host(), since: since})
		}
	}
	for i := range stalled {
		stalled[i].peerAmount = total
	}
	return stalled, total
}

// chooseLocked returns the accounts to evict from a pool that is full. It is called
// with searchMu held.
func (l *Ledger) chooseLocked(p *pool, weigh measure) []candidate {
	if now() < p.nextSearch {
		return nil
	}
	excess := p.used.Load() - p.limit
	room := max(p.limit/roomDivisor, 1)
	found := l.search(weigh)
	var freed int64
	for i, c := range found {
		freed += c.amount
		if freed >= excess+room {
			return found[:i+1]
		}
	}
	// When calls that move hold nearly everything, ending a few small ones helps nobody.
	if freed > 0 && freed >= min(excess, room/2) {
		return found
	}
	p.nextSearch = now() + searchPause
	return nil
}

// reclaimBytes evicts stalled holders of bytes, which cease to count at once.
func (l *Ledger) reclaimBytes() {
	l.searchMu.Lock()
	defer l.searchMu.Unlock()
	if !l.bytes.above(1) {
		return
	}
	for _, c := range l.chooseLocked(&l.bytes, measureBytes) {
		c.account.evict(nil)
	}
}

// reclaimPlaces evicts stalled calls, and waits a moment for their handlers to return.
func (l *Ledger) reclaimPlaces() {
	if v := l.openVacancy(); v != nil {
		<-v.over
	}
}

// openVacancy returns the vacancy to wait for, or nil. New calls share one.
func (l *Ledger) openVacancy() *vacancy {
	l.searchMu.Lock()
	defer l.searchMu.Unlock()
	if l.vacancy != nil && l.vacancy.pending.Load() > 0 {
		return l.vacancy
	}
	if l.calls.used.Load() < l.calls.limit {
		return nil
	}
	chosen := l.chooseLocked(&l.calls, measurePlace)
	if chosen == nil {
		return nil
	}
	l.vacancy = newVacancy(len(chosen))
	for _, c := range chosen {
		c.account.evict(l.vacancy)
	}
	return l.vacancy
}

// evict closes the account and has its holder abandoned. v, which may be nil, is
// told when the account has no place any more.
func (a *Account) evict(v *vacancy) {
	p := a.peer
	p.mu.Lock()
	defer p.mu.Unlock()
	if a.state == closed || a.place.pool == nil {
		v.fill()
	} else {
		a.place.vacancy = v
	}
	if a.state == closed {
		return
	}
	a.closeLocked()
	p.probationUntil = now() + probation
	p.ledger.evictions.Add(1)
	go a.holder.Evict()
}

// A vacancy is the wait for some evicted calls to give up their places.
type vacancy struct {
	pending atomic.Int64  // It is over once this is not above zero.
	over    chan struct{} // closed then
	timer   *time.Timer
}

func newVacancy(calls int) *vacancy {
	v := &vacancy{over: make(chan struct{})}
	v.pending.Store(int64(calls))
	v.timer = time.AfterFunc(vacateTimeout, func() {
		if v.pending.Swap(0) > 0 {
			close(v.over)
		}
	})
	return v
}

// fill counts one place as given up. It accepts a nil receiver.
func (v *vacancy) fill() {
	if v != nil && v.pending.Add(-1) == 0 {
		v.timer.Stop()
		close(v.over)
	}
}
