package process

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/sys/windows"
)

// Cores lists the cores that processes can be pinned to.
func Cores() ([]int, error) { return nil, errors.New("not supported on windows") }

// Shell returns the arguments that run a command line in the system's shell.
func Shell(line string) []string { return []string{"cmd", "/C", line} }

// Hardware names the processor and gives the memory in bytes, where known.
func Hardware() (processor string, memory int64) { return os.Getenv("PROCESSOR_IDENTIFIER"), 0 }

func start(cmd *exec.Cmd, _ []int) error { return cmd.Start() }

// groupUsage reads the leader's CPU time alone: Windows has no process groups.
func groupUsage(leader int) (Usage, error) {
	handle, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, uint32(leader))
	if err != nil {
		return Usage{}, err
	}
	defer windows.CloseHandle(handle) //nolint:errcheck // the handle was only read
	var created, exited, kernel, user windows.Filetime
	if err := windows.GetProcessTimes(handle, &created, &exited, &kernel, &user); err != nil {
		return Usage{}, err
	}
	ticks := func(t windows.Filetime) int64 { return int64(t.HighDateTime)<<32 | int64(t.LowDateTime) }
	return Usage{CPU: time.Duration(ticks(kernel)+ticks(user)) * 100}, nil
}

func terminate(leader *os.Process) {
	// The id of a process that has been waited for may belong to another by now.
	_ = leader.WithHandle(func(uintptr) {
		_ = exec.Command("taskkill", "/F", "/T", "/PID", strconv.Itoa(leader.Pid)).Run()
	})
}

func kill(leader *os.Process) { _ = leader.Kill() }

// FreeMemory returns 0, for not known.
func FreeMemory() int64 { return 0 }
