package compare

import (
	"fmt"

	"github.com/godwit/godwit/cmd/internal/compare/process"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// A placement is where a round's processes run. Empty lists mean anywhere.
type placement struct {
	server, generator []int
	shared            bool
}

func (r *runner) findCores() {
	var err error
	r.cores, err = process.Cores()
	if err != nil {
		r.note("pinning is unavailable (%v), so servers and generators share all cores", err)
	}
}

// checkQuota warns of a container's CPU limit, which pinning cannot see.
func (r *runner) checkQuota() {
	machine := &r.record.Machine
	machine.Quota = r.quota()
	if 0 < machine.Quota && machine.Quota < float64(machine.Cores) {
		r.note("a CPU quota allows %.3g of the %d cores; server and generator are paused when they reach it, which distorts calls/s and latency",
			machine.Quota, machine.Cores)
	}
}

// place gives the server the first cores and the generator the rest, or the
// same ones if there is no rest. A client that holds its own server gets the server's.
func (j *job) place() (placement, error) {
	if len(j.cores) == 0 {
		return placement{shared: true}, nil
	}
	n := j.scenario.Cores
	if n == 0 {
		n = max(1, len(j.cores)/2)
	}
	switch {
	case n > len(j.cores):
		return placement{}, &result.Failure{NotRun: true, Reason: fmt.Sprintf("needs %d cores, and this machine has %d", n, len(j.cores))}
	case j.entry.Start == nil:
		return placement{generator: j.cores[:n], shared: true}, nil
	case n == len(j.cores):
		j.note("in %s, the server has every core, so the generator shares them", j.scenario.Group)
		return placement{server: j.cores, generator: j.cores, shared: true}, nil
	}
	return placement{server: j.cores[:n], generator: j.cores[n:]}, nil
}
