package client

import (
	"context"
	"time"

	"github.com/godwit/godwit/internal/buffer"
	"github.com/godwit/godwit/internal/envelope"
	"github.com/godwit/godwit/internal/protocol"
)

// An entry is a part of the request, kept for further attempts.
type entry struct {
	data                        []byte
	hasMessage, compressed, end bool
	about                       sent
}

// entryOverhead is charged for each entry, so that the retry buffer also bounds
// a log of empty messages.
const entryOverhead = envelope.PrefixLen

func (e *entry) part() protocol.Part {
	part := protocol.Part{Compressed: e.compressed, End: e.end}
	if e.hasMessage {
		part.Message = buffer.From(e.data)
	}
	return part
}

// send reports whether the call took the part, whose message it takes.
func (s *clientStream) send(part protocol.Part, about sent) bool {
	if l := s.sending.Load(); l != nil {
		if !l.borrows {
			part.Message.Fill()
		}
		return l.send(part, about)
	}
	part.Message.Fill()
	l, logged := s.route(part, about)
	if l == nil {
		part.Message.Free()
		if s.lazy && logged {
			s.lazy = false
			return s.launch() == nil
		}
		return logged
	}
	// A stream that takes no more has its answer, so replace does not wait for it.
	return l.send(part, about) || logged && s.replace(l)
}

// route logs a part while the call is uncommitted, and returns the attempt to
// send it on, or nil if none is ready for it.
func (s *clientStream) route(part protocol.Part, about sent) (l *leg, logged bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	ready := func() bool { return s.current != nil && !s.current.replaying }
	for s.committed && !s.finished && !ready() {
		s.changed.Wait()
	}
	if s.finished {
		return nil, false
	}
	if ready() {
		l = s.current
	}
	s.logSize += part.Message.Len() + entryOverhead
	if !s.committed && part.Message != nil && s.logSize > s.retryBuffer {
		s.committed = true
		s.hedge.nudge()
	}
	if s.committed && l != nil {
		s.log = nil
		s.sending.Store(l)
		return l, false
	}
	// The part that overflows the log is still kept if no attempt can take it yet.
	if len(s.stats) == 0 {
		about.message = nil
	}
	s.log = append(s.log, entry{
		data: append([]byte(nil), part.Message.Bytes()...), hasMessage: part.Message != nil,
		compressed: part.Compressed, end: part.End, about: about,
	})
	s.changed.Broadcast()
	return l, true
}

// replace waits for the response of l. If l has failed and may be repeated, it
// makes the next attempt. It reports whether l is no longer the one to use.
func (s *clientStream) replace(l *leg) bool {
	failure := l.response()
	s.mu.Lock()
	if s.current != l || l.settled {
		defer s.mu.Unlock()
		return s.current != l
	}
	verdict := failure
	if failure != nil && !s.committed {
		var delay time.Duration
		delay, verdict = s.retrier.after(&l.attempt, failure)
		if verdict == nil {
			s.current = nil
			s.changed.Broadcast()
			s.mu.Unlock()
			l.finish(failure)
			_ = s.connect(delay) // a failure has finished the call
			return true
		}
	}
	defer s.mu.Unlock()
	l.settled, l.verdict, s.committed = true, verdict, true
	if !l.replaying {
		s.log = nil
	}
	if verdict == nil && !s.finished {
		s.receiving.Store(l)
	}
	return false
}

// connect makes attempts until one has a stream. If none may, it finishes the call.
func (s *clientStream) connect(delay time.Duration) error {
	for {
		if err := s.pause(delay); err != nil {
			return s.finish(err)
		}
		l := new(leg)
		err := s.open(s.ctx, l, s.retrier.retries, s.retrier.transparent)
		if err == nil {
			return s.adopt(l)
		}
		l.finish(err)
		delay, err = s.retrier.after(&l.attempt, err)
		if err != nil {
			return s.finish(err)
		}
	}
}

// open begins an attempt and opens its stream.
func (s *clientStream) open(ctx context.Context, l *leg, previous int, transparent bool) error {
	l.begin(ctx, &s.call, previous, transparent)
	picked, err := l.pick()
	if err != nil {
		return err
	}
	var first entry
	s.mu.Lock()
	if len(s.log) > 0 {
		first, l.replayed = s.log[0], 1
	}
	late := s.finished || s.current != nil // a hedge can lose before it has opened
	s.mu.Unlock()
	if late { // and the log may be gone, which would make an empty request
		l.fate = final
		return errAbandoned
	}
	if err := l.open(picked, nil, first.part()); err != nil {
		return err
	}
	if first.hasMessage {
		l.reportOutPayload(first.about)
	}
	return nil
}

// adopt makes l the current attempt.
func (s *clientStream) adopt(l *leg) error {
	s.mu.Lock()
	if s.finished {
		err := s.err
		s.mu.Unlock()
		l.finish(err)
		return err
	}
	defer s.mu.Unlock()
	s.current, s.last = l, l
	// On a goroutine of its own, since the server may take no more of the log
	// until the user has read its replies.
	l.replaying = l.replayed < len(s.log)
	if l.replaying {
		go s.replay(l)
	}
	s.changed.Broadcast()
	return nil
}

// replay sends l the log. It returns once l is the current attempt and has all
// of it, or is out of the running.
func (s *clientStream) replay(l *leg) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for open := true; open && !s.finished && !l.finished.Load(); {
		switch {
		case l.replayed < len(s.log):
			next := s.log[l.replayed]
			l.replayed++
			s.mu.Unlock()
			open = l.send(next.part(), next.about)
			s.mu.Lock()
		case s.hedge != nil && s.current == nil:
			s.changed.Wait()
		default:
			open = false
		}
	}
	l.replaying = false
	s.changed.Broadcast()
}
