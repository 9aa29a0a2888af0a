package load

import (
	"io"
	"testing"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/threshold"
)

func TestBracketFindsTheCapacity(t *testing.T) {
	for _, capacity := range []int{0, 1, 7, 999, 1000, 1001, 123_456, 5_000_000} {
		var b bracket
		trials := 0
		for rate := firstRate; rate > 0; rate = b.next(rate, rate <= capacity) {
			trials++
		}
		if b.passed > capacity || float64(b.passed)*(1+searchPrecision) < float64(capacity) || trials > 20 {
			t.Errorf("capacity %d: found %d in %d trials", capacity, b.passed, trials)
		}
	}
}

// The trials are those of a model, so the machine's load cannot move the rate that is found.
func TestSearchFindsAServersCapacity(t *testing.T) {
	const capacity, service = 20, 50 * time.Millisecond
	thresholds, err := threshold.Parse([]string{"p99<200ms"})
	if err != nil {
		t.Fatal(err)
	}
	test := &Test{config: config.Config{RPS: 8, Duration: 10 * time.Second}, thresholds: thresholds}
	var sent int64
	res, err := test.searchWith(newProgress(io.Discard, "never"), func(c *config.Config) (*result.Result, error) {
		// The server takes one call at a time, so above its capacity each waits longer than the last.
		trial := &result.Result{FormatVersion: result.Version, Total: c.Duration, Count: int64(c.RPS) * int64(c.Duration/time.Second)}
		latency := result.NewRecorder(result.RunDigits)
		var free time.Duration
		for i := range trial.Count {
			due := time.Duration(i) * time.Second / time.Duration(c.RPS)
			free = max(free, due) + service
			latency.Record(free - due)
		}
		trial.Options.RPS = c.RPS
		trial.Latency, trial.DueLatency = latency.Latency(), latency.Latency()
		sent += trial.Count
		return trial, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if res.Search.MaxRate != capacity || res.Options.RPS != capacity || res.Count+res.Skipped != sent {
		t.Errorf("search %+v; reported %d calls at %d/s and skipped %d, of %d", res.Search, res.Count, res.Options.RPS, res.Skipped, sent)
	}
}
