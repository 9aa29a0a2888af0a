package broker

import (
	"context"
	"io/fs"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/prometheus/procfs"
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

// watchLoad keeps the last minute's availability up to date. Without /proc it
// stays unknown.
func watchLoad(ctx context.Context, into *atomic.Pointer[availability]) {
	self, err := procfs.Self()
	if err != nil {
		return
	}
	var samples []loadSample
	for ok := true; ok; ok = sleep(ctx, loadInterval) {
		stat, err := self.Stat()
		if err != nil {
			continue
		}
		samples = append(samples, loadSample{at: time.Now(), cpuSeconds: stat.CPUTime(), resident: float64(stat.ResidentMemory())})
		samples = samples[max(len(samples)-loadSamples-1, 0):]
		into.Store(available(samples, readCapacity(os.DirFS("/sys/fs/cgroup"))))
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

// readCapacity reads a container's limits, under cgroup v2 or v1.
func readCapacity(cgroup fs.FS) capacity {
	c := capacity{cores: float64(runtime.NumCPU())}
	quota, period := readNumber(cgroup, "cpu.max", 0), readNumber(cgroup, "cpu.max", 1)
	if period == 0 {
		quota, period = readNumber(cgroup, "cpu/cpu.cfs_quota_us", 0), readNumber(cgroup, "cpu/cpu.cfs_period_us", 0)
	}
	if quota > 0 && period > 0 {
		c.cores = min(c.cores, quota/period)
	}
	// cgroup v1 and the Go runtime spell "no limit" as a number near 2^63.
	const unlimited = math.MaxInt64 / 2
	for _, limit := range []float64{
		readNumber(cgroup, "memory.max", 0),
		readNumber(cgroup, "memory/memory.limit_in_bytes", 0),
		float64(debug.SetMemoryLimit(-1)),
	} {
		if limit > 0 && limit < unlimited {
			c.memory = limit
			break
		}
	}
	return c
}

// readNumber returns 0 for a field that is missing or says "max".
func readNumber(dir fs.FS, name string, field int) float64 {
	text, _ := fs.ReadFile(dir, name)
	fields := strings.Fields(string(text))
	if field >= len(fields) {
		return 0
	}
	n, _ := strconv.ParseFloat(fields[field], 64)
	return n
}
