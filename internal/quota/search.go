package quota

import (
	"cmp"
	"maps"
	"slices"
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
	verdict                verdict
}

type verdict uint8

const (
	stalled   verdict = iota
	suspected         // It has stood still only for shortPatience.
)

// before orders candidates for eviction: first those of the machine and then of the
// connection that holds most, and among those the one that has stalled longest. Suspects
// come last, and by time alone, since a healthy call of their machine may be among them.
func before(a, b candidate) int {
	byPeer := 0
	if a.verdict == stalled {
		byPeer = cmp.Compare(b.peerAmount, a.peerAmount)
	}
	return cmp.Or(cmp.Compare(a.verdict, b.verdict), cmp.Compare(b.hostAmount, a.hostAmount), byPeer, cmp.Compare(a.since, b.since))
}

// A measure returns how much an account holds of what is scarce, and since when
// that has stood still. It is called with the peer's lock held.
type measure func(*Account) (amount int64, since time.Duration)

// never is the time of what has not begun.
const never = time.Duration(1<<63 - 1)

// replyStalledLocked returns since when the client has left a reply untaken.
func (a *Account) replyStalledLocked() time.Duration {
	switch {
	case a.unsent == 0:
		return never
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
		return 0, never
	}
	since := a.replyStalledLocked()
	midMessage := a.awaited == AnyMessage && a.unread+a.handed > 0
	if a.awaited == OnlyMessage || midMessage {
		since = min(since, a.receivedAt)
	}
	return 1, since
}

// searchLocked returns the candidates in order. It is called with searchMu held.
func (l *Ledger) searchLocked(weigh measure) []candidate {
	l.mu.Lock()
	peers := slices.Collect(maps.Keys(l.peers))
	l.mu.Unlock()
	t := now()
	maps.DeleteFunc(l.probations, func(_ string, began time.Duration) bool { return t-began >= probation })

	var found []candidate
	hosts := map[string]int64{}
	for _, p := range peers {
		host := p.host()
		suspectFrom, suspect := l.probations[host]
		if !suspect {
			suspectFrom = never
		}
		own, total := p.search(weigh, suspectFrom)
		for _, c := range own {
			c.host, c.peerAmount = host, total
			found = append(found, c)
		}
		hosts[host] += total
	}
	for i := range found {
		found[i].hostAmount = hosts[found[i].host]
	}
	slices.SortFunc(found, before)
	return found
}

// search returns the peer's candidates, and what all of its accounts hold.
func (p *Peer) search(weigh measure, suspectFrom time.Duration) (found []candidate, total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t := now()
	for a := p.first; a != nil; a = a.next {
		amount, since := weigh(a)
		total += amount
		switch {
		case amount == 0:
		case since <= t-patience:
			found = append(found, candidate{account: a, amount: amount, since: since, verdict: stalled})
		case since <= t-shortPatience && a.openedAt >= suspectFrom:
			found = append(found, candidate{account: a, amount: amount, since: since, verdict: suspected})
		}
	}
	return found, total
}
