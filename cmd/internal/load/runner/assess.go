package runner

import (
	"fmt"
	"runtime"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/result"
)

const (
	// A shorter run is mostly start-up, which says nothing about limits.
	shortestAssessed = 500 * time.Millisecond
	busyLimit        = 0.85 // of the generator's cores
	delayLimit       = 0.10 // of the run's length
)

// assess records what the run cost, and warns when its figures describe the
// generator more than the server.
func assess(r *result.Result, c *config.Config, cpu time.Duration, pace *pacer) {
	g := &r.Generator
	g.CPU, g.Cores = cpu, min(runtime.GOMAXPROCS(0), runtime.NumCPU())
	share := func(d time.Duration) float64 { return min(float64(d)/float64(max(r.Total, 1)), 1) }
	g.Busy = share(cpu / time.Duration(g.Cores))
	warn := func(format string, args ...any) { r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...)) }
	switch {
	case r.Total < shortestAssessed:
	case g.Busy >= busyLimit:
		g.Limited = true
		warn("the generator was the limit: it used %.0f%% of its CPU (cores: %d), so the server may be faster than this; give it more cores, or run it on several machines",
			100*g.Busy, g.Cores)
	case share(pace.overslept) >= delayLimit:
		g.Limited = true
		warn("the generator was the limit: it waited for a core for %.0f%% of the run and sent calls late; run it on a less busy machine",
			100*share(pace.overslept))
	case share(pace.blocked) >= delayLimit:
		remedy := "raise --concurrency or use --async"
		if c.Async {
			remedy = "raise --max-in-flight"
		}
		warn("for %.0f%% of the run a call was due and no worker was free; the due-time figures include that wait. If the server was not saturated, %s",
			100*share(pace.blocked), remedy)
	}
}
