package quota

// A place is a call's part of the limit on calls. The call keeps it until its
// handler has returned and its reply is on its way.
type place struct {
	pool    *pool // nil unless the place is held
	running bool  // The handler has yet to return.
	vacancy *vacancy
}

// Admit reports whether a call may run, after evicting stalled calls if that makes
// room. It may wait for their handlers, so no lock may be held. Returned must
// follow if it reports true.
func (a *Account) Admit() bool {
	if a == nil {
		return true
	}
	l := a.peer.ledger
	switch {
	case l.overfull(1) || l.overstays(a.peer, &l.bytes) || l.overstays(a.peer, &l.calls):
		return false
	case l.calls.limit == 0 || a.takePlace(&l.calls):
		return true
	}
	l.reclaimPlaces()
	return a.takePlace(&l.calls)
}

// AdmitCheck is Admit for a health check, which has places of its own and is
// answered however many bytes are held.
func (a *Account) AdmitCheck() bool {
	if a == nil {
		return true
	}
	l := a.peer.ledger
	return l.calls.limit == 0 || a.takePlace(&l.reserved) || a.takePlace(&l.calls)
}

func (a *Account) takePlace(from *pool) bool {
	if !from.take() {
		return false
	}
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	a.place = place{pool: from, running: true}
	return true
}

// Returned says that the call's handler has returned. It may be repeated.
func (a *Account) Returned() {
	if a != nil {
		a.returned()
	}
}

func (a *Account) returned() {
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	a.place.running = false
	a.vacateLocked()
}

// vacateLocked gives up the place if the call has finished with it.
func (a *Account) vacateLocked() {
	held := a.place
	if held.pool == nil || held.running || a.state == open {
		return
	}
	a.place = place{}
	held.pool.used.Add(-1)
	held.vacancy.fill()
}

// Awaited says what a handler is waiting to receive.
type Awaited uint8

const (
	nothing Awaited = iota
	// AnyMessage may never come: a client's stream can be quiet for as long as it likes.
	AnyMessage
	// OnlyMessage is the request of a method that takes one, which the client owes.
	OnlyMessage
)

// Awaiting says that the handler has begun to wait for a message. Consumed follows.
func (a *Account) Awaiting(what Awaited) {
	if a != nil {
		a.awaiting(what)
	}
}

func (a *Account) awaiting(what Awaited) {
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	a.awaited = what
	a.receivedAt = now()
}

// Consumed says that the wait is over, and that so many bytes have become a message.
func (a *Account) Consumed(n int) {
	if a != nil {
		a.consumed(n)
	}
}

func (a *Account) consumed(n int) {
	a.peer.mu.Lock()
	defer a.peer.mu.Unlock()
	a.awaited, a.spoken = nothing, true
	a.setLocked(&a.handed, max(a.handed-int64(n), 0))
	a.decoded = min(a.decoded, a.handed)
}

// AdmitReply reports whether a reply of this size may be sent.
func (a *Account) AdmitReply(size int) bool { return a == nil || a.admitReply(size) }

func (a *Account) admitReply(size int) bool {
	a.peer.mu.Lock()
	a.spoken = true
	a.peer.mu.Unlock()
	return size < leastRefused || !a.peer.ledger.overfull(replyMargin)
}
