// Package process owns the servers and generators that a comparison starts:
// pinning them to cores, reading their CPU time and memory, and ending them
// together with their children.
package process

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"time"
)

const (
	// stopGrace is how long a process has between SIGTERM and SIGKILL.
	stopGrace = 3 * time.Second
	// tailSize bounds the output kept for explaining a failure.
	tailSize = 4 << 10
)

// Spec describes a process to start.
type Spec struct {
	Args  []string
	Dir   string
	Env   []string // added to this process's environment
	Cores []int    // empty for no pinning
	// Stdin, Stdout and Stderr are optional. Output that has no file goes to Tail.
	Stdin, Stdout, Stderr *os.File
}

// Usage is what a process and its children have consumed so far.
type Usage struct {
	CPU          time.Duration
	Resident     int64 // bytes
	PeakResident int64 // bytes
}

func (u *Usage) add(other Usage) {
	u.CPU += other.CPU
	u.Resident += other.Resident
	u.PeakResident += other.PeakResident
}

// A Process leads a process group of its own, so that Ctrl-C reaches only the
// comparison, which then decides how everything ends.
type Process struct {
	Tail Tail

	cmd  *exec.Cmd
	done chan struct{}
	err  error // set before done is closed
	stop sync.Once
}

// Start starts a process. The caller must Stop it.
func Start(spec Spec) (*Process, error) {
	p := &Process{cmd: exec.Command(spec.Args[0], spec.Args[1:]...), done: make(chan struct{})}
	p.cmd.Dir = spec.Dir
	p.cmd.Env = append(p.cmd.Environ(), spec.Env...)
	p.cmd.Stdout, p.cmd.Stderr = p.sink(spec.Stdout), p.sink(spec.Stderr)
	if spec.Stdin != nil {
		p.cmd.Stdin = spec.Stdin
	}
	// A child that outlives the leader holds the output pipe open.
	p.cmd.WaitDelay = 100 * time.Millisecond
	if err := start(p.cmd, spec.Cores); err != nil {
		return nil, err
	}
	go func() {
		p.err = p.cmd.Wait()
		if errors.Is(p.err, exec.ErrWaitDelay) {
			p.err = nil
		}
		close(p.done)
	}()
	return p, nil
}

func (p *Process) sink(file *os.File) io.Writer {
	if file != nil {
		return file
	}
	return &p.Tail
}

// Done is closed when the process has exited.
func (p *Process) Done() <-chan struct{} { return p.done }

// Wait returns the error that the process exits with.
func (p *Process) Wait() error {
	<-p.done
	return p.err
}

// Usage reads the consumption of the whole group. Once the process has
// exited, only its CPU time is known.
func (p *Process) Usage() (Usage, error) {
	usage, err := groupUsage(p.cmd.Process.Pid)
	if err == nil {
		return usage, nil
	}
	select {
	case <-p.done:
		return Usage{CPU: p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime()}, nil
	case <-time.After(time.Second): // long enough for Wait to reap a process that has just gone
		return Usage{}, err
	}
}

// Stop asks the group to end, waits for the leader, and kills whatever is left.
func (p *Process) Stop() {
	p.stop.Do(func() {
		terminate(p.cmd.Process)
		select {
		case <-p.done:
		case <-time.After(stopGrace):
		}
		kill(p.cmd.Process)
		<-p.done
	})
}

// A Tail keeps the end of what is written to it.
type Tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *Tail) Write(data []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, data[max(0, len(data)-tailSize):]...)
	t.text = t.text[max(0, len(t.text)-tailSize):]
	return len(data), nil
}

func (t *Tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(strings.ToValidUTF8(string(t.text), "?"))
}
