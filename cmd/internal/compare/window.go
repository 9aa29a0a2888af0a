package compare

import (
	"cmp"
	"context"
	"errors"
	"os/exec"
	"sync"
	"time"

	"github.com/godwit/godwit/cmd/internal/compare/process"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/load/config"
)

const (
	// overtime is how long a generator may outlast its warm-up and duration.
	overtime = 2 * time.Minute
	// countedRunLimit bounds a run that ends after a number of calls, not a time.
	countedRunLimit = time.Hour
	// minHeapCoverage is the share of a window from which its allocations are still estimated.
	minHeapCoverage = 0.5
	// minDisturbanceWindow is long enough to measure with the kernel's ticks of 10 ms.
	minDisturbanceWindow = 200 * time.Millisecond
	// exitNotRun is a client's way to say that the machine is too small for a
	// scenario, and a build's that the machine lacks its toolchain.
	exitNotRun = 77
)

// A window is the part of a round that counts. A generator marks its start
// and its end by printing a line; without them it is the generator's whole life.
type window struct {
	job               *job
	server, generator *process.Process // server is nil if the client holds it
	pprof             *endpoint        // nil if there is none
	capture           *capture         // nil unless this round profiles
	cores             []int            // of server and generator; empty for all

	ready       process.Usage // of the server, before any load
	first, last reading
	marked      bool
	fetches     sync.WaitGroup // of heap readings
}

// A reading is every counter at one moment.
type reading struct {
	at             time.Time
	server, client process.Usage
	machine        process.CoreTime
	heap           <-chan heapReading // nil before a server has started
}

// A heapReading comes apart from its reading, because a server under load may
// answer late, and the window's other end must not wait for it.
type heapReading struct {
	heapCounters
	at time.Time
}

func (w *window) length() time.Duration { return max(w.last.at.Sub(w.first.at), 1) }

func (w *window) read(ctx context.Context) (r reading, err error) {
	r.at = time.Now()
	r.machine = process.ReadCoreTime(w.cores)
	if w.server != nil {
		r.server, err = w.server.Usage()
		if err != nil {
			return r, err
		}
	}
	if w.generator != nil {
		r.client, err = w.generator.Usage()
		if err != nil {
			return r, err
		}
	}
	heap := make(chan heapReading, 1)
	w.fetches.Go(func() { heap <- heapReading{w.pprof.counters(ctx, w.capture != nil), time.Now()} })
	r.heap = heap
	return r, nil
}

// watch runs the generator, takes the readings, and returns its standard output.
func (w *window) watch(ctx context.Context, g generator, c *config.Config, cores []int) ([]byte, error) {
	var err error
	if w.server != nil {
		w.first, err = w.read(ctx)
		if err != nil {
			return nil, err
		}
		w.ready = w.first.server
		w.fetches.Wait()
	}
	w.first.at = time.Now()
	w.first.machine = process.ReadCoreTime(w.cores)
	stdio, err := w.start(g, cores)
	if err != nil {
		return nil, err
	}
	defer stdio.close(w.generator)
	defer w.capture.wait()
	defer w.fetches.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if w.capture != nil && !w.capture.atMarker {
		w.capture.start(ctx, w.pprof)
	}

	limit := c.WarmUp + cmp.Or(c.MaxDuration, c.Duration, countedRunLimit) + overtime
	deadline := time.After(limit)
	var serverDone <-chan struct{}
	if w.server != nil {
		serverDone = w.server.Done()
	}
	for running := true; running && err == nil; {
		select {
		case <-stdio.started:
			w.marked = true
			w.first, err = w.read(ctx)
			w.capture.start(ctx, w.pprof)
		case <-stdio.stopped:
			w.last, err = w.read(ctx)
			w.fetches.Wait()
			w.capture.wait()
			_ = stdio.stdin.Close() // tells the generator that it may exit
		case <-stdio.drained:
			running = false
		case <-serverDone:
			err = failure(w.server, "the server died")
		case <-deadline:
			err = failure(w.generator, "the generator was still running after %v", limit)
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if err != nil {
		return nil, err
	}
	w.capture.wait()
	return stdio.output.Bytes(), w.finish(ctx)
}

func (w *window) finish(ctx context.Context) error {
	err := w.generator.Wait()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitNotRun {
		return &result.Failure{NotRun: true, Reason: cmp.Or(w.generator.Tail.String(), "the client declined the scenario")}
	}
	if err != nil {
		return failure(w.generator, "the generator failed: %v", err)
	}
	if w.last.at.IsZero() {
		w.last, err = w.read(ctx)
	}
	w.fetches.Wait()
	return err
}

// fill adds the readings to what the generator reported.
func (w *window) fill(round *result.Round, connections int) {
	round.Marked = w.marked
	round.Duration = cmp.Or(max(round.Duration, 0), w.length())
	round.ServerCPU = w.last.server.CPU - w.first.server.CPU
	round.ClientCPU = w.last.client.CPU - w.first.client.CPU
	round.Disturbance = w.disturbance(round.ServerCPU + round.ClientCPU)
	round.PeakMemory = w.last.client.PeakResident
	if w.server != nil {
		round.PeakMemory = w.last.server.PeakResident
		round.MemoryPerConnection = max(0, w.last.server.Resident-w.ready.Resident) / int64(connections)
	}
	if w.first.heap == nil {
		return
	}
	// A late first answer misses the window's start, so the rest stands for the whole.
	first, last := <-w.first.heap, <-w.last.heap
	covered := min(1, float64(w.last.at.Sub(first.at))/float64(w.length()))
	if first.Mallocs > 0 && last.Mallocs > 0 && covered >= minHeapCoverage {
		round.Allocations = int64(float64(last.Mallocs-first.Mallocs) / covered)
		round.AllocatedBytes = int64(float64(last.TotalAlloc-first.TotalAlloc) / covered)
	}
}

// disturbance returns the share of the window's cores that was not ours to use.
func (w *window) disturbance(ours time.Duration) float64 {
	cores := w.last.machine.Cores
	if cores == 0 || w.length() < minDisturbanceWindow {
		return 0
	}
	others := w.last.machine.Busy - w.first.machine.Busy - ours
	return max(0, float64(others)/float64(w.length())/float64(cores))
}
