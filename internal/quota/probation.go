package quota

import (
	"maps"
	"time"
)

// A client that has had a call evicted could keep the server full by replacing its
// calls as they end. So for a while it is on probation: its new calls are shed once
// those that wait for it hold half of a limit. No call under way suffers for that.

// A client is a connection that carries many calls, or else a whole machine.
type client struct {
	peer *Peer
	host string
}

func (p *Peer) client() client {
	if p.multiplexed {
		return client{peer: p}
	}
	return client{host: p.host()}
}

// beginProbationLocked is called with searchMu held.
func (l *Ledger) beginProbationLocked(c client) {
	until := now() + probation
	l.probations[c] = until
	l.probationsEnd.Store(int64(until))
}

// overstays reports whether a peer on probation has more of a pool than it may.
func (l *Ledger) overstays(peer *Peer, p *pool) bool {
	share := p.limit / 2
	if share == 0 || p.used.Load() < share || now() >= time.Duration(l.probationsEnd.Load()) {
		return false
	}
	l.searchMu.Lock()
	defer l.searchMu.Unlock()
	c := peer.client()
	if now() >= l.probations[c] {
		return false
	}
	if now() >= p.nextReview {
		l.reviewLocked(p)
	}
	return p.waiting[c] >= share
}

// reviewLocked finds out what clients hold. It evicts the stalled calls of those that
// are over their share, or else they would keep out every call from their machine.
func (l *Ledger) reviewLocked(p *pool) {
	began := now()
	l.endProbationsLocked()
	found := l.search(p)
	for _, c := range found.stalled {
		owner := c.account.peer.client()
		if _, on := l.probations[owner]; on && found.waiting[owner] >= p.limit/2 {
			found.waiting[owner] -= c.amount
			l.evictLocked(c, nil)
		}
	}
	p.waiting, p.nextReview = found.waiting, restAfter(began)
}

func (l *Ledger) endProbationsLocked() {
	t := now()
	maps.DeleteFunc(l.probations, func(_ client, until time.Duration) bool { return until <= t })
}
