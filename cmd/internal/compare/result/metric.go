package result

import (
	"slices"
	"time"
)

// A Unit says how a metric's values are written.
type Unit int

// The units.
const (
	Count Unit = iota
	Nanoseconds
	Bytes
)

// A Metric is one figure drawn from every round.
type Metric struct {
	Name           string // as suites spell it
	Label          string
	Unit           Unit
	HigherIsBetter bool
	of             func(Round) float64 // zero for unknown
	// survivesProfiling is set if the profiling round may stand in for the others.
	survivesProfiling bool
}

// The metrics that other packages single out.
var (
	ServerCPU = Metric{Name: "server-cpu", Label: "server CPU/call", Unit: Nanoseconds,
		of: func(r Round) float64 { return perCall(r, r.ServerCPU) }}
	ClientCPU = Metric{Name: "client-cpu", Label: "client CPU/call", Unit: Nanoseconds,
		of: func(r Round) float64 { return perCall(r, r.ClientCPU) }}
	TotalCPU = Metric{Name: "total-cpu", Label: "total CPU/call", Unit: Nanoseconds,
		of: func(r Round) float64 { return perCall(r, r.ServerCPU+r.ClientCPU) }}
	ConnectionMemory = Metric{Name: "memory-per-connection", Label: "memory/conn", Unit: Bytes,
		of: func(r Round) float64 { return float64(r.MemoryPerConnection) }}
)

// Metrics lists every metric, in the order of a report's columns.
var Metrics = []Metric{
	{Name: "rate", Label: "calls/s", HigherIsBetter: true, of: func(r Round) float64 {
		return float64(r.Calls-r.Errors) / max(r.Duration, 1).Seconds()
	}},
	ServerCPU, ClientCPU, TotalCPU,
	{Name: "p50", Label: "p50", Unit: Nanoseconds, of: func(r Round) float64 { return float64(r.P50) }},
	{Name: "p90", Label: "p90", Unit: Nanoseconds, of: func(r Round) float64 { return float64(r.P90) }},
	{Name: "p99", Label: "p99", Unit: Nanoseconds, of: func(r Round) float64 { return float64(r.P99) }},
	{Name: "p99.9", Label: "p99.9", Unit: Nanoseconds, of: func(r Round) float64 { return float64(r.P999) }},
	{Name: "memory", Label: "peak memory", Unit: Bytes, of: func(r Round) float64 { return float64(r.PeakMemory) }},
	ConnectionMemory,
	{Name: "allocations", Label: "allocs/call", survivesProfiling: true,
		of: func(r Round) float64 { return perCall(r, r.Allocations) }},
	{Name: "allocated-bytes", Label: "bytes/call", Unit: Bytes, survivesProfiling: true,
		of: func(r Round) float64 { return perCall(r, r.AllocatedBytes) }},
}

// MetricNamed finds a metric by the name that suites use.
func MetricNamed(name string) (Metric, bool) {
	i := slices.IndexFunc(Metrics, func(m Metric) bool { return m.Name == name })
	if i < 0 {
		return Metric{}, false
	}
	return Metrics[i], true
}

// Headline returns the metric that the scenario is judged by.
func (s *Scenario) Headline() Metric {
	metric, _ := MetricNamed(s.Metric) // checked when a suite or a run is read
	return metric
}

// Values returns the metric in each round that knows it.
func (m Metric) Values(entry *Entry) []float64 {
	var values []float64
	for _, round := range entry.Rounds {
		if value := m.of(round); value > 0 {
			values = append(values, value)
		}
	}
	if values == nil && entry.Profile != nil && m.survivesProfiling {
		if value := m.of(entry.Profile.Round); value > 0 {
			return []float64{value}
		}
	}
	return values
}

func perCall[T int64 | time.Duration](r Round, amount T) float64 {
	if r.Calls <= 0 {
		return 0
	}
	return float64(amount) / float64(r.Calls)
}
