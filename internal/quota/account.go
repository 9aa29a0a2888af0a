package quota

import "time"

// An Account is what one stream holds, and when that last moved. Its peer's lock
// guards it. The methods here are for the stream's transport, and those in
// place.go for its call.
//
// Those that every call uses test for nil in a function of their own, which the compiler
// inlines. The "serial" row of the headline benchmark pays for it.
type Account struct {
	peer       *Peer
	holder     Holder
	prev, next *Account
	state      accountState

	// The request's bytes are in the transport, or have been handed to its reader
	// and are not yet part of a message that was decoded.
	unread, handed int64
	decoded        int64 // the part of handed that Decoded has set
	awaited        Awaited
	receivedAt     time.Duration

	unsent       int64
	obstacle     Obstacle
	sentAt       time.Duration
	longestPause time.Duration // after which the client took more

	spoken bool // A message has passed, one way or the other.

	place place
}

type accountState uint8

const (
	open    accountState = iota
	replied              // The end of the response is on its way.
	closed               // The account counts no bytes any more.
)

// An Obstacle is what a reply waits for.
type Obstacle uint8

const (
	// OwnTurn is the client's readiness to take this very stream.
	OwnTurn Obstacle = iota
	// SharedTurn is a connection that other streams use too. The stream is not
	// stalled while any of them moves.
	SharedTurn
)

func (a *Account) bytesLocked() int64 { return a.unread + a.handed + a.unsent }

// setLocked changes one of the account's counts.
func (a *Account) setLocked(count *int64, n int64) {
	if a.state != closed {
		a.peer.ledger.addBytes(n - *count)
		*count = n
	}
}

// Received sets how many of the request's bytes the transport holds.
func (a *Account) Received(unread int) {
	if a != nil {
		a.received(unread)
	}
}

func (a *Account) received(unread int) {
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	a.setLocked(&a.unread, int64(unread))
	a.receivedAt = now()
}

// Handed is Received when the stream's reader has taken bytes or given them back.
// It sets how many the reader holds too.
func (a *Account) Handed(handed, unread int) {
	if a != nil {
		a.hand(handed, unread)
	}
}

func (a *Account) hand(handed, unread int) {
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	if a.state != closed {
		// The sum changes in one step, so that nobody finds room that is not there.
		before := a.bytesLocked()
		a.handed, a.unread = a.decoded+int64(handed), int64(unread)
		a.peer.ledger.addBytes(a.bytesLocked() - before)
	}
	a.receivedAt = now()
}

// Reading sets how many bytes a reader holds that takes them from the transport itself.
func (a *Account) Reading(held int) {
	if a == nil {
		return
	}
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	a.setLocked(&a.handed, a.decoded+int64(held))
	a.receivedAt = now()
}

// CountsBytes reports whether the server has a limit on them.
func (a *Account) CountsBytes() bool { return a != nil && a.peer.ledger.bytes.limit > 0 }

// Decoded is for a reader that keeps the request in another form. It says that
// everything handed so far has become n bytes.
func (a *Account) Decoded(n int) {
	if a == nil {
		return
	}
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	a.decoded = int64(n)
	a.setLocked(&a.handed, a.decoded)
}

// RefusesMore reports whether a request that holds so many bytes must be dropped
// when more of it arrives.
func (a *Account) RefusesMore(held int) bool {
	return a != nil && held >= leastRefused && a.peer.ledger.overfull(1)
}

// Queued sets how many bytes of replies wait for the client, and for what.
func (a *Account) Queued(unsent int, obstacle Obstacle) {
	if a == nil {
		return
	}
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	if a.unsent == 0 && unsent > 0 {
		a.sentAt = now()
	}
	a.setLocked(&a.unsent, int64(unsent))
	a.obstacle = obstacle
}

// Sent is Queued when the client has taken some of them.
func (a *Account) Sent(unsent int, obstacle Obstacle) {
	if a == nil {
		return
	}
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	t := now()
	if a.unsent > 0 {
		a.longestPause = max(a.longestPause, t-a.sentAt)
	}
	a.sentAt = t
	a.setLocked(&a.unsent, int64(unsent))
	a.obstacle = obstacle
}

// Replied says that the response's last bytes are about to be written. It comes
// before them, so that a client's next call is not shed for one that it has seen end.
func (a *Account) Replied() {
	if a == nil {
		return
	}
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	a.state = max(a.state, replied)
	a.vacateLocked()
}

// Close says that the stream holds nothing any more. It may be repeated.
func (a *Account) Close() {
	if a != nil {
		a.close()
	}
}

func (a *Account) close() {
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	a.closeLocked()
}

func (a *Account) closeLocked() {
	if a.state == closed {
		return
	}
	a.state = closed
	a.peer.ledger.addBytes(-a.bytesLocked())
	a.peer.unlinkLocked(a)
	a.vacateLocked()
}
