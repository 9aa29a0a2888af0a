package runner

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/schedule"
)

// A silence is a stall if it lasts shortestStall, and stallFactor times as long
// as the slowest step usually waits for a reply.
const (
	shortestStall = time.Second
	stallFactor   = 3
)

// stalls finds the times in which calls waited and no reply came. It learns of
// a wait only when that ends.
type stalls struct {
	replied time.Duration // when the latest reply came
	waiting time.Duration // the earliest start of the waits that ended since
	latest  silence       // its start may still move back, as the calls that waited in it end
	found   []result.Stall
}

// silence lies between two replies. Some call was waiting from its start on.
type silence struct{ previousReply, start, end time.Duration }

func newStalls() stalls { return stalls{waiting: schedule.Forever} }

// waited takes a wait that a reply ended, or that was given up.
func (s *stalls) waited(from, until time.Duration, answered bool) {
	if from < s.latest.start {
		s.latest.start = max(from, s.latest.previousReply)
	}
	s.waiting = min(s.waiting, from)
	if answered {
		s.endSilence(until)
	}
}

func (s *stalls) endSilence(now time.Duration) {
	if now-s.replied >= shortestStall {
		s.keepLatest()
		s.latest = silence{previousReply: s.replied, start: min(max(s.waiting, s.replied), now), end: now}
	}
	s.replied, s.waiting = max(s.replied, now), schedule.Forever
}

func (s *stalls) keepLatest() {
	if length := s.latest.end - s.latest.start; length >= shortestStall {
		s.found = result.LongestStalls(append(s.found, result.Stall{At: s.latest.start, Length: length}))
	}
	s.latest = silence{}
}

// finish returns the stalls of a run that ended at end.
func (s *stalls) finish(end, usualWait time.Duration) []result.Stall {
	s.endSilence(end)
	s.keepLatest()
	return slices.DeleteFunc(s.found, func(stall result.Stall) bool { return stall.Length < stallFactor*usualWait })
}

// warnOfStalls comes first among the warnings, since a stall explains the others.
func warnOfStalls(r *result.Result) {
	if len(r.Stalls) == 0 {
		return
	}
	longest := slices.MaxFunc(r.Stalls, func(a, b result.Stall) int { return cmp.Compare(a.Length, b.Length) })
	warning := fmt.Sprintf("the server stalled: calls were waiting and no reply came for %.1f s of the %.1f s run, from %.1f s on",
		longest.Length.Seconds(), r.Total.Seconds(), longest.At.Seconds())
	if len(r.Stalls) > 1 {
		warning += "; the report lists shorter stalls too"
	}
	r.Warnings = slices.Insert(r.Warnings, 0, warning)
}
