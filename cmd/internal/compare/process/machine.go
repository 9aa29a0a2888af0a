package process

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/shirou/gopsutil/v4/cpu"
	"github.com/shirou/gopsutil/v4/mem"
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

// Hardware names the processor and gives the memory in bytes, where known.
func Hardware() (processor string, memory int64) {
	if all, err := cpu.Info(); err == nil && len(all) > 0 {
		processor = all[0].ModelName
	}
	if stats, err := mem.VirtualMemory(); err == nil {
		memory = int64(stats.Total)
	}
	return processor, memory
}

// FreeMemory returns the bytes that can be taken without swapping, or 0 if that is not known.
func FreeMemory() int64 {
	stats, err := mem.VirtualMemory()
	if err != nil {
		return 0
	}
	return int64(stats.Available)
}
