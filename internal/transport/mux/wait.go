package mux

import (
	"context"
	"sync"
)

// waiters is a condition variable whose waits a context can end. Its user's
// lock guards it.
type waiters struct {
	first *waiter // of a doubly linked ring, so that any waiter can leave at once
}

type waiter struct {
	woken      chan struct{}
	prev, next *waiter // nil once it has been woken
}

// A waiterStock keeps a connection's unused waiters. A global pool would carry
// channels between testing/synctest bubbles, which crashes users' tests.
type waiterStock struct {
	mu    sync.Mutex // guards the fields below
	first *waiter
	len   int
}

const maxStockedWaiters = 256

func (s *waiterStock) get() *waiter {
	s.mu.Lock()
	defer s.mu.Unlock()
	w := s.first
	if w == nil {
		return &waiter{woken: make(chan struct{}, 1)}
	}
	s.first = w.next
	s.len--
	return w
}

func (s *waiterStock) put(w *waiter) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.len < maxStockedWaiters {
		w.next = s.first
		s.first = w
		s.len++
	}
}

// wait releases mu until it is woken or ctx is done.
func (q *waiters) wait(ctx context.Context, mu *sync.Mutex, stock *waiterStock) error {
	w := stock.get()
	q.add(w)
	mu.Unlock()
	woken := w.sleep(ctx)
	mu.Lock()
	defer stock.put(w)
	switch {
	case woken:
		return nil
	case w.prev == nil: // It was woken meanwhile, which must not be lost.
		<-w.woken
		return nil
	}
	q.remove(w)
	return ctx.Err()
}

// sleep reports whether w was woken before ctx was done.
func (w *waiter) sleep(ctx context.Context) bool {
	done := ctx.Done()
	if done == nil {
		<-w.woken
		return true
	}
	select {
	case <-w.woken:
		return true
	case <-done:
		return false
	}
}

func (q *waiters) empty() bool { return q.first == nil }

func (q *waiters) add(w *waiter) {
	if q.first == nil {
		w.prev, w.next = w, w
		q.first = w
		return
	}
	w.prev, w.next = q.first.prev, q.first
	w.prev.next = w
	w.next.prev = w
}

func (q *waiters) remove(w *waiter) {
	w.prev.next = w.next
	w.next.prev = w.prev
	switch {
	case w.next == w:
		q.first = nil
	case q.first == w:
		q.first = w.next
	}
	w.prev, w.next = nil, nil
}

func (q *waiters) wakeFirst() {
	w := q.first
	if w != nil {
		q.remove(w)
		w.woken <- struct{}{}
	}
}

func (q *waiters) wake() {
	for !q.empty() {
		q.wakeFirst()
	}
}
