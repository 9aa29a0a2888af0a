package client

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/internal/client/channel"
)

// A retrier decides whether a failed attempt is followed by another, by gRFC A6.
type retrier struct {
	retries     int  // made under the policy
	backoffs    int  // since the last pushback
	refusals    int  // attempts that the server did not process
	transparent bool // the next attempt is not the policy's
}

// repeatsFreely reports whether the attempt provably had no effect, and may be
// repeated without a policy.
func (r *retrier) repeatsFreely(a *attempt) bool {
	if a.fate == refused {
		r.refusals++
		return r.refusals == 1
	}
	return a.fate == unsent
}

// after returns how long to wait before the next attempt, or the error that
// ends the call.
func (r *retrier) after(a *attempt, err error) (time.Duration, error) {
	c := a.call
	r.transparent = r.repeatsFreely(a)
	if r.transparent {
		return 0, nil
	}
	if a.fate == final || c.retry == nil {
		return 0, err
	}
	delay, verdict := a.pushback()
	if verdict != stop && !slices.Contains(c.retry.Codes, status.Code(err)) {
		return 0, err
	}
	c.throttle.Failed()
	switch {
	case verdict == stop || !c.throttle.Allows():
		return 0, err
	case r.retries+1 >= c.retry.MaxAttempts:
		return 0, fmt.Errorf("max retries exhausted: failed after %d attempts: %w", r.retries+1, err)
	case verdict == wait:
		r.backoffs = 0
	default:
		delay = channel.Backoff(c.retry.Backoff, r.backoffs)
		r.backoffs++
	}
	r.retries++
	return delay, nil
}

// An advice is what a server's trailers say about another attempt.
type advice uint8

const (
	silent advice = iota
	wait
	stop
)

func (a *attempt) pushback() (time.Duration, advice) {
	values := a.trailer()["grpc-retry-pushback-ms"]
	if len(values) == 0 {
		return 0, silent
	}
	ms, err := strconv.ParseInt(values[0], 10, 64)
	if err != nil || ms < 0 || len(values) > 1 {
		return 0, stop
	}
	return time.Duration(min(ms, math.MaxInt32)) * time.Millisecond, wait
}
