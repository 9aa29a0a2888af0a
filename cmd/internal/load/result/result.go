// Package result owns the outcome of a load run and its JSON form: ghz's
// report, with further fields under a format version. It reads such files and
// merges them; it does not know how calls are made or how reports look.
package result

import (
	"encoding/json"
	"time"
)

// Version is the format version that this build writes and the newest it reads.
const Version = 1

// The values of Result.EndReason.
const (
	EndNormal  = "normal"
	EndTimeout = "timeout"
	EndCancel  = "cancel"
)

// Result is one run, or several merged. Durations are nanoseconds in JSON.
type Result struct {
	// FormatVersion is 0 in a file written by ghz, which has only the first
	// group of fields, Tags and Details.
	FormatVersion int `json:"formatVersion,omitempty"`

	Date                   time.Time        `json:"date"`
	Name                   string           `json:"name,omitempty"`
	EndReason              string           `json:"endReason"`
	Options                Options          `json:"options"`
	Count                  int64            `json:"count"` // failures included; skipped and cut-off calls not
	Total                  time.Duration    `json:"total"`
	Average                time.Duration    `json:"average"`
	Fastest                time.Duration    `json:"fastest"`
	Slowest                time.Duration    `json:"slowest"`
	RPS                    float64          `json:"rps"`
	ErrorDistribution      map[string]int64 `json:"errorDistribution"`
	StatusCodeDistribution map[string]int64 `json:"statusCodeDistribution"`
	LatencyDistribution    []Percentile     `json:"latencyDistribution"`
	Histogram              []Bar            `json:"histogram"`

	Start   time.Time `json:"start,omitzero"`
	Skipped int64     `json:"skipped"`          // made in the warm-up, or discarded by skipFirst
	CutOff  int64     `json:"cutOff"`           // in flight when the run was stopped
	Unsent  int64     `json:"unsent"`           // due under a fixed rate, but not begun when the run ended
	Merged  int       `json:"merged,omitempty"` // the number of runs in a merged result

	Setup int64 `json:"setup,omitempty"` // calls of the workers' setup, which are in no other figure
	Unmet int64 `json:"unmet,omitempty"` // calls that failed an expectation, cut-off streams included

	Scenarios    []Part        `json:"scenarios,omitempty"`
	Steps        []Part        `json:"steps,omitempty"` // of all scenarios, in their order
	Expectations []Expectation `json:"expectations,omitempty"`
	Stalls       []Stall       `json:"stalls,omitempty"`

	// CutOffLatency is how long the cut-off calls had waited since they were sent.
	CutOffLatency *Latency `json:"cutOffLatency,omitempty"`
	// FailedLatency is how long the calls took that Latency leaves out for failing.
	FailedLatency *Latency `json:"failedLatency,omitempty"`

	Latency    *Latency  `json:"latency,omitempty"`    // from when each call was sent
	DueLatency *Latency  `json:"dueLatency,omitempty"` // from when each call was due; only at a fixed rate
	Messages   *Messages `json:"messages,omitempty"`   // only for streams
	Generator  Generator `json:"generator,omitzero"`
	Reply      *Reply    `json:"reply,omitempty"`
	Timeline   Timeline  `json:"timeline,omitzero"`
	Thresholds []Verdict `json:"thresholds,omitempty"`
	Search     *Search   `json:"search,omitempty"`
	Warnings   []string  `json:"warnings,omitempty"`

	Tags    map[string]string `json:"tags,omitempty"`
	Details []Detail          `json:"details"`
}

// Errors counts the failed calls.
func (r *Result) Errors() int64 {
	var n int64
	for _, count := range r.ErrorDistribution {
		n += count
	}
	return n
}

// Calls counts every call that was begun, which is what CPU time pays for.
func (r *Result) Calls() int64 { return r.Count + r.Skipped + r.CutOff }

// Percentile is one line of ghz's latency distribution.
type Percentile struct {
	Percentage int           `json:"percentage"`
	Latency    time.Duration `json:"latency"`
}

// Bar is one of the eleven bars of ghz's histogram.
type Bar struct {
	Mark      float64 `json:"mark"` // inclusive upper bound, in seconds
	Count     int64   `json:"count"`
	Frequency float64 `json:"frequency"`
}

// Detail is one call.
type Detail struct {
	Timestamp time.Time     `json:"timestamp"` // when it ended
	Latency   time.Duration `json:"latency"`
	Error     string        `json:"error"`
	Status    string        `json:"status"`
	Step      string        `json:"step,omitempty"`  // a Part's name
	Unmet     bool          `json:"unmet,omitempty"` // it failed an expectation
}

// Generator is what the run cost the load generator itself.
type Generator struct {
	CPU        time.Duration `json:"cpu"` // user and system time from the first call to the last
	CPUPerCall time.Duration `json:"cpuPerCall"`
	Cores      int           `json:"cores"`
	Busy       float64       `json:"busy"`    // the share of Cores that was used, from 0 to 1
	Limited    bool          `json:"limited"` // the generator, not the server, set the pace
}

// Reply identifies the first reply message of request 0 or, if that had none,
// of the earliest request that had one. Equal messages have equal digests
// whatever the protocol and codec.
type Reply struct {
	Digest string `json:"digest"` // hex SHA-256 of the deterministic protobuf encoding
	Size   int    `json:"size"`   // bytes of that encoding
	Sample string `json:"sample"` // protobuf JSON, cut at 1 KiB
}

// Verdict is the outcome of one threshold.
type Verdict struct {
	Threshold string `json:"threshold"`
	Actual    string `json:"actual"`
	Passed    bool   `json:"passed"`
}

// Search is the record of a search for the highest rate.
type Search struct {
	MaxRate int     `json:"maxRate"` // 0 when no rate kept the thresholds
	Trials  []Trial `json:"trials"`
}

// Trial is one run of a search.
type Trial struct {
	Rate     int           `json:"rate"`
	Achieved float64       `json:"achieved"`
	P99      time.Duration `json:"p99"` // from when each call was due
	Passed   bool          `json:"passed"`
	Reason   string        `json:"reason,omitempty"`
	Warning  string        `json:"warning,omitempty"` // that the generator may have been the limit
}

// Options is the part of the settings that a report repeats.
type Options struct {
	Call              string   `json:"call,omitempty"`
	Host              string   `json:"host,omitempty"`
	Proto             string   `json:"proto,omitempty"`
	Protoset          string   `json:"protoset,omitempty"`
	ImportPaths       []string `json:"import-paths,omitempty"`
	EnableCompression bool     `json:"enable-compression,omitempty"`
	CACert            string   `json:"cacert,omitempty"`
	Cert              string   `json:"cert,omitempty"`
	Key               string   `json:"key,omitempty"`
	CName             string   `json:"cname,omitempty"`
	SkipTLS           bool     `json:"skipTLS,omitempty"`
	Insecure          bool     `json:"insecure"`
	Authority         string   `json:"authority,omitempty"`

	// These three are left out for ghz's only choice: gRPC, proto, HTTP/2.
	Protocol string `json:"protocol,omitempty"`
	Codec    string `json:"codec,omitempty"`
	HTTP     string `json:"http,omitempty"`

	RPS              int           `json:"rps,omitempty"`
	LoadSchedule     string        `json:"load-schedule"`
	LoadStart        int           `json:"load-start"`
	LoadEnd          int           `json:"load-end"`
	LoadStep         int           `json:"load-step"`
	LoadStepDuration time.Duration `json:"load-step-duration"`
	LoadMaxDuration  time.Duration `json:"load-max-duration"`

	Concurrency             int           `json:"concurrency,omitempty"`
	ConcurrencySchedule     string        `json:"concurrency-schedule"`
	ConcurrencyStart        int           `json:"concurrency-start"`
	ConcurrencyEnd          int           `json:"concurrency-end"`
	ConcurrencyStep         int           `json:"concurrency-step"`
	ConcurrencyStepDuration time.Duration `json:"concurrency-step-duration"`
	ConcurrencyMaxDuration  time.Duration `json:"concurrency-max-duration"`

	Total       int             `json:"total,omitempty"`
	Async       bool            `json:"async,omitempty"`
	Connections int             `json:"connections,omitempty"`
	Duration    time.Duration   `json:"duration,omitempty"`
	Timeout     time.Duration   `json:"timeout,omitempty"`
	DialTimeout time.Duration   `json:"dial-timeout,omitempty"`
	Keepalive   time.Duration   `json:"keepalive,omitempty"`
	Data        json.RawMessage `json:"data,omitempty"`
	Binary      bool            `json:"binary"`
	Metadata    json.RawMessage `json:"metadata,omitempty"`
	CPUs        int             `json:"CPUs"`
	Name        string          `json:"name,omitempty"`
	SkipFirst   int             `json:"skipFirst,omitempty"`
	CountErrors bool            `json:"count-errors,omitempty"`
}
