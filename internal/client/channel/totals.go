package channel

import (
	"github.com/godwit/godwit/internal/stream"
)

// Totals count what has happened on a channel's connections, with the GOAWAYs that they received.
type Totals struct {
	stream.Totals
	FailedDials   uint64
	LastDialError string
}

func (t *Totals) count(stats stream.ConnStats) { t.Add(stats, stats.GoAwayReceived) }

// Connections returns the state of every open connection, oldest first, and the
// totals of those and the closed ones.
func (ch *Channel) Connections() ([]stream.ConnStats, Totals) {
	ch.mu.Lock()
	conns, totals := ch.conns, ch.totals
	totals.Totals = totals.Clone()
	ch.mu.Unlock()
	open := make([]stream.ConnStats, len(conns))
	for i, conn := range conns {
		open[i] = conn.Stats()
		totals.count(open[i])
	}
	return open, totals
}
