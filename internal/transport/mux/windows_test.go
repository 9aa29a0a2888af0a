package mux_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/godwit/godwit/internal/stream"
	"github.com/godwit/godwit/internal/test/longpath"
	"github.com/godwit/godwit/internal/transport/mux"
)

// These tests run on a simulated clock, so their times are counts of round trips.

const (
	piece = 10_000
	// senderHolds is what a stream's sender has accepted beyond the window.
	senderHolds = 64<<10 + 2*piece
)

// endless replies until the stream ends, and counts the bytes.
func endless(sent *atomic.Int64) handler {
	return func(s stream.Server) {
		for head := ok; s.Send(stream.Batch{Head: head, Data: bytesOf(piece)}) == nil; head = nil {
			sent.Add(piece)
		}
	}
}

func mustRead(t *testing.T, r *reader, total int) {
	if err := r.read(piece, total); err != nil {
		t.Error(err)
	}
}

func TestWindowOfASlowReaderDoesNotGrowBesideAFastOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sent atomic.Int64
		client, _ := connect(t, farAway, mux.Config{}, endless(&sent))
		slow := &reader{from: open(t, client, nil)}
		const taken = 100 * piece
		for range taken / piece {
			mustRead(t, slow, piece)
			time.Sleep(roundTrip)
		}
		if unread := sent.Load() - taken; unread > mux.LeastWindow+senderHolds || mux.Lent() > 0 {
			t.Errorf("%d bytes are unread, and %d are lent", unread, mux.Lent())
		}

		fast := open(t, client, nil)
		began := time.Now()
		mustRead(t, &reader{from: fast}, 50e6)
		if trips := time.Since(began) / roundTrip; trips > 12 {
			t.Errorf("a fast reader needed %d round trips for 50 MB", trips)
		}
		fast.Reset(stream.Cancel)
		if mux.Lent() > 0 {
			t.Errorf("%d bytes are still lent", mux.Lent())
		}
	})
}

func TestWindowFitsThePathAndIsGivenBackByAReaderThatSlowsDown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rate, inFlight = 20_000_000, 1_000_000
		var sent atomic.Int64
		client, _ := connect(t, longpath.Path{Delay: roundTrip / 2, Rate: rate}, mux.Config{}, endless(&sent))
		r := &reader{from: open(t, client, nil)}
		began := time.Now()
		mustRead(t, r, 2*rate)
		if took := time.Since(began); took > 2*time.Second+5*roundTrip {
			t.Errorf("two seconds of the path took %v", took)
		}
		if lent := mux.Lent(); lent < inFlight || lent > 4*inFlight {
			t.Errorf("%d bytes are lent for a path that holds %d", lent, inFlight)
		}
		for range 1000 {
			mustRead(t, r, piece)
			time.Sleep(roundTrip)
		}
		if mux.Lent() > 0 {
			t.Errorf("%d bytes are still lent", mux.Lent())
		}
	})
}

func TestReadersThatStallShareTheConnectionsBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const streams, taken = 12, 12_000_000
		var sent atomic.Int64
		client, _ := connect(t, farAway, mux.Config{}, endless(&sent))
		for range streams {
			mustRead(t, &reader{from: open(t, client, nil)}, taken)
		}
		time.Sleep(time.Second)
		unread := sent.Load() - streams*taken
		if unread < mux.ConnGrowthBudget/2 || unread > mux.ConnGrowthBudget+streams*(mux.LeastWindow+senderHolds) {
			t.Errorf("%d bytes are unread", unread)
		}
		client.Close(stream.ErrDrained)
		<-client.Done()
		if mux.Lent() > 0 {
			t.Errorf("a closed connection still has %d bytes on loan", mux.Lent())
		}
	})
}

func TestLargeCallsTakeOneRoundTripForAsLongAsTheyKeepComing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := connect(t, farAway, mux.Config{}, swallow)
		if first, second := upload(t, client, 1e6), upload(t, client, 1e6); first != 2*roundTrip || second != roundTrip {
			t.Errorf("two uploads took %v and %v", first, second)
		}
		time.Sleep(2 * mux.WindowDecay)
		if window := server.Stats().StreamWindow; window != mux.LeastWindow || mux.Lent() > 0 {
			t.Errorf("an idle connection has a window of %d, and %d bytes are lent", window, mux.Lent())
		}
	})
}

// The client sends under the old window until it hears of the new one.
func TestCrowdOfLargeCallsLowersTheWindowAndLosesNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client, server := connect(t, farAway, mux.Config{}, func(s stream.Server) {
			time.Sleep(4 * roundTrip)
			if lent := mux.Lent(); lent > mux.ConnGrowthBudget {
				t.Errorf("%d bytes are lent", lent)
			}
			swallow(s)
		})
		upload(t, client, 3e6)
		raised := server.Stats().StreamWindow
		var calls sync.WaitGroup
		for range 30 {
			calls.Go(func() { upload(t, client, 3e6) })
		}
		time.Sleep(2 * roundTrip)
		if now := server.Stats().StreamWindow; now >= raised {
			t.Errorf("the window of new streams went from %d to %d", raised, now)
		}
		calls.Wait()
	})
}
