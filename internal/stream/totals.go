package stream

import (
	"maps"
	"strings"
)

// A peer may choose the words of a GOAWAY. Beyond these bounds only its code is kept.
const (
	maxGoAwayReasons = 32
	maxGoAwayLength  = 128
)

// Totals count what has happened on a client's or a server's connections.
type Totals struct {
	Connections, Streams       uint64
	ResetsSent, ResetsReceived uint64
	GoAways                    map[string]uint64 // by reason
}

// Add counts a connection, and the reason of its GOAWAY unless that is empty.
func (t *Totals) Add(stats ConnStats, reason string) {
	t.Connections++
	t.Streams += stats.TotalStreams
	t.ResetsSent += stats.ResetsSent
	t.ResetsReceived += stats.ResetsReceived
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
			reason = "other" // The code, too, is any number.
		}
	}
	t.GoAways[reason]++
}

// Clone returns a copy that shares nothing with t.
func (t *Totals) Clone() Totals {
	clone := *t
	clone.GoAways = maps.Clone(t.GoAways)
	return clone
}
