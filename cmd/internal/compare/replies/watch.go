// Package replies samples the replies of a round, and boils them down to a
// tally of their fields that can be set against another contestant's. While the
// round runs it only compares and copies bytes; decoding waits until it is over.
package replies

import (
	"bytes"
	"sync"
	"sync/atomic"
	"time"
)

const (
	firstInterval = time.Millisecond
	// A watch that passes either limit drops every other sample and halves its pace.
	maxSamples     = 1024
	maxSampleBytes = 16 << 20
	// maxOddReplies is how many replies are kept, whenever they come, for differing from the first.
	maxOddReplies = 16
)

// A Watch keeps replies at even intervals throughout a round, and the earliest
// that differ from the first. So where a server should always say the same, no
// other answer gets past it. It is safe for concurrent use.
type Watch struct {
	start    time.Time
	first    atomic.Pointer[[]byte]
	due      atomic.Int64 // when to take the next sample, in nanoseconds from start
	oddsFull atomic.Bool

	mu       sync.Mutex // guards the rest, and changes to the fields above
	interval time.Duration
	even     sampleList
	odd      sampleList
}

// A sampleList holds copies of replies, and nil for one that equals the first.
type sampleList struct {
	samples []*[]byte
	size    int
}

func (l *sampleList) add(sample *[]byte) {
	l.samples = append(l.samples, sample)
	if sample != nil {
		l.size += len(*sample)
	}
}

// NewWatch returns a Watch that has seen nothing.
func NewWatch() *Watch { return &Watch{start: time.Now(), interval: firstInterval} }

// Observe is shown an encoded reply, which it does not keep.
func (w *Watch) Observe(reply []byte) { w.observe(reply, time.Since(w.start)) }

func (w *Watch) observe(reply []byte, now time.Duration) {
	isDue := int64(now) >= w.due.Load()
	if !isDue && w.oddsFull.Load() {
		return
	}
	first := w.first.Load()
	if !isDue && first != nil && bytes.Equal(reply, *first) {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.keepLocked(reply, now)
}

func (w *Watch) keepLocked(reply []byte, now time.Duration) {
	if w.first.Load() == nil {
		w.first.Store(new(bytes.Clone(reply)))
	}
	var sample *[]byte
	if !bytes.Equal(reply, *w.first.Load()) {
		sample = new(bytes.Clone(reply))
	}
	switch {
	case sample != nil && !w.oddsFull.Load():
		w.odd.add(sample)
		w.oddsFull.Store(len(w.odd.samples) == maxOddReplies || w.odd.size > maxSampleBytes)
	case int64(now) >= w.due.Load():
		w.even.add(sample)
		if len(w.even.samples) > maxSamples || w.even.size > maxSampleBytes {
			w.thinLocked()
		}
		w.due.Store(int64(now + w.interval))
	}
}

func (w *Watch) thinLocked() {
	var kept sampleList
	for i := 0; i < len(w.even.samples); i += 2 {
		kept.add(w.even.samples[i])
	}
	w.even = kept
	w.interval *= 2
}
