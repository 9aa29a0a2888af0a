package broker

import (
	"context"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/shirou/gopsutil/v4/process"

	"github.com/godwit/godwit/cmd/internal/container"
)

const (
	unknown      = -1
	loadInterval = 5 * time.Second
	loadSamples  = int(time.Minute / loadInterval)
)

// availability is the unused share of each resource, or unknown.
type availability struct{ cpu, memory float32 }

type loadSample struct {
	at         time.Time
	cpuSeconds float64
	resident   float64
}

// capacity is what the process may use. Memory is 0 when nothing limits it.
type capacity struct{ cores, memory float64 }

// watchLoad keeps the last minute's availability up to date.
func watchLoad(ctx context.Context, into *atomic.Pointer[availability]) {
	self := process.Process{Pid: int32(os.Getpid())}
	var samples []loadSample
	for ok := true; ok; ok = sleep(ctx, loadInterval) {
		times, timesErr := self.Times()
		memory, memoryErr := self.MemoryInfo()
		if timesErr != nil || memoryErr != nil {
			continue
		}
		samples = append(samples, loadSample{at: time.Now(), cpuSeconds: times.User + times.System, resident: float64(memory.RSS)})
		samples = samples[max(len(samples)-loadSamples-1, 0):]
		into.Store(available(samples, newCapacity(container.Cores(), container.Memory())))
	}
}

func available(samples []loadSample, limit capacity) *availability {
	a := &availability{cpu: unknown, memory: unknown}
	first, last := samples[0], samples[len(samples)-1]
	if elapsed := last.at.Sub(first.at).Seconds(); elapsed > 0 {
		a.cpu = unused((last.cpuSeconds-first.cpuSeconds)/elapsed, limit.cores)
	}
	if limit.memory > 0 {
		var total float64
		for _, sample := range samples {
			total += sample.resident
		}
		a.memory = unused(total/float64(len(samples)), limit.memory)
	}
	return a
}

func unused(used, limit float64) float32 { return float32(max(1-used/limit, 0)) }

// newCapacity takes a container's limits, which are 0 where it has none.
func newCapacity(quota float64, memory uint64) capacity {
	c := capacity{cores: float64(runtime.NumCPU()), memory: float64(memory)}
	if quota > 0 {
		c.cores = min(c.cores, quota)
	}
	if goLimit := debug.SetMemoryLimit(-1); memory == 0 && goLimit < math.MaxInt64 {
		c.memory = float64(goLimit)
	}
	return c
}
