package soak

import (
	"context"
	"flag"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
)

var (
	duration = flag.Duration("soak.time", 5*time.Second, "how long calls are made")
	seed     = flag.Uint64("soak.seed", 1, "the seed of the calls and faults")
	callers  = flag.Int("soak.callers", 64, "how many calls are under way at once")
)

const (
	// Between rounds the calls stop, while servers and clients stay, so that
	// what is still held then can be measured.
	rounds       = 10
	warmUpRounds = 3
	// maxGrowth covers the idle workers, whose number varies.
	maxGrowth = 16 << 20
	// So does that of pooled HTTP/1.1 sockets, each end of which holds about this much.
	socketBytes = 28 << 10
	// The ageing site's connections are so short-lived that idle ones are closed before
	// their clients give them up. HTTP/1.1 then loses a request that is sent at that
	// very moment, which may happen once in this many calls.
	callsPerCrossing = 200_000
)

type soak struct {
	*ledger
	random   *rand.Rand
	sites    []*site
	ways     []*way
	peakHeap uint64
}

func TestSoak(t *testing.T) {
	s := &soak{ledger: &ledger{t: t, counts: map[string]int{}}, random: rand.New(rand.NewPCG(*seed, 0))}
	s.forbidLeaks()
	for _, w := range []weather{calm, ageing, besieged, stormy} {
		for _, secure := range []bool{false, true} {
			// A secure site has HTTP/3 as well, so it alone is enough for some weathers.
			if secure || w == calm || w == stormy {
				site := newSite(t, s.ledger, w, secure)
				s.sites, s.ways = append(s.sites, site), append(s.ways, site.ways(t)...)
			}
		}
	}
	t.Logf("seed %d: %d callers, %d clients", *seed, *callers, len(s.ways))

	var warm int64
	// A short run on a slow machine goes on until it has seen a little of everything.
	for round, overtime := 1, time.Now().Add(*duration+patience); !t.Failed() && (round <= rounds || s.unseen() != nil); round++ {
		if round > rounds && time.Now().After(overtime) {
			t.Fatalf("these never happened: %q", s.unseen())
		}
		s.round(*duration / rounds)
		live, descriptors := liveBytes(), s.descriptors()
		t.Logf("round %2d: %d completed, %d cancelled, %d timed out, %d lost, %d shed; %d cuts, %d restarts; %.1f MiB (at most %d), %d goroutines, %d descriptors",
			round, s.total(completed), s.total(cancelled), s.total(timedOut), s.total(lost), s.total(shed), s.total("cuts"), s.total("restarts"),
			float64(live)/(1<<20), s.peakHeap>>20, runtime.NumGoroutine(), descriptors)
		if descriptors > len(s.ways)*(*callers+4) {
			t.Errorf("%d descriptors are more than the clients' pools explain", descriptors)
		}
		if n := s.total(crossed); n > 1+s.total(completed)/callsPerCrossing {
			t.Errorf("%d calls %s", n, crossed)
		}
		live -= int64(descriptors) * socketBytes
		if round <= warmUpRounds {
			warm = max(warm, live)
		} else if live > warm+maxGrowth {
			t.Errorf("memory has grown by %d MiB since the warm-up", (live-warm)>>20)
		}
	}
}

func (s *soak) round(length time.Duration) {
	ctx, cancel := context.WithTimeout(context.Background(), length)
	defer cancel()
	var group sync.WaitGroup
	start := func(f func(context.Context, *rand.Rand)) {
		r := rand.New(rand.NewPCG(s.random.Uint64(), 0))
		group.Go(func() { f(ctx, r) })
	}
	for _, site := range s.sites {
		switch site.weather {
		case stormy:
			start(site.storm)
		case besieged:
			start(site.besiege)
		}
	}
	start(s.watchHeap)
	for range *callers {
		start(s.makeCalls)
	}
	group.Wait()
	for _, site := range s.sites {
		s.awaitRest(site.name, site.server)
	}
}

// makeCalls lets its last call finish.
func (s *soak) makeCalls(ctx context.Context, r *rand.Rand) {
	for ctx.Err() == nil {
		// Callers favour the same client for a while, so that its connection is crowded.
		w := s.ways[int(time.Now().UnixMilli()/100%int64(len(s.ways)))]
		if r.IntN(2) == 0 {
			w = s.ways[r.IntN(len(s.ways))]
		}
		w.play(newPlan(r.Uint64()/uint64(kinds)*uint64(kinds) + r.Uint64N(uint64(w.kinds))))
	}
}

// unseen returns the events that a run must include and this one has not.
func (s *soak) unseen() []string {
	events := []string{cancelled, timedOut, lost, "cuts", "restarts"}
	for _, w := range s.ways {
		events = append(events, w.title())
	}
	if events = slices.DeleteFunc(events, func(event string) bool { return s.total(event) > 0 }); len(events) == 0 {
		return nil
	}
	return events
}
