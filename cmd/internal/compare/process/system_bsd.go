//go:build unix && !linux

package process

import (
	"errors"
	"os/exec"
	"runtime"
	"syscall"
)

// Cores lists the cores that processes can be pinned to.
func Cores() ([]int, error) { return nil, errors.New("not supported on " + runtime.GOOS) }

func start(cmd *exec.Cmd, _ []int) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return cmd.Start()
}
