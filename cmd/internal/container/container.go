// Package container reads the limits that a control group puts on this process.
package container

import (
	"os"
	"runtime"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"go.uber.org/automaxprocs/maxprocs"
)

// cores is read while the program starts, because reading it changes the
// environment and GOMAXPROCS for a moment. GOMAXPROCS cannot stand in for it:
// the runtime rounds a quota up, and to at least 2.
var cores = readCores()

// Cores returns how many cores' worth of time the process could use when it
// started, or 0 if it had no limit.
func Cores() float64 { return cores }

func readCores() float64 {
	// The library reads the quota only to set GOMAXPROCS, and only if the user has not.
	if chosen, ok := os.LookupEnv("GOMAXPROCS"); ok {
		_ = os.Unsetenv("GOMAXPROCS")
		defer os.Setenv("GOMAXPROCS", chosen) //nolint:errcheck // the name and value were valid a moment ago
	} else {
		defer runtime.SetDefaultGOMAXPROCS()
	}
	quota := 0.0
	_, _ = maxprocs.Set(maxprocs.RoundQuotaFunc(func(allowed float64) int { // An unreadable quota is none.
		quota = allowed
		return runtime.GOMAXPROCS(0)
	}))
	return quota
}

// Memory returns the bytes that the process may use, or 0 if it has no limit.
func Memory() uint64 {
	limit, _ := memlimit.FromCgroup() // An unreadable limit is none.
	return limit
}
