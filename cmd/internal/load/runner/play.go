package runner

import (
	"math/rand/v2"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/scenario"
)

// turn is what the steps of one run of a scenario, or of one setup, share.
type turn struct {
	session *session
	number  int64 // over the whole test
	nth     int64 // among the runs of its scenario, which picks the element of a list or the row of a feed
}

// play makes one run of a scenario. It ends at the first step that fails,
// since the later ones may need what that would have saved.
func (c *caller) play(s *session, t ticket) {
	r := c.run
	now := turn{session: s, number: r.firstNumber + t.number}
	var chosen *scenario.Scenario
	chosen, now.nth = r.Plan.Pick(now.number)
	if r.Plan.Named || len(r.Plan.Setup) > 0 {
		c.vars.Reset(&s.vars)
	}
	whole := outcome{skip: r.Plan.Named && t.number < int64(r.config.SkipFirst)}
	var paused time.Duration
	for _, step := range chosen.Steps {
		if step.Method != nil {
			o := outcome{skip: whole.skip}
			if err := c.call(step, &now, &o); err != nil {
				r.fail(err)
				return
			}
			// Only the first call has a time on the schedule. Each later one is
			// due when the one before it has ended.
			o.due = o.begin
			if step == chosen.First {
				o.due = t.due + paused
				whole.begin, whole.due, paused = o.begin, o.due, 0
			}
			whole.end, whole.err, whole.cutOff, whole.unmet = o.end-paused, o.failure(), o.cutOff, o.unmet
			if step == chosen.Last || whole.err != nil || whole.unmet {
				r.record.add(step, &o, chosen, &whole)
				if chosen.Pauses {
					c.rest(chosen, step)
				}
				return
			}
			r.record.add(step, &o, nil, nil)
		}
		paused += pause(step.Pause, r.calls.Done())
		if r.calls.Err() != nil {
			r.record.abandon(chosen, &whole)
			return
		}
	}
}

// rest takes the pauses that follow a scenario's last call. A run that failed
// takes all that were left, or failures would raise the load.
func (c *caller) rest(s *scenario.Scenario, from *scenario.Step) {
	reached := false
	for _, step := range s.Steps {
		reached = reached || step == from
		if reached {
			pause(step.Pause, c.run.exhausted)
		}
	}
}

// pause waits for a time within p, or until stop, and returns how long it took.
func pause(p config.Pause, stop <-chan struct{}) time.Duration {
	if p.Most == 0 {
		return 0
	}
	length := p.Least
	if p.Most > p.Least {
		length += rand.N(p.Most - p.Least)
	}
	began := time.Now()
	select {
	case <-time.After(length):
	case <-stop:
	}
	return time.Since(began)
}
