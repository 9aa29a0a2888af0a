//go:build unix

package broker_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
)

// A volume is a small file system that a test can fill.
type volume struct {
	t      *testing.T
	dir    string
	filler *os.File
}

// mountVolume needs Linux with user namespaces, but no privilege. The mount
// belongs to a process that ends with the test, and is reached through /proc.
func mountVolume(t *testing.T, size int64) *volume {
	t.Helper()
	const script = `mount -t tmpfs -o "size=$1" tmpfs "$2" && echo mounted && exec cat`
	point, complaints := t.TempDir(), new(logBuffer)
	holder := &process{Cmd: exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", fmt.Sprint(size), point)}
	holder.Stderr = complaints
	_, err := holder.StdinPipe()
	check(t, err)
	out, err := holder.StdoutPipe()
	check(t, err)
	check(t, holder.Start())
	t.Cleanup(holder.kill)
	if _, err := bufio.NewReader(out).ReadString('\n'); err != nil {
		holder.kill()
		t.Fatalf("cannot mount a tmpfs in a user namespace: %s", complaints)
	}

	dir := fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, point)
	filler, err := os.OpenFile(filepath.Join(dir, "filler"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(t, err)
	t.Cleanup(func() { filler.Close() })
	return &volume{t: t, dir: dir, filler: filler}
}

// fill takes all the space that is free.
func (v *volume) fill() {
	block := make([]byte, 256<<10)
	for {
		_, err := v.filler.Write(block)
		if errors.Is(err, syscall.ENOSPC) {
			return
		}
		check(v.t, err)
	}
}

// free gives back what fill took.
func (v *volume) free() { check(v.t, v.filler.Truncate(0)) }
