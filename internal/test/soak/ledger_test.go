package soak

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/godwit/godwit"
)

// patience is how long anything may take on the busiest machine.
const patience = 2 * time.Minute

// maxReported keeps one fault from filling the log.
const maxReported = 30

// A ledger counts what happened and reports what should not have.
type ledger struct {
	t *testing.T

	mu       sync.Mutex
	counts   map[string]int
	failures int
}

func (l *ledger) count(event string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.counts[event]++
}

func (l *ledger) total(event string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.counts[event]
}

func (l *ledger) failf(format string, args ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.failures++; l.failures <= maxReported {
		l.t.Errorf(format, args...)
	}
}

// eventually fails unless check comes to return nil.
func (l *ledger) eventually(check func() error) {
	for deadline := time.Now().Add(patience); ; time.Sleep(5 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			l.failf("%v", err)
			return
		}
	}
}

// awaitRest wants a server without calls to have given back every slot and byte.
func (l *ledger) awaitRest(name string, server *godwit.Server) {
	l.eventually(func() error {
		s := server.Snapshot()
		busy := slices.ContainsFunc(s.Connections, func(c godwit.ConnSnapshot) bool { return c.Streams > 0 || c.QueuedBytes > 0 })
		if busy || s.BufferedBytes != 0 || s.Workers != s.IdleWorkers {
			return fmt.Errorf("the %s server has no calls and is not at rest: %+v", name, s)
		}
		return nil
	})
	if panics := server.Snapshot().Panics; panics > 0 {
		l.failf("%d handlers of the %s server panicked", panics, name)
	}
}

// forbidLeaks wants the test to end with the goroutines and descriptors that it has now.
func (l *ledger) forbidLeaks() {
	goroutines, descriptors := goleak.IgnoreCurrent(), l.descriptors()
	l.t.Cleanup(func() {
		l.eventually(func() error { return goleak.Find(goroutines) })
		l.eventually(func() error {
			if now := l.descriptors(); now > descriptors {
				return fmt.Errorf("%d descriptors are open; there were %d", now, descriptors)
			}
			return nil
		})
	})
}

// descriptors returns zero on a system that does not list them.
func (l *ledger) descriptors() int {
	open, err := os.ReadDir("/dev/fd")
	if err != nil && runtime.GOOS == "linux" {
		l.failf("%v", err)
	}
	return len(open)
}

func liveBytes() int64 {
	runtime.GC()
	runtime.GC() // empties the pools
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}
