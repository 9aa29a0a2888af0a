package jetstream

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/nats-io/nats-server/v2/server"

	"github.com/godwit/godwit/cmd/internal/broker/provider"
)

const (
	// stopTimeout is how long a stop waits for a disk that does not answer.
	stopTimeout = 10 * time.Second
	// watchInterval is the time between checks of the store.
	watchInterval = 250 * time.Millisecond
	// restartPause keeps a fault that persists from restarting the server in a loop.
	restartPause = time.Second
	// maxPayload is above the largest request that any flag allows, so that a
	// message can still be parked after that flag has been lowered.
	maxPayload = 17 << 20
)

var errNoSpace = fmt.Errorf("its volume is full: %w", syscall.ENOSPC)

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

// An instance is one run of the server.
type instance struct {
	server *server.Server
	budget *budget
	damage *damage
	// failure is the first fatal error that the server logged.
	failure atomic.Pointer[string]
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

func (e *Embedded) launchLocked() error {
	if err := e.claimLocked(); err != nil {
		return err
	}
	if err := checkWritable(e.Dir); err != nil {
		return err
	}
	if _, err := e.budget.measure(e.Dir); err != nil {
		return err
	}
	if e.budget.read().volume.free < startRoom {
		return errNoSpace
	}
	if err := checkConsumers(e.Dir); err != nil {
		return err
	}
	if err := dropCorruptStates(e.Dir, e.Logger); err != nil {
		return err
	}
	stoppedCleanly := takeStopMark(e.Dir)
	if err := checkBlocks(e.Dir, stoppedCleanly); err != nil {
		return err
	}
	suspended, err := suspendMaxAges(e.Dir)
	if err != nil {
		return err
	}
	s, err := server.NewServer(&server.Options{
		ServerName: "godwit-broker", DontListen: true, NoSigs: true, MaxPayload: maxPayload,
		JetStream: true, StoreDir: e.Dir, SyncInterval: e.SyncInterval, SyncAlways: e.SyncInterval == 0,
		JetStreamMaxStore: unlimited,
	})
	if err != nil {
		return err
	}
	run := &instance{server: s, budget: e.budget}
	failed := func(text string) { run.failure.CompareAndSwap(nil, &text) }
	missed := func(text string) {
		// After a crash it is normal for the index to be out of date.
		if stoppedCleanly {
			_ = keepEvidence(e.Dir, "missing-block.txt", []byte(text+"\n")) // The log has it too.
		}
	}
	s.SetLogger(serverLog{log: e.Logger.With("component", "nats-server"), failed: failed, missed: missed}, false, false)
	// Without a port, Start returns when it has either finished or given up.
	s.Start()
	err = run.check()
	if err == nil {
		run.damage, err = surveyDamage(s, e.Dir)
	}
	if err == nil {
		err = run.resumeMaxAges(suspended)
	}
	if err != nil {
		run.stop()
		return err
	}
	e.Logger.Info("started the embedded broker", "dir", e.Dir)
	e.running.Store(run)
	return nil
}

func (run *instance) check() error {
	if failure := run.failure.Load(); failure != nil {
		return errors.New(*failure)
	}
	if !run.server.JetStreamEnabled() {
		return errors.New("JetStream has stopped; see the proxy's log")
	}
	return nil
}

func (run *instance) stop() {
	run.server.Shutdown()
	run.server.WaitForShutdown()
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

// reportLocked brings the condition up to date, and logs a change of state.
func (e *Embedded) reportLocked() {
	now := e.assessLocked()
	before := e.Condition()
	e.condition.Store(&now)
	switch now.State {
	case before.State:
	case provider.StoreOK:
		e.Logger.Info("the embedded store has recovered", "dir", e.Dir)
	default:
		e.Logger.Error("the embedded store is "+string(now.State), "dir", e.Dir, "detail", now.Detail)
	}
}

func (e *Embedded) assessLocked() provider.StoreCondition {
	if e.fault != nil {
		state := provider.StoreDamaged
		// The server's own errors arrive as text.
		if strings.Contains(e.fault.Error(), syscall.ENOSPC.Error()) {
			state = provider.StoreFull
		} else if checkWritable(e.Dir) != nil {
			state = provider.StoreReadOnly
		}
		return provider.StoreCondition{State: state, Detail: e.fault.Error()}
	}
	space := e.budget.read()
	if err := layBallast(e.Dir, space.volume); err != nil {
		e.Logger.Debug("cannot set space aside for draining", "error", err)
	}
	if findings := e.running.Load().damage.findings; len(findings) > 0 {
		return provider.StoreCondition{State: provider.StoreDamaged, Detail: strings.Join(findings, "; ")}
	}
	if evidence := describeEvidence(e.Dir); evidence != "" {
		return provider.StoreCondition{State: provider.StoreDamaged, Detail: evidence}
	}
	if space.full != "" {
		return provider.StoreCondition{State: provider.StoreFull, Detail: space.full}
	}
	return provider.StoreCondition{State: provider.StoreOK}
}

// Condition returns the store's condition as of the last check.
func (e *Embedded) Condition() provider.StoreCondition {
	if condition := e.condition.Load(); condition != nil {
		return *condition
	}
	return provider.StoreCondition{State: provider.StoreOK}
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
