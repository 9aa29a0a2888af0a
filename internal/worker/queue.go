package worker

import (
	"slices"
	"sync"
)

// A Task is a unit of work.
type Task interface {
	Run()
}

// A Queue starts tasks in order. One worker runs quick tasks back to back, with
// no goroutine switch between them; but before it starts a task that has others
// behind it, it makes sure that a spare worker is on its way. So if the task
// blocks, or another core is free, the rest go on without it.
//
// The zero Queue starts new goroutines; see Attach. Its users bound its length.
type Queue struct {
	shard *shard

	mu    sync.Mutex // guards the fields below
	tasks []Task
	head  int
	// called is set while a worker is on its way, which holds whenever the
	// queue is not empty.
	called bool
}

// Attach makes the queue take its workers from p. It comes before any Push.
func (q *Queue) Attach(p *Pool) {
	q.shard = &p.shards[p.next.Add(1)%uint32(len(p.shards))]
}

// Push adds a task at the back.
func (q *Queue) Push(t Task) {
	q.mu.Lock()
	q.push(t)
	q.callAndUnlock()
}

// PushFront adds a task that starts before all that are waiting.
func (q *Queue) PushFront(t Task) {
	q.mu.Lock()
	if q.head > 0 {
		q.head--
		q.tasks[q.head] = t
	} else {
		q.tasks = slices.Insert(q.tasks, 0, t)
	}
	q.callAndUnlock()
}

// Empty reports whether every task has started.
func (q *Queue) Empty() bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.head == len(q.tasks)
}

// Shrink frees the room of an empty queue.
func (q *Queue) Shrink() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.tasks) == 0 {
		q.tasks = nil
	}
}

func (q *Queue) push(t Task) {
	if len(q.tasks) == cap(q.tasks) && q.head > len(q.tasks)/2 {
		q.tasks, q.head = slices.Delete(q.tasks, 0, q.head), 0
	}
	q.tasks = append(q.tasks, t)
}

func (q *Queue) callAndUnlock() {
	call := !q.called && q.head < len(q.tasks)
	q.called = q.called || call
	q.mu.Unlock()
	switch {
	case !call:
	case q.shard != nil:
		q.shard.wake(q)
	default:
		go q.drain()
	}
}

// drain is run by the worker that was called.
func (q *Queue) drain() {
	q.mu.Lock()
	q.called = false
	for q.head < len(q.tasks) {
		t := q.tasks[q.head]
		q.tasks[q.head] = nil
		q.head++
		if q.head == len(q.tasks) {
			q.tasks, q.head = q.tasks[:0], 0
		}
		q.callAndUnlock()
		t.Run()
		q.mu.Lock()
	}
	q.mu.Unlock()
}
