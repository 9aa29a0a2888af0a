package channel

import (
	"maps"
	"strings"

	"github.com/godwit/godwit/internal/stream"
)

// Servers choose the words of a GOAWAY. Beyond these bounds only its code is kept.
const (
	maxGoAwayReasons = 32
	maxGoAwayLength  = 128
)

// Totals count what has happened on a channel's connections.
type Totals struct {
	Connections, Streams       uint64
	ResetsSent, ResetsReceived uint64
	GoAways                    map[string]uint64 // received, by reason
	FailedDials                uint64
	LastDialError              string
}

func (t *Totals) count(stats stream.ConnStats) {
	t.Connections++
	t.Streams += stats.TotalStreams
	t.ResetsSent += stats.ResetsSent
	t.ResetsReceived += stats.ResetsReceived
	reason := stats.GoAwayReceived
	if reason == "" {
		return
	}
	if t.GoAways == nil {
		t.GoAways = map[string]uint64{}
	}
	if t.GoAways[reason] == 0 && (len(t.GoAways) >= maxGoAwayReasons || len(reason) > maxGoAwayLength) {
		code, _, _ := strings.Cut(reason, ": ")
		reason = strings.Clone(code)
		if t.GoAways[reason] == 0 && len(t.GoAways) >= 2*maxGoAwayReasons {
			reason = "other" // the code, too, is any number
		}
	}
	t.GoAways[reason]++
}

// Connections returns the state of every open connection, oldest first, and the
// totals of those and the closed ones.
func (ch *Channel) Connections() ([]stream.ConnStats, Totals) {
	ch.mu.Lock()
	conns, totals := ch.conns, ch.totals
	totals.GoAways = maps.Clone(totals.GoAways)
	ch.mu.Unlock()
	open := make([]stream.ConnStats, len(conns))
	for i, conn := range conns {
		open[i] = conn.Stats()
		totals.count(open[i])
	}
	return open, totals
}
