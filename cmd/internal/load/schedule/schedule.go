// Package schedule says what the call rate or the worker count is at each
// moment of a run, and when each call is due. It is arithmetic only: it reads
// no clock.
package schedule

import (
	"errors"
	"math"
	"time"
)

// Forever is the end of a level that never changes.
const Forever = time.Duration(math.MaxInt64)

// Ramp is a level that starts at Start and moves by Step after each Every.
// With a zero Step it is constant.
type Ramp struct {
	Start, Step int64
	End         int64 // the level holds once it gets here; 0 means no end
	Every       time.Duration
	Limit       time.Duration // from here on the level is End, or holds if there is none; 0 means no limit
}

// Constant returns a level that never changes.
func Constant(level int64) Ramp { return Ramp{Start: level} }

// Check refuses a ramp under which no call would ever be made.
func (r Ramp) Check() error {
	if r.Start == 0 && r.Step < 0 {
		return errors.New("it starts at 0 and steps down")
	}
	if r.Limit > 0 {
		if level, _ := r.At(r.Limit); level == 0 {
			return errors.New("it is still at 0 when its max-duration ends it")
		}
	}
	return nil
}

// At returns the level at time t of the run and when that level ends.
func (r Ramp) At(t time.Duration) (level int64, until time.Duration) {
	if r.Step == 0 {
		return r.Start, Forever
	}
	if r.Limit > 0 && t >= r.Limit {
		if r.End > 0 {
			return r.End, Forever
		}
		level, _ = r.stepped(r.Limit - 1)
		return level, Forever
	}
	level, until = r.stepped(t)
	if r.Limit > 0 {
		until = min(until, r.Limit)
	}
	return level, until
}

// Mean returns the mean level from one time of the run until a later one.
func (r Ramp) Mean(from, to time.Duration) float64 {
	var sum float64
	for t := from; t < to; {
		level, until := r.At(t)
		until = min(until, to)
		sum += float64(level) * float64(until-t)
		t = until
	}
	return sum / float64(to-from)
}

func (r Ramp) stepped(t time.Duration) (int64, time.Duration) {
	// A falling ramp with no end stops at 1, or the run could never finish.
	last := int64(1)
	if r.Step > 0 {
		last = math.MaxInt32
	}
	if r.End > 0 && (r.End > r.Start) == (r.Step > 0) {
		last = r.End
	}
	steps := int64(t / r.Every)
	if steps > (last-r.Start)/r.Step {
		return last, Forever
	}
	level := r.Start + steps*r.Step
	if level == last {
		return last, Forever
	}
	return level, time.Duration(steps+1) * r.Every
}

// Pacer yields the time at which each call is due under a rate in calls per
// second. The times depend on the rate alone, never on when calls were really
// made, so a late caller catches up at once and its delay stays measurable.
type Pacer struct {
	rate        Ramp
	level       float64
	from, until time.Duration // the span of the current level
	before      float64       // calls due before from
	next        float64
}

// NewPacer starts at the first call of a run. The rate must pass Check.
func NewPacer(rate Ramp) *Pacer { return &Pacer{rate: rate} }

// Next returns when the next call is due.
func (p *Pacer) Next() time.Duration {
	for p.until != Forever && p.next >= p.dueBefore(p.until) {
		p.advance()
	}
	if p.level == 0 {
		return Forever
	}
	due := p.from + time.Duration((p.next-p.before)*float64(time.Second)/p.level)
	p.next++
	return due
}

// DueBefore counts the calls of a run that are due before t.
func DueBefore(rate Ramp, t time.Duration) int64 {
	p := NewPacer(rate)
	for p.until < t {
		p.advance()
	}
	return int64(math.Ceil(p.dueBefore(t) - 1e-6))
}

func (p *Pacer) dueBefore(t time.Duration) float64 {
	return p.before + p.level*float64(t-p.from)/float64(time.Second)
}

func (p *Pacer) advance() {
	level, until := p.rate.At(p.until)
	p.before = p.dueBefore(p.until)
	p.level, p.from, p.until = float64(level), p.until, until
}
