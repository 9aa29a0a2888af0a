package process

import (
	"errors"
	"os"
	"os/exec"
	"strconv"
)

// Cores lists the cores that processes can be pinned to.
func Cores() ([]int, error) { return nil, errors.New("not supported on windows") }

// Shell returns the arguments that run a command line in the system's shell.
func Shell(line string) []string { return []string{"cmd", "/C", line} }

func start(cmd *exec.Cmd, _ []int) error { return cmd.Start() }

func terminate(leader *os.Process) {
	// The id of a process that has been waited for may belong to another by now.
	_ = leader.WithHandle(func(uintptr) {
		_ = exec.Command("taskkill", "/F", "/T", "/PID", strconv.Itoa(leader.Pid)).Run()
	})
}

func kill(leader *os.Process) { _ = leader.Kill() }
