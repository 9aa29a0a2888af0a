package quota

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// A holding is how much an account has of what is scarce, and how long that has
// stood still.
type holding struct {
	amount int64
	since  time.Duration // never, unless the account is waiting
	// mute says that it waits for the first message of a stream, which a client may
	// open long before it has anything to say.
	mute bool
}

// never is the time of what has not begun.
const never = time.Duration(1<<63 - 1)

// A measure is called with the peer's lock held.
type measure func(*Account) holding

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
func measureBytes(a *Account) holding {
	h := holding{amount: a.bytesLocked(), since: a.replyStalledLocked()}
	if a.unread+a.handed > 0 && a.unsent == 0 {
		h.since = max(a.receivedAt, a.sentAt)
	}
	return h
}

// measurePlace takes a call to be stalled only while it waits for its client.
func measurePlace(a *Account) holding {
	if a.place.pool != &a.peer.ledger.calls {
		return holding{since: never}
	}
	h := holding{amount: 1, since: a.replyStalledLocked()}
	midMessage := a.awaited == AnyMessage && a.unread+a.handed > 0
	switch {
	case a.awaited == OnlyMessage || midMessage:
		h.since = min(h.since, a.receivedAt)
	case a.awaited == AnyMessage && !a.spoken:
		h.since, h.mute = a.receivedAt, true
	}
	return h
}

// patienceLocked allows a client that has come back after a pause to pause for longer.
func (a *Account) patienceLocked() time.Duration {
	return min(max(pausesOfPatience*a.longestPause, patience), maxPatience)
}

// A candidate is an account that has stalled, as a search found it.
type candidate struct {
	account *Account
	holding
	// These are the amounts of its whole connection and machine, stalled or not.
	peerAmount, hostAmount int64
}

// A survey is what a search finds.
type survey struct {
	// stalled starts with the machine and then the connection that holds most, and
	// among their calls with the one that has stood still longest.
	stalled []candidate
	// waiting is what each client holds in calls that wait, for however short a time.
	waiting map[client]int64
}

func (l *Ledger) search(p *pool) survey {
	l.mu.Lock()
	peers := slices.Collect(maps.Keys(l.peers))
	l.mu.Unlock()

	s := survey{waiting: map[client]int64{}}
	hosts := map[string]int64{}
	for _, peer := range peers {
		hosts[peer.host()] += peer.search(p, &s)
	}
	for i, c := range s.stalled {
		s.stalled[i].hostAmount = hosts[c.account.peer.host()]
	}
	slices.SortFunc(s.stalled, func(a, b candidate) int {
		return cmp.Or(cmp.Compare(b.hostAmount, a.hostAmount), cmp.Compare(b.peerAmount, a.peerAmount), cmp.Compare(a.since, b.since))
	})
	return s
}

// search adds the peer to s, and returns what all of its accounts hold.
func (p *Peer) search(scarce *pool, s *survey) (total int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	var (
		found   []candidate
		waiting int64
	)
	t := now()
	for a := p.first; a != nil; a = a.next {
		h := scarce.measure(a)
		total += h.amount
		if h.amount == 0 || h.since == never {
			continue
		}
		waiting += h.amount
		if t-h.since >= a.patienceLocked() {
			found = append(found, candidate{account: a, holding: h})
		}
	}
	hoards := total > 1 && total > scarce.limit/2
	for _, c := range found {
		c.peerAmount = total
		if !c.mute || hoards {
			s.stalled = append(s.stalled, c)
		}
	}
	if waiting > 0 {
		s.waiting[p.client()] += waiting
	}
	return total
}
