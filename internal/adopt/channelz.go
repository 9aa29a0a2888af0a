package adopt

import (
	"sync/atomic"
	"time"
)

// A Tally counts calls where channelz shows them. A nil one counts nothing.
type Tally struct {
	started, succeeded, failed, lastStarted *atomic.Int64
}

func serverTally(server *fields) *Tally { return readTally(server, "ServerMetrics", "sockets") }

func clientTally(channel *fields) *Tally { return readTally(channel, "ChannelMetrics", "subChans") }

// readTally returns nil for an entity that lacks its table of children, as those
// do that were made while channelz was off.
func readTally(entity *fields, metrics, table string) *Tally {
	f := entity.inner(metrics)
	tally := &Tally{
		started:     at[atomic.Int64](f, "CallsStarted"),
		succeeded:   at[atomic.Int64](f, "CallsSucceeded"),
		failed:      at[atomic.Int64](f, "CallsFailed"),
		lastStarted: at[atomic.Int64](f, "LastCallStartedTimestamp"),
	}
	if *at[map[int64]string](entity, table) == nil {
		return nil
	}
	return tally
}

// Begin counts a call that has started.
func (t *Tally) Begin() {
	if t != nil {
		t.started.Add(1)
		t.lastStarted.Store(time.Now().UnixNano())
	}
}

// End counts its outcome.
func (t *Tally) End(err error) {
	switch {
	case t == nil:
	case err == nil:
		t.succeeded.Add(1)
	default:
		t.failed.Add(1)
	}
}
