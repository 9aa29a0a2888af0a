package daemon

import (
	"log/slog"
	"strings"
	"testing"
)

func TestTracingComplainsOnlyThroughTheLog(t *testing.T) {
	// No span is made, so nothing is ever sent there.
	const endpoint = "127.0.0.1:1"
	for timeout, want := range map[string]int{"": 0, "soon": 1} {
		t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
		t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", timeout)
		var log strings.Builder
		_, stop, err := startTracing(t.Context(), endpoint, slog.New(slog.NewJSONHandler(&log, &slog.HandlerOptions{Level: slog.LevelDebug})))
		if err != nil {
			t.Fatal(err)
		}
		stop()
		if got := strings.Count(log.String(), "\n"); got != want {
			t.Errorf("with timeout %q the log has %d lines, want %d:\n%s", timeout, got, want, &log)
		}
	}
}
