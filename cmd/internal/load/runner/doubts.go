package runner

import (
	"bytes"
	"cmp"
	"fmt"
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/godwit/godwit/cmd/internal/load/scenario"
)

// This file finds what can be seen to be wrong with replies that no
// expectation reads, at next to no cost for each call.

// maxSpotBytes bounds the replies that are kept for the spot check.
const maxSpotBytes = 16 << 20

// spotCheck keeps a few replies from all over a run, to be decoded after it.
type spotCheck struct {
	full atomic.Bool

	mu      sync.Mutex // guards the rest
	replies map[*scenario.Step][][]byte
	size    int
}

// wants picks the first 16 calls, and then 8 each time that their number doubles.
func (s *spotCheck) wants(nth int64) bool {
	return nth>>bits.TrailingZeros64(uint64(nth)) < 16 && !s.full.Load()
}

func (s *spotCheck) keep(step *scenario.Step, raw []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.size += len(raw)
	if s.size > maxSpotBytes {
		s.full.Store(true)
		return
	}
	if s.replies == nil {
		s.replies = map[*scenario.Step][][]byte{}
	}
	s.replies[step] = append(s.replies[step], bytes.Clone(raw))
}

// UnreadableReplies returns a warning for each step of which a reply that was
// sampled cannot be decoded. It may be called once every run has ended.
func (rn *Runner) UnreadableReplies() (warnings []string) {
	for _, step := range rn.Plan.Measured {
		sampled, broken := rn.spot.replies[step], 0
		for _, raw := range sampled {
			if _, err := step.Source.Codec.Decode(step.Method.Output(), raw); err != nil {
				broken++
			}
		}
		if broken > 0 {
			warnings = append(warnings, fmt.Sprintf("%s: %d of the %d replies sampled are not a %s; an expectation that reads the reply counts them all",
				label(step), broken, len(sampled), step.Method.Output().FullName()))
		}
	}
	return warnings
}

func (t *tally) countOddReplies(o *outcome) {
	if !o.filled {
		t.empty++
	}
	if o.short {
		t.short++
	}
}

// oddReplies warns of calls that succeeded with an empty reply or with too few messages.
func (r *recorder) oddReplies() (warnings []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, step := range r.plan.Measured {
		t := &r.steps[i]
		succeeded := t.count - t.errors
		if step.Checks == nil && t.empty > 0 && t.empty < succeeded {
			warnings = append(warnings, fmt.Sprintf("%s: %d of the %d calls that succeeded got an empty reply, and the others did not; an expectation can fail such calls",
				label(step), t.empty, succeeded))
		}
		if t.short > 0 {
			warnings = append(warnings, fmt.Sprintf("%s: the server ended %d of %d streams before the %d messages of stream-call-count",
				label(step), t.short, succeeded, step.Config.StreamCallCount))
		}
	}
	return warnings
}

func label(step *scenario.Step) string { return cmp.Or(step.Name, string(step.Method.Name())) }
