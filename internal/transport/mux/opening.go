package mux

import (
	"sync/atomic"
	"time"
)

// openingWindow is the window with which the connection's streams start. While its
// calls are large, starting small would cost each of them a round trip or several, so
// it follows what finished streams have needed. Conn.mu guards all but lenientUntil.
//
// A setting moves the windows of open streams too (RFC 9113, section 6.9.2). So each
// stream borrows what it has above the least size, and the connection borrows as much
// for the next one.
type openingWindow struct {
	size      int
	neededAt  time.Duration // when a stream last used half of it
	nextRaise time.Duration
	decay     *time.Timer // runs while the size is above the least
	// lenientUntil is how many bytes the peer could send on the connection before it
	// had to read the latest setting that lowered the size.
	lenientUntil atomic.Int64
}

// openWindowLocked sets the window of a stream that is about to open.
func (c *Conn) openWindowLocked(w *window) {
	loan := c.opening.size - c.config.leastWindow()
	for loan > 0 && !c.loans.lend(loan) {
		loan /= 2
		if loan < minOpeningStep {
			loan = 0
		}
		c.lowerOpeningLocked(minAdaptiveWindow + loan)
	}
	w.open, w.size, w.loan = int64(c.opening.size), int32(c.opening.size), int32(loan)
}

// mayOverdraw reports whether the peer may not know yet that windows have been
// lowered. It is called by the reader.
func (c *Conn) mayOverdraw() bool { return c.reader.received <= c.opening.lenientUntil.Load() }

// A lesson is what a stream that was read to its end says about the next ones.
type lesson struct {
	carried int64
	needed  int64 // the window that would never have held it back
}

func (s *Stream) lesson() lesson {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.window.pace
	s.window.pace = nil
	// A quarter more allows for calls that vary, and for credit that is held back.
	generous := func(n int64) int64 { return n + n/4 }
	needed := min(generous(p.total), max(generous(int64(p.largest)), int64(p.needed)), maxAdaptiveWindow)
	return lesson{carried: p.total, needed: needed}
}

func (c *Conn) learn(l lesson) {
	if l.carried < minAdaptiveWindow/2 {
		return
	}
	c.mu.Lock()
	defer c.flushAndUnlock()
	o, t := &c.opening, now()
	if l.carried >= int64(o.size)/2 {
		o.neededAt = t
	}
	raise := int(l.needed) - o.size
	if raise < minOpeningStep || t < o.nextRaise || !c.openLocked() {
		return
	}
	o.nextRaise = t + raisePause
	if !c.hasLaggardLocked() {
		c.raiseOpeningLocked(raise)
	}
}

// hasLaggardLocked reports whether a stream's reader has fallen behind.
func (c *Conn) hasLaggardLocked() bool {
	for _, s := range c.streams {
		s.mu.Lock()
		lags := s.recvErr == nil && s.want == 0 && s.unreadLocked() >= int64(s.window.size)/2
		s.mu.Unlock()
		if lags {
			return true
		}
	}
	return false
}

// raiseOpeningLocked adds up to n to the size, as far as the budgets allow.
func (c *Conn) raiseOpeningLocked(n int) {
	borrowers := len(c.streams) + 1
	n = min(n, connGrowthBudget/borrowers)
	for n >= minOpeningStep && !c.loans.lend(n*borrowers) {
		n /= 2
	}
	if n < minOpeningStep {
		return
	}
	c.announceOpeningLocked(c.opening.size + n)
	for _, s := range c.streams {
		s.mu.Lock()
		s.window.open += int64(n)
		s.window.loan += int32(n)
		s.window.size = min(s.window.size+int32(n), maxAdaptiveWindow)
		s.repayLocked()
		s.mu.Unlock()
	}
	if c.opening.decay == nil {
		c.opening.decay = c.after(windowDecay, c.decayOpeningLocked)
	}
}

func (c *Conn) lowerOpeningLocked(size int) {
	n := c.opening.size - size
	c.opening.nextRaise = now() + lowerPause
	c.opening.lenientUntil.Store(c.credit.granted)
	c.announceOpeningLocked(size)
	c.loans.repay(n)
	for _, s := range c.streams {
		s.mu.Lock()
		s.window.open -= int64(n)
		s.window.size = max(s.window.size-int32(n), minAdaptiveWindow)
		credit := s.creditLocked()
		s.mu.Unlock()
		c.sendCreditLocked(s, credit)
	}
}

func (c *Conn) announceOpeningLocked(size int) {
	c.opening.size = size
	settings := NoSettings
	settings.StreamWindow = int64(size)
	c.framer.Settings(c.tailLocked(), settings)
}

// decayOpeningLocked gives the loan back once calls have stopped needing it.
func (c *Conn) decayOpeningLocked() {
	o := &c.opening
	if left := o.neededAt + windowDecay - now(); left > 0 {
		o.decay.Reset(left)
		return
	}
	o.decay = nil
	if o.size > minAdaptiveWindow {
		c.lowerOpeningLocked(minAdaptiveWindow)
	}
}
