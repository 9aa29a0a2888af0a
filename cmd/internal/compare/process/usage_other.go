//go:build !linux

package process

import (
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

// groupUsage adds up the leader and its descendants. These systems know no peak,
// so the peak is the present figure.
func groupUsage(leader int) (Usage, error) {
	root, err := process.NewProcess(int32(leader))
	if err != nil {
		return Usage{}, err
	}
	return treeUsage(root)
}

func treeUsage(p *process.Process) (Usage, error) {
	times, err := p.Times()
	if err != nil {
		return Usage{}, err
	}
	memory, err := p.MemoryInfo()
	if err != nil {
		return Usage{}, err
	}
	total := Usage{
		CPU:      time.Duration((times.User + times.System) * float64(time.Second)),
		Resident: int64(memory.RSS), PeakResident: int64(memory.RSS),
	}
	children, _ := p.Children() // Having none may be an error.
	for _, child := range children {
		if used, err := treeUsage(child); err == nil {
			total.add(used)
		}
	}
	return total, nil
}
