package server

import (
	"maps"
	"slices"
	"strings"

	"github.com/godwit/godwit/internal/stream"
)

// A Snapshot is the state of a roster's servers at one moment.
type Snapshot struct {
	Open []stream.ConnStats
	// Totals covers the open connections and the closed ones.
	Totals               stream.Totals
	Workers, IdleWorkers int
	BufferedBytes        int64
	// Shed includes Evicted.
	Shed, Evicted, Panics uint64
}

// closedConns is what remains of a server's closed connections.
type closedConns struct {
	lingering int // closed, and still among the server's for their handlers
	totals    stream.Totals
}

// count adds a connection to totals, under the reason of the GOAWAY that it sent.
func count(totals *stream.Totals, stats stream.ConnStats) {
	// A fault's description varies with what the peer sent. The fixed reasons are single words.
	reason := stats.GoAwaySent
	if code, debug, _ := strings.Cut(reason, ": "); strings.Contains(debug, " ") {
		reason = code
	}
	totals.Add(stats, reason)
}

// Snapshot takes time in proportion to the number of streams.
func (r *Roster) Snapshot() Snapshot {
	r.mu.Lock()
	snapshot := Snapshot{Totals: r.closed.totals.Clone()}
	conns := slices.Collect(maps.Keys(r.conns))
	servers := r.servers
	r.mu.Unlock()

	for _, c := range conns {
		c.mu.Lock()
		session := c.session
		c.mu.Unlock()
		if session != nil && c.raw != nil {
			stats := session.Stats()
			count(&snapshot.Totals, stats)
			snapshot.Open = append(snapshot.Open, stats)
		}
	}
	snapshot.Workers, snapshot.IdleWorkers = r.workers.Count()
	for _, server := range servers {
		shed, panics := server.calls.Counts()
		evicted := server.ledger.Evictions()
		snapshot.BufferedBytes += server.ledger.Bytes()
		snapshot.Shed += shed + evicted
		snapshot.Evicted += evicted
		snapshot.Panics += panics
	}
	return snapshot
}
