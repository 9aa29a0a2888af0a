package process

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Cores lists the cores that processes can be pinned to.
func Cores() ([]int, error) {
	var allowed unix.CPUSet
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	// A sandbox may allow reading the mask but not setting it.
	if err := unix.SchedSetaffinity(0, &allowed); err != nil {
		return nil, err
	}
	var cores []int
	for core := 0; len(cores) < allowed.Count(); core++ {
		if allowed.IsSet(core) {
			cores = append(cores, core)
		}
	}
	return cores, nil
}

// start pins the forking thread, whose mask the child inherits. Pinning the
// child afterwards would be too late: runtimes size themselves as they start.
func start(cmd *exec.Cmd, cores []int) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	if len(cores) == 0 {
		return cmd.Start()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var original, pinned unix.CPUSet
	if err := unix.SchedGetaffinity(0, &original); err != nil {
		return err
	}
	for _, core := range cores {
		pinned.Set(core)
	}
	if err := unix.SchedSetaffinity(0, &pinned); err != nil {
		return fmt.Errorf("pinning to cores %v: %w", cores, err)
	}
	defer unix.SchedSetaffinity(0, &original) //nolint:errcheck // the mask was valid a moment ago
	return cmd.Start()
}

func groupUsage(leader int) (Usage, error) {
	// The leader is read first, because finding the others takes a while.
	total, err := usage(leader)
	if err != nil {
		return Usage{}, err
	}
	all, err := procfs.AllProcs()
	if err != nil {
		return Usage{}, err
	}
	for _, p := range all {
		pid := p.PID
		if pid == leader {
			continue
		}
		if group, err := unix.Getpgid(pid); err != nil || group != leader {
			continue
		}
		if member, err := usage(pid); err == nil {
			total.add(member)
		}
	}
	return total, nil
}

func usage(pid int) (Usage, error) {
	// This is clock_getcpuclockid(3). It counts nanoseconds, where
	// /proc/PID/stat counts ticks of 10 ms.
	const schedulerClock = 2
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &cpu); err != nil {
		return Usage{}, fmt.Errorf("reading the CPU time of process %d: %w", pid, err)
	}
	used := Usage{CPU: time.Duration(cpu.Nano())}
	// A process that has just exited has a CPU time but no memory. gopsutil does not give the peak.
	status, err := readStatus(pid)
	if err != nil && !errors.Is(err, os.ErrNotExist) && !errors.Is(err, unix.ESRCH) {
		return Usage{}, err
	}
	used.Resident, used.PeakResident = int64(status.VmRSS), int64(status.VmHWM)
	return used, nil
}

func readStatus(pid int) (procfs.ProcStatus, error) {
	p, err := procfs.NewProc(pid)
	if err != nil {
		return procfs.ProcStatus{}, err
	}
	return p.NewStatus()
}
