package serviceconfig

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"regexp"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/types/known/durationpb"
)

// Retry is a policy that repeats a call after it has failed.
type Retry struct {
	MaxAttempts int
	Backoff     backoff.Config
	Codes       []codes.Code
}

// Hedging is a policy that repeats a call while it is still unanswered.
type Hedging struct {
	MaxAttempts int
	Delay       time.Duration
	NonFatal    []codes.Code
}

// retryJitter is the spread that gRFC A6 gives every backoff.
const retryJitter = 0.2

type retryJSON struct {
	MaxAttempts                int
	InitialBackoff, MaxBackoff duration
	BackoffMultiplier          float64
	RetryableStatusCodes       codeList
}

func (r *retryJSON) policy(maxAttempts int) (*Retry, error) {
	switch {
	case r.MaxAttempts < 2:
		return nil, errors.New("maxAttempts must be at least 2")
	case r.InitialBackoff <= 0:
		return nil, errors.New("initialBackoff must be positive")
	case r.MaxBackoff <= 0:
		return nil, errors.New("maxBackoff must be positive")
	case r.BackoffMultiplier <= 0:
		return nil, errors.New("backoffMultiplier must be positive")
	case len(r.RetryableStatusCodes) == 0:
		return nil, errors.New("retryableStatusCodes must not be empty")
	}
	return &Retry{
		MaxAttempts: min(r.MaxAttempts, maxAttempts),
		Codes:       r.RetryableStatusCodes,
		Backoff: backoff.Config{
			BaseDelay: time.Duration(r.InitialBackoff), MaxDelay: time.Duration(r.MaxBackoff),
			Multiplier: r.BackoffMultiplier, Jitter: retryJitter,
		},
	}, nil
}

type hedgingJSON struct {
	MaxAttempts         int
	HedgingDelay        duration
	NonFatalStatusCodes codeList
}

func parseHedging(text []byte, maxAttempts int) (*Hedging, error) {
	var h hedgingJSON
	if err := json.Unmarshal(text, &h); err != nil {
		return nil, err
	}
	switch {
	case h.MaxAttempts < 2:
		return nil, errors.New("maxAttempts must be at least 2")
	case h.HedgingDelay < 0:
		return nil, errors.New("hedgingDelay must not be negative")
	}
	return &Hedging{MaxAttempts: min(h.MaxAttempts, maxAttempts), Delay: time.Duration(h.HedgingDelay), NonFatal: h.NonFatalStatusCodes}, nil
}

// A codeList holds status codes as numbers or as names, in any case (gRFC A6).
type codeList []codes.Code

func (l *codeList) UnmarshalJSON(text []byte) error {
	var items []json.RawMessage
	if err := json.Unmarshal(text, &items); err != nil {
		return err
	}
	*l = make(codeList, len(items))
	for i, item := range items {
		if bytes.HasPrefix(item, []byte(`"`)) {
			item = bytes.ToUpper(item)
		}
		if err := (*l)[i].UnmarshalJSON(item); err != nil {
			return err
		}
	}
	return nil
}

// A duration is a google.protobuf.Duration in JSON: seconds, such as "0.5s".
type duration time.Duration

var leadingZeros = regexp.MustCompile(`^("[-+]?)0+([0-9])`)

func (d *duration) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	// grpc-go takes leading zeros, and protojson does not.
	var parsed durationpb.Duration
	if protojson.Unmarshal(leadingZeros.ReplaceAll(text, []byte("$1$2")), &parsed) != nil {
		return fmt.Errorf(`%s is not a duration in seconds, such as "0.5s"`, text)
	}
	*d = duration(parsed.AsDuration())
	return nil
}

// token is one token in a Throttle's count; gRFC A6 keeps three decimals.
const token = 1000

// A Throttle stops retries and hedges while too many calls fail. A nil Throttle
// never does. It is safe for concurrent use.
type Throttle struct {
	full, refund int64
	tokens       atomic.Int64
}

func newThrottle(maxTokens, ratio float64) (*Throttle, error) {
	if maxTokens <= 0 || maxTokens > 1000 {
		return nil, fmt.Errorf("maxTokens (%v) is out of range (0, 1000]", maxTokens)
	}
	if ratio <= 0 {
		return nil, fmt.Errorf("tokenRatio (%v) must be positive", ratio)
	}
	t := &Throttle{full: int64(math.Ceil(maxTokens * token)), refund: max(int64(math.Round(min(ratio, maxTokens)*token)), 1)}
	t.tokens.Store(t.full)
	return t, nil
}

// Succeeded counts a call that ended well.
func (t *Throttle) Succeeded() {
	if t != nil {
		t.add(t.refund)
	}
}

// Failed counts an attempt that ended with a code worth repeating.
func (t *Throttle) Failed() {
	if t != nil {
		t.add(-token)
	}
}

// Allows reports whether another attempt may be made.
func (t *Throttle) Allows() bool { return t == nil || 2*t.tokens.Load() > t.full }

func (t *Throttle) add(n int64) {
	for {
		old := t.tokens.Load()
		if next := min(max(old+n, 0), t.full); next == old || t.tokens.CompareAndSwap(old, next) {
			return
		}
	}
}
