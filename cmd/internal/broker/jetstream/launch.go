package jetstream

import (
	"errors"
	"fmt"
	"sync/atomic"
	"syscall"

	"github.com/nats-io/nats-server/v2/server"
)

// maxPayload is above the largest request that any flag allows, so that a
// message can still be parked after that flag has been lowered.
const maxPayload = 17 << 20

var errNoSpace = fmt.Errorf("its volume is full: %w", syscall.ENOSPC)

// An instance is one run of the server.
type instance struct {
	server *server.Server
	budget *budget
	damage *damage
	// failure is the first fatal error that the server logged.
	failure atomic.Pointer[string]
}

// launchLocked checks the directory, and starts a server on it.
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
