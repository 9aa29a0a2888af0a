package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	// stopTimeout is how long a stop waits for a disk that does not answer.
	stopTimeout = 10 * time.Second
	// watchInterval is the time between checks of the store.
	watchInterval = 250 * time.Millisecond
	// restartPause keeps a fault that persists from restarting the server in a loop.
	restartPause = time.Second
)

// Embedded is a single JetStream server inside the process, with no port. It
// starts on first use, so a proxy that never needs it touches no disk. A stream
// that has failed one write takes no more, so after such a failure the server is
// stopped, and started again once the directory can be written.
type Embedded struct {
	Dir string
	// SyncInterval is the time between fsyncs; zero syncs before every confirm.
	SyncInterval time.Duration
	// MaxSize bounds the bytes of stored messages; zero leaves that to the volume.
	MaxSize int64
	Logger  *slog.Logger

	// measure stands in for measureVolume in tests.
	measure func(dir string) (volume, error)

	running   atomic.Pointer[instance]
	condition atomic.Pointer[provider.StoreCondition]

	// mu guards the fields below, and is held to start or stop a server.
	mu     sync.Mutex
	closed bool
	lock   *flock.Flock
	budget *budget
	// stopWatching is nil until the watcher starts.
	stopWatching context.CancelFunc
	// fault is why no server is running, and faultTime is when that was found.
	fault     error
	faultTime time.Time
}

// start returns the running server. A start that outlasts the context goes on,
// for a later call to find.
func (e *Embedded) start(ctx context.Context) (*instance, error) {
	var run *instance
	done := make(chan error, 1)
	go func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		err := e.ensureLocked()
		run = e.running.Load()
		done <- err
	}()
	select {
	case err := <-done:
		return run, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (e *Embedded) ensureLocked() error {
	switch {
	case e.closed:
		return errors.New("it has been closed")
	case e.running.Load() != nil:
		return nil
	case e.fault != nil && time.Since(e.faultTime) < restartPause:
		return e.fault
	}
	err := e.launchLocked()
	// A directory that is not this proxy's store says nothing of its health.
	foreign := e.lock == nil && (!holdsStore(e.Dir) || checkWritable(e.Dir) == nil)
	if foreign {
		return err
	}
	e.fault = err
	e.faultTime = time.Now()
	e.reportLocked()
	if e.stopWatching == nil {
		ctx, cancel := context.WithCancel(context.Background())
		e.stopWatching = cancel
		go e.watch(ctx)
	}
	return err
}

func (e *Embedded) claimLocked() error {
	if e.lock != nil {
		return nil
	}
	lock, err := claimDirectory(e.Dir)
	if err != nil {
		return err
	}
	e.lock = lock
	e.budget = &budget{dir: e.Dir, limit: cmp.Or(e.MaxSize, unlimited), measure: e.measure, stored: e.stored}
	if e.measure == nil {
		e.budget.measure = measureVolume
	}
	return nil
}

func (e *Embedded) stored() int64 {
	run := e.running.Load()
	if run == nil {
		return 0
	}
	return int64(run.server.GlobalAccount().JetStreamUsage().Store)
}

func (e *Embedded) watch(ctx context.Context) {
	ticker := time.NewTicker(watchInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			e.tend()
		case <-ctx.Done():
			return
		}
	}
}

// tend stops a server that cannot write, which fails the publishes that it would
// never answer, and starts one that was stopped.
func (e *Embedded) tend() {
	e.mu.Lock()
	defer e.mu.Unlock()
	run := e.running.Load()
	if run == nil {
		_ = e.ensureLocked() // The condition has the error.
		return
	}
	e.fault = cmp.Or(checkWritable(e.Dir), run.check())
	if e.fault != nil {
		e.faultTime = time.Now()
		e.running.Store(nil)
	}
	e.reportLocked()
	if e.fault != nil {
		run.stop()
	}
}

// Close stops the server, if it is running, and syncs its files.
func (e *Embedded) Close() error {
	done := make(chan error, 1)
	go func() { done <- e.shutDown() }()
	select {
	case err := <-done:
		return err
	case <-time.After(stopTimeout):
		return fmt.Errorf("the embedded broker did not stop in %v; it will check %s when it next starts", stopTimeout, e.Dir)
	}
}

func (e *Embedded) shutDown() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	if e.stopWatching != nil {
		e.stopWatching()
	}
	if run := e.running.Swap(nil); run != nil {
		run.stop()
		// On a volume with no space the server may not have saved its indexes.
		if run.failure.Load() == nil && e.budget.read().volume.free >= startRoom {
			leaveStopMark(e.Dir)
		}
	}
	if e.lock == nil {
		return nil
	}
	return e.lock.Close()
}
