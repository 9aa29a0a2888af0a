package adopt

import (
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc/encoding/gzip"
)

func TestCompressorsAreListedAndNoTimerIsLeft(t *testing.T) {
	// A first collection would start goroutines of its own.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	created := func() uint64 {
		sample := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	synctest.Test(t, func(t *testing.T) {
		if names := advertisedCompressors(); !slices.Contains(names, gzip.Name) {
			t.Errorf("the compressors are %q", names)
		}
		synctest.Wait()
		before := created()
		time.Sleep(time.Hour)
		if started := created() - before; started > 0 {
			t.Errorf("%d goroutines were started afterwards", started)
		}
	})
}
