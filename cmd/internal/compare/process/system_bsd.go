//go:build unix && !linux

package process

import (
	"errors"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// Cores lists the cores that processes can be pinned to.
func Cores() ([]int, error) { return nil, errors.New("not supported on " + runtime.GOOS) }

func start(cmd *exec.Cmd, _ []int) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd.Start()
}

func groupUsage(leader int) (Usage, error) {
	table, err := exec.Command("ps", "-A", "-o", "pgid=", "-o", "rss=", "-o", "time=").Output()
	if err != nil {
		return Usage{}, err
	}
	return sumGroup(string(table), leader)
}

// Hardware names the processor and gives the memory in bytes, where known.
func Hardware() (processor string, memory int64) {
	sysctl := func(name string) string {
		value, _ := exec.Command("sysctl", "-n", name).Output()
		return strings.TrimSpace(string(value))
	}
	memory, _ = strconv.ParseInt(sysctl("hw.memsize"), 10, 64)
	return sysctl("machdep.cpu.brand_string"), memory
}

// FreeMemory returns 0, for not known.
func FreeMemory() int64 { return 0 }
