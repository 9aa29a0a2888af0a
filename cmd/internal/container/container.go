// Package container reads the limits that a control group puts on this process.
package container

import (
	"os"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"go.uber.org/automaxprocs/maxprocs"
)

// Cores returns how many cores' worth of time the process may use, or 0 if it
// has no limit. It changes the environment for a moment, so nothing may start a
// process meanwhile. The quota is read afresh, since a container can be resized
// while it runs. GOMAXPROCS cannot stand in for it: the runtime rounds a quota up,
// and to at least 2.
func Cores() float64 {
	// The library reads the quota only to set GOMAXPROCS, and only if the user has not.
	if chosen, ok := os.LookupEnv("GOMAXPROCS"); ok {
		_ = os.Unsetenv("GOMAXPROCS")
		defer os.Setenv("GOMAXPROCS", chosen) //nolint:errcheck // the name and value were valid a moment ago
	} else {
		defer runtime.SetDefaultGOMAXPROCS()
	}
	quota := 0.0
	_, _ = maxprocs.Set(maxprocs.RoundQuotaFunc(func(cores float64) int { // An unreadable quota is none.
		quota = cores
		return runtime.GOMAXPROCS(0)
	}))
	return quota
}

// Memory returns the bytes that the process may use, or 0 if it has no limit.
func Memory() uint64 {
	limit, _ := memlimit.FromCgroup() // An unreadable limit is none.
	return limit
}
