package mux

import "time"

// A stream's window follows what its reader takes in one round trip. It grows only
// while the reader keeps up, which shows in its having to wait, and it shrinks once
// the reader falls behind. What it has above the least size is borrowed; see loans.go.

// A pace is how fast a stream's reader has been reading. Stream.mu guards it.
type pace struct {
	// The current sample lasts for at least a round trip and half a window.
	began  time.Duration
	bytes  int
	waited bool

	readAt      time.Duration // when Recv last returned
	justifiedAt time.Duration // when the reader last needed half of its window

	// These are for the windows of later streams.
	total   int64
	needed  int // the window that recent samples have asked for
	largest int // the most that the reader has wanted and got at once
}

// measureLocked notes a call of Recv. A stream is given a pace once it has carried enough.
func (s *Stream) measureLocked(r reading) {
	w := &s.window
	taken := max(r.has-r.had, 0)
	if w.pace == nil {
		w.taken += int32(min(taken, pacedAfter-int(w.taken)))
	}
	if w.taken == pacedAfter && s.conn.config.adaptive() {
		s.sampleLocked(r, taken)
	}
}

// sampleLocked adds to the stream's pace, and resizes its window when a sample is complete.
func (s *Stream) sampleLocked(r reading, taken int) {
	w, t := &s.window, now()
	if w.pace == nil {
		w.pace = &pace{began: t, readAt: t, justifiedAt: t}
	}
	p := w.pace
	p.total += int64(taken)
	p.largest = max(p.largest, min(r.want, r.has))
	trip := s.conn.path.shortest()
	senderPaused := r.waited && t-p.readAt > max(2*trip, minSenderPause)
	p.readAt = t
	if t-p.justifiedAt > windowDecay {
		p.justifiedAt = t
		s.resizeLocked(int(w.size) / 2)
	}
	if senderPaused {
		s.restartSampleLocked(t)
		return
	}
	p.bytes += taken
	p.waited = p.waited || r.waited
	if complete := trip > 0 && t-p.began >= trip && p.bytes >= int(w.size)/2; complete {
		s.fitLocked(trip, t)
		s.restartSampleLocked(t)
	}
}

// restartSampleLocked leaves out the bytes that have arrived already. Reading those says
// nothing about the path.
func (s *Stream) restartSampleLocked(t time.Duration) {
	p := s.window.pace
	p.began, p.bytes, p.waited = t, -s.in.len(), false
}

// fitLocked resizes the window for the sample that ends at t.
func (s *Stream) fitLocked(trip, t time.Duration) {
	p, size := s.window.pace, int(s.window.size)
	perTrip := int(float64(p.bytes) * float64(trip) / float64(t-p.began))
	needed := windowTrips * min(perTrip, size)
	if needed >= size/2 {
		p.justifiedAt = t
	}
	if keptUp := p.waited; !keptUp {
		s.resizeLocked(min(needed, size))
		return
	}
	// One slow sample does not undo the growth, nor does one burst fix it for good.
	p.needed = max(needed, p.needed-p.needed/4)
	s.resizeLocked(max(needed, size-size/4))
}

// resizeLocked sets the window's size, as far as the budgets allow. Credit cannot be
// taken back, so a smaller size takes effect as the reader reads.
func (s *Stream) resizeLocked(size int) {
	w := &s.window
	size = min(max(size, minAdaptiveWindow), maxAdaptiveWindow)
	if missing := size - minAdaptiveWindow - int(w.loan); missing > 0 {
		w.loan += int32(s.conn.loans.extend(int(w.loan), missing))
	}
	w.size = min(int32(size), minAdaptiveWindow+w.loan)
}

// repayLocked gives back the part of the loan that the stream can no longer fill.
func (s *Stream) repayLocked() {
	if s.window.loan > 0 {
		s.settleLoanLocked()
	}
}

func (s *Stream) settleLoanLocked() {
	w := &s.window
	exposed := int64(s.in.len())
	if s.recvErr == nil {
		exposed = max(s.unreadLocked()+w.open, int64(w.size))
	}
	needed := max(exposed-minAdaptiveWindow, 0)
	if spare := int64(w.loan) - needed; spare > 0 {
		w.loan -= int32(spare)
		s.conn.loans.repay(int(spare))
	}
}
