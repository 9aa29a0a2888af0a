package load

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/runner"
)

// progress shows a run as it goes: in place on a terminal, line by line
// elsewhere. Failing to show it is no reason to stop, so writes go unchecked.
type progress struct {
	out      io.Writer
	live     bool
	terminal *os.File // nil unless out is one
	shown    bool     // a line is waiting to be overwritten
}

func newProgress(out io.Writer, mode string) *progress {
	p := &progress{out: out}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		p.terminal = file
	}
	p.live = mode == "always" || mode == "auto" && p.terminal != nil
	return p
}

// follow returns the observer of one run, or nil when nothing is shown.
func (p *progress) follow(label string, c *config.Config) func(runner.Snapshot) {
	if !p.live {
		return nil
	}
	calls, length := c.Limits()
	var last runner.Snapshot
	return func(s runner.Snapshot) {
		var done float64
		if calls > 0 {
			done = float64(s.Runs) / float64(calls)
		}
		if length > 0 {
			done = max(done, float64(s.Elapsed)/float64(length))
		}
		rate := float64(s.Calls-last.Calls) / (s.Elapsed - last.Elapsed).Seconds()
		last = s
		line := fmt.Sprintf("%s %3.0f%% %s  %d calls  %.0f/s  %d errors",
			label, 100*min(done, 1), s.Elapsed.Truncate(time.Second), s.Calls, rate, s.Errors)
		if s.Unmet > 0 {
			line += fmt.Sprintf("  %d unmet", s.Unmet)
		}
		if s.Recent != nil {
			line += fmt.Sprintf("  p50 %s  p99 %s", result.FormatDuration(s.Recent.P50), result.FormatDuration(s.Recent.P99))
		}
		if c.Workers.Kind != "const" {
			line += fmt.Sprintf("  %d workers", s.Workers)
		}
		p.show(strings.TrimPrefix(line, " "))
	}
}

func (p *progress) show(line string) {
	if p.terminal == nil {
		p.note("%s", line)
		return
	}
	// A line that wraps cannot be overwritten.
	if width, _, err := term.GetSize(int(p.terminal.Fd())); err == nil && width > 1 {
		line = line[:min(len(line), width-1)]
	}
	_, _ = fmt.Fprintf(p.out, "\r%s\x1b[K", line)
	p.shown = true
}

// note prints a line that stays.
func (p *progress) note(format string, args ...any) {
	p.clear()
	_, _ = fmt.Fprintf(p.out, format+"\n", args...)
}

func (p *progress) clear() {
	if p.shown {
		_, _ = io.WriteString(p.out, "\r\x1b[K")
		p.shown = false
	}
}
