package client

import (
	"context"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// errAbandoned ends an attempt whose call no longer wants it.
var errAbandoned = status.Error(codes.Canceled, "the call has no more use for this attempt")

// A hedge races attempts of one call until a reply begins on one (gRFC A6). One
// goroutine runs the race; each attempt has one that reports to it, and one that
// sends it the log.
type hedge struct {
	stream  *clientStream
	reports chan report
	full    chan struct{} // signalled when the log overflows
	over    chan struct{} // closed when the race is

	// Used only by the race's goroutine.
	timer      *time.Timer
	running    []*leg
	opened     []*leg // those of running that have a stream
	launched   int
	stopped    bool // no further attempt may start
	overflowed bool // the first attempt to open a stream wins
	retrier    retrier
}

// A report says that an attempt has opened its stream, or else that it has failed
// or been answered.
type report struct {
	leg    *leg
	opened bool
	err    error
}

func (s *clientStream) startHedging() {
	h := &hedge{stream: s, reports: make(chan report), full: make(chan struct{}, 1), over: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.hedge = h
	if s.committed {
		h.nudge()
	}
	go h.run()
}

// nudge tells the race, if there is one, that the log has overflowed.
func (h *hedge) nudge() {
	if h != nil {
		h.full <- struct{}{}
	}
}

func (h *hedge) run() {
	h.timer = time.NewTimer(h.stream.hedging.Delay)
	defer h.timer.Stop()
	winner, err := h.race()
	close(h.over)
	for _, l := range h.running {
		if l != winner {
			l.cancel()
		}
	}
	s := h.stream
	s.mu.Lock()
	late := s.finished
	if !late && winner != nil {
		s.last, s.committed = winner, true
		if err == nil {
			s.current = winner
		}
	}
	s.changed.Broadcast()
	s.mu.Unlock()
	if late || err != nil {
		err = s.finish(err)
		if winner != nil {
			winner.finish(err)
		}
	}
}

// race returns the attempt that the call is committed to, or the error that ends
// the call and the attempt, if any, that it came from.
func (h *hedge) race() (*leg, error) {
	s := h.stream
	h.launch(h.launched, false)
	var failure report
	for {
		select {
		case <-s.ctx.Done():
			return nil, s.interrupted()
		case <-h.full:
			h.overflowed = true
		case <-h.timer.C:
			h.launchNext()
		case r := <-h.reports:
			switch {
			case r.opened:
				h.opened = append(h.opened, r.leg)
			case r.err == nil:
				return r.leg, nil
			case h.survives(r):
				failure = r
			default:
				return r.leg, r.err
			}
		}
		if h.overflowed && len(h.opened) > 0 {
			return h.opened[0], nil
		}
		if len(h.running) == 0 && !h.mayLaunch() {
			return failure.leg, failure.err
		}
	}
}

func (h *hedge) mayLaunch() bool { return !h.stopped && h.launched < h.stream.hedging.MaxAttempts }

// launchNext starts the policy's next attempt, if there is to be one.
func (h *hedge) launchNext() {
	s := h.stream
	h.stopped = h.stopped || !s.throttle.Allows()
	if h.mayLaunch() && (!h.overflowed || len(h.running) == 0) {
		h.launch(h.launched, false)
		h.timer.Reset(s.hedging.Delay)
	}
}

// survives takes a failed attempt out of the race, and reports whether the race
// goes on.
func (h *hedge) survives(r report) bool {
	s, l := h.stream, r.leg
	same := func(other *leg) bool { return other == l }
	h.running, h.opened = slices.DeleteFunc(h.running, same), slices.DeleteFunc(h.opened, same)
	l.finish(r.err)
	l.cancel()
	if s.interrupted() != nil {
		return false
	}
	if h.retrier.repeatsFreely(&l.attempt) {
		h.launch(l.previous, true)
		return true
	}
	delay, verdict := l.pushback()
	harmless := l.fate != final && slices.Contains(s.hedging.NonFatal, status.Code(r.err))
	if harmless || verdict == stop {
		s.throttle.Failed()
	}
	h.stopped = h.stopped || verdict == stop
	if delay > 0 {
		h.timer.Reset(delay)
	} else if harmless {
		h.launchNext() // not by the timer, which would start one for several failures
	}
	return harmless
}

func (h *hedge) launch(previous int, transparent bool) {
	if !transparent {
		h.launched++
	}
	ctx, cancel := context.WithCancel(h.stream.ctx)
	l := &leg{cancel: cancel, replaying: true}
	h.running = append(h.running, l)
	go h.try(ctx, l, previous, transparent)
}

func (h *hedge) try(ctx context.Context, l *leg, previous int, transparent bool) {
	s := h.stream
	err := s.open(ctx, l, previous, transparent)
	if err == nil && h.tell(report{leg: l, opened: true}) {
		go s.replay(l)
		err = l.response()
	}
	if h.tell(report{leg: l, err: err}) && err != nil {
		return // the race has finished it
	}
	// The race is over. The call finishes its winner; a loser's context ends.
	<-ctx.Done()
	if s.latest() != l {
		l.finish(errAbandoned)
	}
}

func (h *hedge) tell(r report) bool {
	select {
	case h.reports <- r:
		return true
	case <-h.over:
		return false
	}
}
