package quota

import (
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// A holder is a call whose handler returns when it is evicted, unless it is stubborn.
type holder struct {
	*Account
	evicted  atomic.Bool
	stubborn bool
}

func (h *holder) Evict() {
	h.evicted.Store(true)
	if !h.stubborn {
		h.Returned()
	}
}

func from(l *Ledger, host byte) *Peer {
	return l.NewPeer(&net.TCPAddr{IP: net.IPv4(10, 0, 0, host)}, false)
}

func begin(t *testing.T, p *Peer) *holder {
	h := new(holder)
	h.Account = p.Open(h)
	t.Cleanup(h.Close)
	return h
}

// replying admits a call whose reply of n bytes then waits.
func replying(t *testing.T, p *Peer, n int) *holder {
	t.Helper()
	h := begin(t, p)
	if !h.Admit() {
		t.Fatal("a call was shed")
	}
	h.Queued(n, OwnTurn)
	return h
}

func wantEvicted(t *testing.T, want bool, holders ...*holder) {
	t.Helper()
	synctest.Wait()
	for i, h := range holders {
		if h.evicted.Load() != want {
			t.Errorf("call %d: evicted is %t", i, !want)
		}
	}
}

func TestMachineThatHoldsMostGoesFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLedger(Limits{Bytes: 1000})
		largest := replying(t, from(l, 1), 300)
		time.Sleep(time.Millisecond)
		var sockets []*holder
		for range 8 {
			sockets = append(sockets, replying(t, from(l, 2), 100))
			time.Sleep(time.Millisecond)
		}
		if begin(t, from(l, 3)).Admit() {
			t.Error("a call was admitted above the limit, with nobody stalled")
		}
		time.Sleep(patience + watchPeriod)
		wantEvicted(t, true, sockets[:4]...)
		wantEvicted(t, false, append(sockets[4:], largest)...)
		if l.Bytes() != 700 || !begin(t, from(l, 3)).Admit() {
			t.Errorf("%d bytes are held", l.Bytes())
		}
	})
}

func TestCallsThatMoveAreNeverEvicted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLedger(Limits{Calls: 4, Bytes: 1000})
		p := from(l, 1)
		quiet, queued, uploading, downloading := replying(t, p, 0), replying(t, p, 0), replying(t, p, 0), replying(t, p, 0)
		quiet.Consumed(0)
		quiet.Awaiting(AnyMessage)
		uploading.Awaiting(OnlyMessage)
		queued.Queued(100, SharedTurn)
		for i := range 20 {
			uploading.Received(100 * i)
			downloading.Sent(100, OwnTurn)
			p.Moved()
			time.Sleep(patience / 2)
			if begin(t, from(l, 2)).Admit() {
				t.Fatal("a call was admitted above the limits")
			}
		}
		wantEvicted(t, false, quiet, queued, uploading, downloading)
	})
}

func TestSmallStalledCallIsSparedWhenThatWouldNotHelp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLedger(Limits{Bytes: 1000})
		small, large := replying(t, from(l, 1), 10), replying(t, from(l, 2), 2000)
		for range 10 {
			large.Sent(2000, OwnTurn)
			time.Sleep(patience / 2)
		}
		wantEvicted(t, false, small, large)
	})
}

func TestClientThatRefillsTheServerIsHeldToHalfOfIt(t *testing.T) {
	for name, multiplexed := range map[string]bool{"one connection": true, "many sockets": false} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				l := NewLedger(Limits{Calls: 8})
				address := &net.TCPAddr{IP: net.IPv4(10, 0, 0, 1)}
				connection := l.NewPeer(address, multiplexed)
				refill := func() {
					for range 8 {
						h := begin(t, connection)
						if h.Admit() {
							h.Queued(1, OwnTurn)
						}
						time.Sleep(searchPause)
					}
				}
				refill()
				time.Sleep(patience)
				for range 4 {
					refill()
				}
				for range 100 {
					refill()
					// This is a connection from the same machine.
					other := replying(t, l.NewPeer(address, true), 0)
					other.Returned()
					other.Close()
				}
				if used := l.calls.used.Load(); used != 4 {
					t.Errorf("the client holds %d places", used)
				}
			})
		})
	}
}

func TestReaderThatHasComeBackMayPauseForLonger(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLedger(Limits{Calls: 1})
		slow := replying(t, from(l, 1), 100)
		time.Sleep(2 * patience)
		slow.Sent(100, OwnTurn)
		time.Sleep(5 * patience)
		if begin(t, from(l, 2)).Admit() {
			t.Fatal("a steady reader was evicted")
		}
		time.Sleep(patience)
		replying(t, from(l, 2), 0)
	})
}

func TestStreamsWithoutAMessageAreEvictedOnlyFromAConnectionThatHoardsThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, connections := range []int{4, 1} {
			l := NewLedger(Limits{Calls: 4})
			for range connections {
				p := from(l, 1)
				for range 4 / connections {
					replying(t, p, 0).Awaiting(AnyMessage)
				}
			}
			time.Sleep(patience)
			if admitted := begin(t, from(l, 2)).Admit(); admitted != (connections == 1) {
				t.Errorf("beside %d connections, admitted is %t", connections, admitted)
			}
		}
	})
}

func TestEvictedHandlerKeepsItsPlaceUntilItReturns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLedger(Limits{Calls: 1})
		h := replying(t, from(l, 1), 1)
		h.stubborn = true
		time.Sleep(patience)
		began := time.Now()
		if begin(t, from(l, 2)).Admit() || time.Since(began) != vacateTimeout {
			t.Errorf("a newcomer was admitted, or was shed after %v", time.Since(began))
		}
		wantEvicted(t, true, h)
		h.Returned()
		replying(t, from(l, 2), 0)
	})
}

func TestHandlerThatIsSlowToReturnCostsNoOtherCallItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := NewLedger(Limits{Calls: 2})
		slow := replying(t, from(l, 1), 1)
		slow.stubborn = true
		time.Sleep(time.Millisecond)
		spared := replying(t, from(l, 1), 1)
		time.Sleep(patience)

		first, admitted := begin(t, from(l, 2)), make(chan bool)
		go func() { admitted <- first.Admit() }()
		time.Sleep(vacateTimeout / 2)
		began := time.Now()
		if begin(t, from(l, 3)).Admit() || time.Since(began) > 0 {
			t.Errorf("a second newcomer was admitted, or queued for %v", time.Since(began))
		}
		slow.Returned()
		if !<-admitted {
			t.Error("the newcomer that waited was shed")
		}
		wantEvicted(t, false, spared)
	})
}

func TestHealthChecksHavePlacesOfTheirOwn(t *testing.T) {
	l := NewLedger(Limits{Calls: 1})
	p := from(l, 1)
	replying(t, p, 0)
	for range reservedPlaces {
		if !begin(t, p).AdmitCheck() {
			t.Fatal("a health check was shed")
		}
	}
	if begin(t, p).AdmitCheck() {
		t.Error("health checks have no limit")
	}
}

func TestClosedAccountsLeaveNothing(t *testing.T) {
	l := NewLedger(Limits{Calls: 1, Bytes: 1000})
	h := replying(t, from(l, 1), 100)
	h.Handed(50, 20)
	h.Decoded(30)
	h.Handed(8, 20)
	if l.Bytes() != 100+30+8+20 {
		t.Errorf("%d bytes are counted", l.Bytes())
	}
	h.Close()
	h.Received(70)
	h.Consumed(5)
	h.Returned()
	if l.Bytes() != 0 || l.calls.used.Load() != 0 || len(l.peers) != 0 {
		t.Errorf("%d bytes, %d calls and %d peers are left", l.Bytes(), l.calls.used.Load(), len(l.peers))
	}
}
