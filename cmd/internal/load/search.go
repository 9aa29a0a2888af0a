package load

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/threshold"
)

const (
	firstRate       = 1000
	trialLength     = 5 * time.Second
	searchPrecision = 0.05 // of the rate found
	// A server that sheds load by failing quickly has a fine latency, and so
	// has one that takes fewer calls than were due. Neither keeps the rate.
	mostFailed = 0.01
	mostUnsent = 0.02
)

// bracket closes in on the highest rate that passes.
type bracket struct{ passed, failed int } // 0 until there is one

// next takes the verdict on rate and returns the rate to try next, or 0.
func (b *bracket) next(rate int, passed bool) int {
	if passed {
		b.passed = rate
	} else {
		b.failed = rate
	}
	switch {
	case b.failed == 0 && rate > math.MaxInt32/2:
		return 0
	case b.failed == 0:
		return 2 * rate
	case b.failed-b.passed <= max(1, int(searchPrecision*float64(b.passed))):
		return 0
	}
	return b.passed + (b.failed-b.passed)/2
}

// search returns the run at the highest rate that kept the thresholds or, if
// none did, the last run. The other runs count as skipped in it.
func (t *Test) search(ctx context.Context, view *progress) (*result.Result, error) {
	return t.searchWith(view, func(c *config.Config) (*result.Result, error) {
		return t.run(ctx, c, view, fmt.Sprintf("trying %d/s", c.RPS))
	})
}

// searchWith is search with the way to run one trial.
func (t *Test) searchWith(view *progress, run func(*config.Config) (*result.Result, error)) (*result.Result, error) {
	c := t.config
	c.Duration, c.MaxDuration = cmp.Or(c.MaxDuration, c.Duration, trialLength), 0
	c.DurationStop = "wait" // calls left over would be charged to the next trial
	var (
		record result.Search
		bounds bracket
		kept   *result.Result
		others result.Result
		err    error
	)
	for c.RPS = cmp.Or(c.RPS, firstRate); c.RPS > 0; {
		var res *result.Result
		res, err = run(&c)
		trial := t.judgeTrial(c.RPS, res)
		record.Trials = append(record.Trials, trial)
		view.note("%d calls/s: %s", c.RPS, cmp.Or(trial.Reason, "kept"))
		interrupted := res.EndReason == result.EndCancel
		if trial.Passed || bounds.passed == 0 {
			kept, res = res, kept
		}
		if res != nil {
			skip(&others, res)
		}
		if interrupted {
			kept.EndReason = result.EndCancel
			kept.Warnings = append(kept.Warnings, "the search was interrupted, so a higher rate may keep the thresholds")
			break
		}
		c.RPS = bounds.next(c.RPS, trial.Passed)
	}
	record.MaxRate, kept.Search = bounds.passed, &record
	skip(kept, &others)
	for _, trial := range record.Trials {
		if trial.Rate == bounds.failed && trial.Warning != "" && bounds.passed > 0 {
			kept.Warnings = append(kept.Warnings, fmt.Sprintf("at %d calls/s, %s", trial.Rate, trial.Warning))
		}
	}
	return kept, err
}

func (t *Test) judgeTrial(rate int, res *result.Result) result.Trial {
	trial := result.Trial{Rate: rate, Achieved: float64(res.Runs()) / res.Total.Seconds()}
	if res.DueLatency != nil {
		trial.P99 = res.DueLatency.P99
	}
	if len(res.Warnings) > 0 {
		trial.Warning = res.Warnings[0]
	}
	switch failures := threshold.Failures(t.thresholds.Judge(res)); {
	case res.EndReason == result.EndCancel:
		trial.Reason = "interrupted"
	case failures != "":
		trial.Reason = "missed " + failures
	case !t.thresholds.LimitsErrors() && float64(res.Errors()) > mostFailed*float64(res.Count):
		trial.Reason = fmt.Sprintf("%d of %d calls failed", res.Errors(), res.Count)
	case float64(res.Unsent) > mostUnsent*float64(res.Runs()+res.Skipped+res.CutOff+res.Unsent):
		trial.Reason = fmt.Sprintf("%d calls were due but not sent", res.Unsent)
	}
	trial.Passed = trial.Reason == ""
	return trial
}
