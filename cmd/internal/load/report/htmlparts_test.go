package report

import (
	"slices"
	"testing"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/result"
)

func TestCutOffRunsOnlyRaiseTheTimesOfTheTable(t *testing.T) {
	ended, cutOff := result.NewRecorder(result.RunDigits), result.NewRecorder(result.RunDigits)
	ended.RecordMany(2*time.Second, 2)
	cutOff.RecordMany(time.Millisecond, 997)
	cutOff.Record(2 * time.Second)
	r := &result.Result{Scenarios: []result.Part{{Name: "s", Latency: ended.Latency(), CutOffLatency: cutOff.Latency()}}}
	if got := partRows(r)[0].Times; !slices.Equal(got, slices.Repeat([]string{shortDuration(2 * time.Second)}, 4)) {
		t.Errorf("the times are %q", got)
	}
}
