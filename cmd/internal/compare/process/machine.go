package process

import (
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"go.uber.org/automaxprocs/maxprocs"
)

// CoreTime is how some cores have spent their time since the machine started.
type CoreTime struct {
	// Busy counts every process, and what a hypervisor gave to other machines.
	// It leaves out interrupts, most of which a benchmark's own traffic causes.
	Busy  time.Duration
	Cores int
}

// ReadCoreTime adds up the given cores, or all if none is given. It returns
// zero where the system does not tell.
func ReadCoreTime(cores []int) CoreTime {
	all, _ := cpu.Times(true) // without them there is nothing to warn of
	var total CoreTime
	for _, times := range all {
		core, _ := strconv.Atoi(strings.TrimPrefix(times.CPU, "cpu"))
		if len(cores) > 0 && !slices.Contains(cores, core) {
			continue
		}
		total.Cores++
		total.Busy += time.Duration((times.User + times.Nice + times.System + times.Steal) * float64(time.Second))
	}
	return total
}

// Quota returns how many cores' worth of time this process's control group may
// use, or 0 if it has no limit. It changes the environment for a moment, so
// nothing may start a process meanwhile.
func Quota() float64 {
	// The library reads the quota only to set GOMAXPROCS, and only if the user has not.
	if chosen, ok := os.LookupEnv("GOMAXPROCS"); ok {
		_ = os.Unsetenv("GOMAXPROCS")
		defer os.Setenv("GOMAXPROCS", chosen) //nolint:errcheck // the name and value were valid a moment ago
	}
	quota := 0.0
	_, _ = maxprocs.Set(maxprocs.RoundQuotaFunc(func(cores float64) int { // an unreadable quota is none
		quota = cores
		return runtime.GOMAXPROCS(0)
	}))
	return quota
}
