//go:build unix

package process

import (
	"os"
	"syscall"
)

// Shell returns the arguments that run a command line in the system's shell.
func Shell(line string) []string { return []string{"sh", "-c", line} }

// Both signals fail only when the group is already gone.

func terminate(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGTERM) }

func kill(leader *os.Process) { _ = syscall.Kill(-leader.Pid, syscall.SIGKILL) }
