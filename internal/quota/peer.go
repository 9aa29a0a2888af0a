package quota

import (
	"net"
	"sync"
	"time"
)

// A Peer is one connection's share of a ledger. It needs no closing: the ledger
// knows of it only while it has an open account.
type Peer struct {
	ledger      *Ledger
	remote      net.Addr // may be nil
	multiplexed bool

	mu      sync.Mutex // guards the fields below, and those of every account
	first   *Account   // of a doubly linked list
	movedAt time.Duration
}

// NewPeer returns the Peer of a connection from remote. multiplexed says that it will
// stand for all the calls of a connection that carries many at once.
func (l *Ledger) NewPeer(remote net.Addr, multiplexed bool) *Peer {
	if l == nil {
		return nil
	}
	return &Peer{ledger: l, remote: remote, multiplexed: multiplexed}
}

// A Holder is the stream, or the connection, that an account belongs to.
type Holder interface {
	// Evict abandons it, and makes its waits for the client fail. It is called on
	// a goroutine of its own, and perhaps after the holder has finished.
	Evict()
}

// Open returns a new account, which its holder must Close.
func (p *Peer) Open(holder Holder) *Account {
	if p == nil {
		return nil
	}
	a := &Account{peer: p, holder: holder}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.first == nil {
		p.ledger.enrol(p)
	} else {
		p.first.prev = a
	}
	a.next = p.first
	p.first = a
	return a
}

func (p *Peer) unlinkLocked(a *Account) {
	if a.prev == nil {
		p.first = a.next
	} else {
		a.prev.next = a.next
	}
	if a.next != nil {
		a.next.prev = a.prev
	}
	a.prev, a.next = nil, nil
	if p.first == nil {
		p.ledger.forget(p)
	}
}

// Moved says that the client has taken some of the replies that wait for the connection.
func (p *Peer) Moved() {
	if p == nil {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.movedAt = now()
}

// host returns what the connections from one machine have in common.
func (p *Peer) host() string {
	switch address := p.remote.(type) {
	case *net.TCPAddr:
		return string(address.IP.To16())
	case *net.UDPAddr:
		return string(address.IP.To16())
	}
	return ""
}

func (l *Ledger) enrol(p *Peer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.peers[p] = struct{}{}
}

func (l *Ledger) forget(p *Peer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.peers, p)
}
