package quota

import "time"

// chooseLocked returns the accounts to evict from a pool that is full. It is called
// with searchMu held.
func (l *Ledger) chooseLocked(p *pool) []candidate {
	began := now()
	if began < p.nextSearch {
		return nil
	}
	excess := p.used.Load() - p.limit
	room := max(p.limit/roomDivisor, 1)
	l.endProbationsLocked()
	found := l.search(p).stalled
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
	p.nextSearch = restAfter(began)
	return nil
}

// restAfter returns when a search that began then, and has just ended, may be repeated.
func restAfter(began time.Duration) time.Duration {
	ended := now()
	return ended + max(searchPause, searchRest*(ended-began))
}

// reclaimBytes evicts stalled holders of bytes, which cease to count at once.
func (l *Ledger) reclaimBytes() {
	l.searchMu.Lock()
	defer l.searchMu.Unlock()
	if !l.bytes.above(1) {
		return
	}
	for _, c := range l.chooseLocked(&l.bytes) {
		l.evictLocked(c, nil)
	}
}

// reclaimPlaces evicts stalled calls, and waits for one of their handlers to return.
func (l *Ledger) reclaimPlaces() {
	if v := l.claimVacancy(); v != nil {
		v.wait()
	}
}

// claimVacancy returns the vacancy in which a place is worth waiting for, or nil.
func (l *Ledger) claimVacancy() *vacancy {
	l.searchMu.Lock()
	defer l.searchMu.Unlock()
	if l.calls.used.Load() < l.calls.limit {
		return nil
	}
	if !l.vacancy.open() {
		l.vacancy = l.evictForPlacesLocked()
	}
	if l.vacancy == nil || !l.vacancy.claimLocked() {
		return nil
	}
	return l.vacancy
}

// evictForPlacesLocked returns nil if no call has stalled.
func (l *Ledger) evictForPlacesLocked() *vacancy {
	chosen := l.chooseLocked(&l.calls)
	if chosen == nil {
		return nil
	}
	v := newVacancy(len(chosen))
	for _, c := range chosen {
		l.evictLocked(c, v)
	}
	return v
}

func (l *Ledger) evictLocked(c candidate, v *vacancy) {
	c.account.evict(v)
	l.beginProbationLocked(c.account.peer.client())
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
	p.ledger.evictions.Add(1)
	go a.holder.Evict()
}
