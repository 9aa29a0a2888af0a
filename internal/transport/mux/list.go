package mux

// A list is a queue of streams that any of them can leave at once. A stream is
// in one list at most. Conn.mu guards it.
type list struct {
	first, last *Stream
}

// push leaves a stream that is in a list already where it is.
func (l *list) push(s *Stream) {
	if s.list != nil {
		return
	}
	s.list, s.prev = l, l.last
	if l.last == nil {
		l.first = s
	} else {
		l.last.next = s
	}
	l.last = s
}

func (s *Stream) leaveList() {
	l := s.list
	if l == nil {
		return
	}
	if s.prev == nil {
		l.first = s.next
	} else {
		s.prev.next = s.next
	}
	if s.next == nil {
		l.last = s.prev
	} else {
		s.next.prev = s.prev
	}
	s.list, s.prev, s.next = nil, nil, nil
}
