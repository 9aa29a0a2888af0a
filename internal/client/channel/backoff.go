package channel

import (
	"context"
	"math"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc/backoff"
)

// Backoff returns the jittered wait that follows a number of earlier waits, by
// gRPC's connection-backoff.md.
func Backoff(cfg backoff.Config, waits int) time.Duration {
	delay := float64(cfg.BaseDelay) * math.Pow(cfg.Multiplier, float64(waits))
	if cfg.MaxDelay > 0 {
		delay = min(delay, float64(cfg.MaxDelay))
	}
	delay *= 1 + cfg.Jitter*(2*rand.Float64()-1) //nolint:gosec // jitter is no secret
	if !(delay > 0) {                            // also true of NaN
		return 0
	}
	return time.Duration(min(delay, math.MaxInt64/2))
}

// Sleep reports whether d passed before ctx ended.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
