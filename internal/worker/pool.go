// Package worker runs tasks on warm goroutines, whose stacks have already
// grown. It never makes one task wait for another to finish, and knows nothing
// of what tasks do.
package worker

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// maxIdle bounds the parked workers of one shard.
	maxIdle = 1024
	// A worker that stays parked for a whole idlePeriod exits.
	idlePeriod = 10 * time.Second
	// procsPerShard keeps a shard's lock from being fought over on big machines.
	procsPerShard = 4
)

// A Pool holds parked workers. It grows whenever none is parked.
type Pool struct {
	shards []shard
	next   atomic.Uint32
}

// NewPool returns an empty pool.
func NewPool() *Pool {
	return &Pool{shards: make([]shard, (runtime.GOMAXPROCS(0)+procsPerShard-1)/procsPerShard)}
}

// Close ends the parked workers. Tasks still run afterwards, on goroutines that
// then exit.
func (p *Pool) Close() {
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		s.closed = true
		s.dismiss(len(s.idle))
		if s.reaper != nil {
			s.reaper.Stop()
			s.reaper = nil
		}
		s.mu.Unlock()
	}
}

// Reopen lets workers park again after Close.
func (p *Pool) Reopen() {
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		s.closed = false
		s.mu.Unlock()
	}
}

// Count returns how many workers exist and how many of them are parked.
func (p *Pool) Count() (workers, idle int) {
	for i := range p.shards {
		s := &p.shards[i]
		s.mu.Lock()
		workers += s.workers
		idle += len(s.idle)
		s.mu.Unlock()
	}
	return workers, idle
}

type shard struct {
	mu      sync.Mutex    // guards every field
	idle    []chan *Queue // last in, first out, so the warmest worker goes first
	unused  int           // the least len(idle) since the reaper last ran
	workers int
	reaper  *time.Timer // armed while any worker is parked
	closed  bool
	_       [64]byte // keeps neighbouring shards off this cache line
}

// wake sends one worker to q.
func (s *shard) wake(q *Queue) {
	s.mu.Lock()
	last := len(s.idle) - 1
	if last < 0 {
		s.workers++
		s.mu.Unlock()
		go s.work(q)
		return
	}
	worker := s.idle[last]
	s.idle = s.idle[:last]
	s.unused = min(s.unused, last)
	s.mu.Unlock()
	worker <- q
}

func (s *shard) work(q *Queue) {
	defer func() { // a task may end its goroutine with runtime.Goexit
		s.mu.Lock()
		s.workers--
		s.mu.Unlock()
	}()
	next := make(chan *Queue, 1)
	for q != nil {
		q.drain()
		if !s.park(next) {
			return
		}
		q = <-next
	}
}

func (s *shard) park(worker chan *Queue) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed || len(s.idle) >= maxIdle {
		return false
	}
	s.idle = append(s.idle, worker)
	if s.reaper == nil {
		s.reaper = time.AfterFunc(idlePeriod, s.reap)
	}
	return true
}

func (s *shard) reap() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.dismiss(s.unused)
	s.unused = len(s.idle)
	if s.unused == 0 {
		s.reaper = nil
		return
	}
	s.reaper.Reset(idlePeriod)
}

// dismiss ends the n workers that have been parked longest.
func (s *shard) dismiss(n int) {
	for _, worker := range s.idle[:n] {
		close(worker)
	}
	s.idle = slices.Delete(s.idle, 0, n)
	s.unused = 0
}
