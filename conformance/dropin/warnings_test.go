package dropin_test

import (
	"strings"
	"sync"
)

// warnings is given all that grpclog writes as a warning or worse.
var warnings warningLog

// A warningLog keeps Godwit's lines, and drops grpc-go's own.
type warningLog struct {
	mu    sync.Mutex
	lines []string
}

func (w *warningLog) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if strings.Contains(string(line), "godwit: ") {
		w.lines = append(w.lines, string(line))
	}
	return len(line), nil
}

// take returns the lines since it was last called.
func (w *warningLog) take() []string {
	w.mu.Lock()
	defer w.mu.Unlock()
	lines := w.lines
	w.lines = nil
	return lines
}

func (r *run) expectOneWarning(cause string) {
	r.Helper()
	lines := warnings.take()
	if len(lines) != 1 || !strings.Contains(lines[0], "WARNING") || !strings.Contains(lines[0], cause) {
		r.Errorf("got %q, want one warning that names %s", lines, cause)
	}
}

func (r *run) expectCause(err error, cause string) {
	r.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		r.Errorf("got %v, want an error that names %s", err, cause)
	}
}
