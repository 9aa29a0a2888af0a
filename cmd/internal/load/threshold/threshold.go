// Package threshold parses conditions such as p99<5ms and judges results by them.
package threshold

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/result"
)

// Threshold is one condition.
type Threshold struct {
	text       string
	scope      string  // a scenario or a step; "" for all calls
	clock      string  // for a latency: sent, first, gap or ""
	metric     string  // percentile, min, avg, max, errors, unmet, rps or count
	percentile float64 // from 0 to 100
	share      bool    // the limit is a percentage
	operator   string
	limit      float64
}

// Set is all the conditions of a run.
type Set []Threshold

var (
	condition = regexp.MustCompile(`^\s*(?:([^<>=]+?)\.)??(?i:(sent|first|gap)\.)?(?i:(p[\d.]+|\w+))\s*(<=|>=|==|<|>|=)\s*(\S.*?)\s*$`)
	synonyms  = map[string]string{"median": "p50", "fastest": "min", "slowest": "max", "average": "avg", "mean": "avg"}
)

// Parse reads each text as one condition.
func Parse(texts []string) (Set, error) {
	set := make(Set, len(texts))
	for i, text := range texts {
		if err := set[i].parse(text); err != nil {
			return nil, fmt.Errorf("threshold %q: %w", text, err)
		}
	}
	return set, nil
}

func (t *Threshold) parse(text string) error {
	m := condition.FindStringSubmatch(text)
	if m == nil {
		return errors.New("expected a condition such as 'p99<5ms' or 'errors<0.1%', in quotes so that the shell leaves it alone")
	}
	name, limit := strings.ToLower(m[3]), m[5]
	t.text, t.scope, t.clock, t.operator = strings.TrimSpace(text), m[1], strings.ToLower(m[2]), m[4]
	t.metric = cmp.Or(synonyms[name], name)
	countsFailures := t.metric == "errors" || t.metric == "unmet"
	value := strings.ReplaceAll(limit, " ", "")
	if digits, ok := strings.CutPrefix(t.metric, "p"); ok {
		p, err := strconv.ParseFloat(digits, 64)
		if err != nil || !(p > 0 && p <= 100) {
			return errors.New("a percentile is above 0 and at most 100, as in p99 or p99.9")
		}
		t.metric, t.percentile = "percentile", p
	}
	switch {
	case t.isLatency():
		d, err := time.ParseDuration(value)
		if err != nil || d < 0 {
			return fmt.Errorf("%q is not a duration such as 5ms", limit)
		}
		t.limit = float64(d)
		return nil
	case t.clock != "":
		return fmt.Errorf("%s goes with pNN, min, avg or max", t.clock)
	case !countsFailures && t.metric != "rps" && t.metric != "count":
		return fmt.Errorf("%q is not one of pNN, min, avg, max, errors, unmet, rps and count", name)
	case countsFailures:
		value, t.share = strings.CutSuffix(value, "%")
	}
	var err error
	t.limit, err = strconv.ParseFloat(value, 64)
	if err != nil || !(t.limit >= 0) {
		return fmt.Errorf("%q is not a number", limit)
	}
	if countsFailures && !t.share && t.limit != math.Trunc(t.limit) {
		return fmt.Errorf("%s takes a whole number, or a share that ends in %%", t.metric)
	}
	return nil
}

func (t *Threshold) isLatency() bool {
	return t.metric == "percentile" || t.metric == "min" || t.metric == "avg" || t.metric == "max"
}

// LimitsLatency reports whether some condition is about latency.
func (s Set) LimitsLatency() bool { return s.has((*Threshold).isLatency) }

// LimitsErrors reports whether some condition is about the failures of all calls.
func (s Set) LimitsErrors() bool {
	return s.has(func(t *Threshold) bool { return t.metric == "errors" && t.scope == "" })
}

func (s Set) has(test func(*Threshold) bool) bool {
	for i := range s {
		if test(&s[i]) {
			return true
		}
	}
	return false
}

// MissedExpectations reports whether a verdict on failed expectations did not pass.
func MissedExpectations(verdicts []result.Verdict) bool {
	for _, v := range verdicts {
		var t Threshold
		if !v.Passed && t.parse(v.Threshold) == nil && t.metric == "unmet" {
			return true
		}
	}
	return false
}

// Failures returns the verdicts that did not pass as one line, or "".
func Failures(verdicts []result.Verdict) string {
	var failed []string
	for _, v := range verdicts {
		if !v.Passed {
			failed = append(failed, fmt.Sprintf("%s (%s)", v.Threshold, v.Actual))
		}
	}
	return strings.Join(failed, ", ")
}

func (t *Threshold) holds(value float64) bool {
	switch t.operator {
	case "<":
		return value < t.limit
	case "<=":
		return value <= t.limit
	case ">":
		return value > t.limit
	case ">=":
		return value >= t.limit
	}
	return value == t.limit
}
