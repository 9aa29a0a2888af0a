package channel

import "sync"

// A queue holds work for one goroutine, which gives resolvers and balancers the
// one-call-at-a-time order they rely on. Whatever a peer can cause at will waits
// for its work to run, so the queue holds only a few items for each address.
type queue struct {
	wake chan struct{} // has room for one signal

	mu    sync.Mutex
	items []func()
}

func (q *queue) add(work func()) {
	q.mu.Lock()
	q.items = append(q.items, work)
	q.mu.Unlock()
	signal(q.wake)
}

// addAndWait reports whether work ran before stop was closed.
func (q *queue) addAndWait(stop <-chan struct{}, work func()) bool {
	done := make(chan struct{})
	q.add(func() {
		work()
		close(done)
	})
	select {
	case <-done:
		return true
	case <-stop:
		return false
	}
}

// run does the work in order until stop is closed.
func (q *queue) run(stop <-chan struct{}) {
	for {
		select {
		case <-q.wake:
		case <-stop:
			return
		}
		q.mu.Lock()
		items := q.items
		q.items = nil
		q.mu.Unlock()
		for _, work := range items {
			if closed(stop) {
				return
			}
			work()
		}
	}
}

// signal fills c, which has room for one, unless it is full.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
