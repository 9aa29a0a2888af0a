package main

import (
	"cmp"
	"fmt"
	"os"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/godwit/godwit/cmd/internal/compare/report"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

// A target is a bound on one contestant's figure. targets.yaml explains the fields.
type target struct {
	Name       string
	Scenario   string
	Metric     string
	Of         string
	Against    string
	RelativeTo string  `yaml:"relative-to"`
	AtLeast    float64 `yaml:"at-least"`
	AtMost     float64 `yaml:"at-most"`
	NoWorse    bool    `yaml:"no-worse"`
}

// readTargets returns each suite's targets.
func readTargets(path string) (map[string][]target, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	decoder := yaml.NewDecoder(file)
	decoder.KnownFields(true)
	var suites map[string][]target
	if err := decoder.Decode(&suites); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for _, targets := range suites {
		for i := range targets {
			t := &targets[i]
			t.Name, t.Of = cmp.Or(t.Name, t.Scenario), cmp.Or(t.Of, "Godwit")
			if _, known := result.MetricNamed(t.Metric); !known && t.Metric != "" {
				return nil, fmt.Errorf("%s: %s: unknown metric %q", path, t.Name, t.Metric)
			}
			if t.NoWorse {
				t.AtLeast = 1
			}
			if (t.AtLeast > 0) == (t.AtMost > 0) {
				return nil, fmt.Errorf("%s: %s needs one of at-least, at-most and no-worse", path, t.Name)
			}
		}
	}
	return suites, nil
}

func (t target) goal() string {
	switch {
	case t.NoWorse:
		return "no worse than " + t.Against
	case t.AtMost > 0:
		return "at most " + t.format(t.AtMost)
	case t.Against != "" && t.RelativeTo == "":
		return t.format(t.AtLeast) + " " + t.Against
	}
	return "at least " + t.format(t.AtLeast)
}

func (t target) format(value float64) string {
	if t.Against != "" || t.RelativeTo != "" {
		return fmt.Sprintf("%.2fx", value)
	}
	metric, _ := result.MetricNamed(t.Metric) // without one, the unit is a plain count
	return report.Format(value, metric.Unit)
}

// A reading is a target's figure in one scenario.
type reading struct {
	scenario string
	value    float64
	level    bool // the rounds show no difference from the other contestant
}

// judge gives the worst reading among the target's scenarios.
func (t target) judge(run *result.Run) (measured, verdict string) {
	var readings []reading
	for _, scenario := range pick(run, t.Scenario) {
		if entry := scenario.Entry(t.Of); entry != nil && !scenario.Sound(entry) {
			return "failed in " + scenario.Name, "MISSED"
		}
		r, ok := t.read(run, scenario)
		if ok && t.RelativeTo != "" {
			var base reading
			base, ok = t.read(run, run.Scenario(t.RelativeTo))
			r.value /= base.value
		}
		if ok {
			readings = append(readings, r)
		}
	}
	if readings == nil {
		return "-", "not measured"
	}
	byValue := func(a, b reading) int { return cmp.Compare(a.value, b.value) }
	worst := slices.MinFunc(readings, byValue)
	if t.AtMost > 0 {
		worst = slices.MaxFunc(readings, byValue)
	}
	measured = t.format(worst.value)
	if len(readings) > 1 {
		measured += fmt.Sprintf(", the worst of %d (%s)", len(readings), worst.scenario)
	}
	switch {
	case slices.ContainsFunc(readings, t.misses):
		return measured, "MISSED"
	case worst.value < t.AtLeast:
		return measured, "met: no difference"
	}
	return measured, "met"
}

func (t target) misses(r reading) bool {
	if t.AtMost > 0 {
		return r.value > t.AtMost
	}
	return r.value < t.AtLeast && !(t.NoWorse && r.level)
}

func (t target) read(run *result.Run, scenario *result.Scenario) (r reading, ok bool) {
	if scenario == nil {
		return r, false
	}
	metric, _ := result.MetricNamed(cmp.Or(t.Metric, scenario.Metric))
	values := func(contestant string) []float64 {
		if entry := scenario.Entry(contestant); entry != nil && entry.Failure == nil && scenario.Sound(entry) {
			return metric.Values(entry)
		}
		return nil
	}
	if t.Against == "" {
		summary, ok := result.Summarize(values(t.Of))
		return reading{scenario: scenario.Name, value: summary.Median}, ok
	}
	d := metric.Compare(values(t.Of), values(t.Against), run.Tolerance)
	return reading{scenario.Name, d.Ratio, d.Verdict == result.NoDifference}, d.Verdict != result.Unknown
}
