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
	metric     string  // percentile, min, avg, max, errors, errors%, rps or count
	percentile float64 // from 0 to 100
	fromSend   bool
	operator   string
	limit      float64
}

// Set is all the conditions of a run.
type Set []Threshold

var (
	condition = regexp.MustCompile(`^\s*([\w.]+)\s*(<=|>=|==|<|>|=)\s*(\S.*?)\s*$`)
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
	t.text, t.operator = strings.TrimSpace(text), m[2]
	t.metric, t.fromSend = strings.CutPrefix(strings.ToLower(m[1]), "sent.")
	t.metric = cmp.Or(synonyms[t.metric], t.metric)
	value := strings.ReplaceAll(m[3], " ", "")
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
			return fmt.Errorf("%q is not a duration such as 5ms", m[3])
		}
		t.limit = float64(d)
		return nil
	case t.fromSend, t.metric != "errors" && t.metric != "rps" && t.metric != "count":
		return fmt.Errorf("%q is not one of pNN, min, avg, max, errors, rps and count", m[1])
	case t.metric == "errors" && strings.HasSuffix(value, "%"):
		t.metric, value = "errors%", strings.TrimSuffix(value, "%")
	}
	var err error
	if t.limit, err = strconv.ParseFloat(value, 64); err != nil || !(t.limit >= 0) {
		return fmt.Errorf("%q is not a number", m[3])
	}
	if t.metric == "errors" && t.limit != math.Trunc(t.limit) {
		return errors.New("errors takes a whole number of calls, or a share that ends in %")
	}
	return nil
}

func (t *Threshold) isLatency() bool {
	return t.metric == "percentile" || t.metric == "min" || t.metric == "avg" || t.metric == "max"
}

// LimitsLatency reports whether some condition is about latency.
func (s Set) LimitsLatency() bool { return s.has((*Threshold).isLatency) }

// LimitsErrors reports whether some condition is about failed calls.
func (s Set) LimitsErrors() bool {
	return s.has(func(t *Threshold) bool { return strings.HasPrefix(t.metric, "errors") })
}

func (s Set) has(test func(*Threshold) bool) bool {
	for i := range s {
		if test(&s[i]) {
			return true
		}
	}
	return false
}

// Judge returns a verdict per condition. One that has nothing to measure
// fails: a run in which no call succeeded has not kept a latency limit.
func (s Set) Judge(r *result.Result) []result.Verdict {
	var verdicts []result.Verdict
	for _, t := range s {
		value, text, ok := t.measure(r)
		if !ok {
			text = "nothing to measure"
		}
		verdicts = append(verdicts, result.Verdict{Threshold: t.text, Actual: text, Passed: ok && t.holds(value)})
	}
	return verdicts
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

func (t *Threshold) measure(r *result.Result) (value float64, text string, ok bool) {
	switch t.metric {
	case "errors":
		return float64(r.Errors()), strconv.FormatInt(r.Errors(), 10), r.Count > 0
	case "errors%":
		share := 100 * float64(r.Errors()) / float64(max(r.Count, 1))
		return share, fmt.Sprintf("%.3g%%", share), r.Count > 0
	case "rps":
		return r.RPS, fmt.Sprintf("%.2f", r.RPS), true
	case "count":
		return float64(r.Count), strconv.FormatInt(r.Count, 10), true
	}
	ok = len(r.LatencyDistribution) > 0
	figures := map[string]time.Duration{"min": r.Fastest, "avg": r.Average, "max": r.Slowest}
	suffix := ""
	if due := r.DueLatency; due != nil && !t.fromSend {
		figures = map[string]time.Duration{"min": due.Min, "avg": due.Mean, "max": due.Max, "percentile": due.Percentile(t.percentile)}
		suffix = " from due time"
	} else if t.metric == "percentile" {
		figures[t.metric], ok = r.Percentile(t.percentile)
	}
	return float64(figures[t.metric]), result.FormatDuration(figures[t.metric]) + suffix, ok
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
