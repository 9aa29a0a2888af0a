// Package result owns what a comparison measures: the saved, versioned form of
// its rounds, and the statistics drawn from them. It runs nothing.
package result

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// Version is the version of the saved format that this package reads and writes.
const Version = 1

// A Run is everything one comparison measured.
type Run struct {
	Version int       `json:"version"`
	Suite   string    `json:"suite"`
	Date    time.Time `json:"date"`
	Machine Machine   `json:"machine"`
	// Tolerance is the relative difference below which two results count as equal.
	Tolerance   float64       `json:"tolerance"`
	Notes       []string      `json:"notes,omitempty"`
	Contestants []*Contestant `json:"contestants"`
	Scenarios   []*Scenario   `json:"scenarios"`
}

// Machine describes where a run took place.
type Machine struct {
	OS        string `json:"os"`
	Arch      string `json:"arch"`
	Processor string `json:"processor"`
	Cores     int    `json:"cores"`
	Memory    int64  `json:"memory"`
	Go        string `json:"go"`
	Godwit    string `json:"godwit"`
	H2load    string `json:"h2load,omitempty"`
	// Quota is the cores' worth of time that the run was allowed, if it was limited.
	Quota float64 `json:"quota,omitempty"`
}

// A Contestant is one program under comparison.
type Contestant struct {
	Name       string `json:"name"`
	BinarySize int64  `json:"binarySize,omitempty"`
	// BinaryDigest shows a resumed run that the program was rebuilt.
	BinaryDigest string `json:"binaryDigest,omitempty"`
	// Versions maps "go" and each linked module to its version, for Go binaries.
	Versions map[string]string `json:"versions,omitempty"`
}

// A Scenario is one load, and one point of a sweep.
type Scenario struct {
	Name string `json:"name"`
	// Group is the scenario's name in the suite, which the points of a sweep share.
	Group string      `json:"group"`
	Sweep []Parameter `json:"sweep,omitempty"`
	// Digest identifies the settings, so that a resumed run cannot mix two.
	Digest      string `json:"digest"`
	Generator   string `json:"generator"`
	Metric      string `json:"metric"`
	Connections int    `json:"connections"`
	Concurrency int    `json:"concurrency"`
	// Rate is the calls per second asked for, where the suite gave a share of the top rate.
	Rate int `json:"rate,omitempty"`
	// Entries are in the suite's order; ratios are to the first that has rounds.
	Entries []*Entry `json:"entries"`
}

// A Parameter is a scenario's place on one axis of a sweep.
type Parameter struct {
	Name  string `json:"name"`
	Value int    `json:"value"`
}

// An Entry is one contestant in one scenario.
type Entry struct {
	Contestant string  `json:"contestant"`
	Rounds     []Round `json:"rounds"`
	// Reply is a digest of the decoded reply to the scenario's first request.
	Reply string `json:"reply,omitempty"`
	// ReplyVaries is set if a later round had another reply, as one with a time or an ID does.
	ReplyVaries bool     `json:"replyVaries,omitempty"`
	Replies     *Replies `json:"replies,omitempty"`
	// StepReplies is by the names of the steps of a load with scenarios.
	StepReplies map[string]*Replies `json:"stepReplies,omitempty"`
	Failure     *Failure            `json:"failure,omitempty"`
	Profile     *Profile            `json:"profile,omitempty"`
}

// AddReply takes the digest of one round's reply.
func (e *Entry) AddReply(digest string) {
	e.Reply = cmp.Or(e.Reply, digest)
	e.ReplyVaries = e.ReplyVaries || digest != e.Reply
}

// A Failure is why an entry stopped.
type Failure struct {
	Reason string `json:"reason"`
	// Output is the end of what the process printed.
	Output string `json:"output,omitempty"`
	// NotRun marks a scenario too large for the machine, which is nobody's fault.
	NotRun bool `json:"notRun,omitempty"`
}

func (f *Failure) Error() string { return f.Reason }

// A Round is one measured window. Durations are nanoseconds, sizes are bytes,
// and zero stands for unknown.
type Round struct {
	Calls    int64         `json:"calls"`
	Errors   int64         `json:"errors,omitempty"`
	Error    string        `json:"error,omitempty"` // the commonest one
	Duration time.Duration `json:"duration"`
	// Marked is set if the generator marked its window. If not, the figures
	// cover the generator's whole life.
	Marked    bool          `json:"marked,omitempty"`
	ServerCPU time.Duration `json:"serverCPU,omitempty"`
	ClientCPU time.Duration `json:"clientCPU,omitempty"`
	// GeneratorBound is set if the generator had no CPU to spare.
	GeneratorBound bool `json:"generatorBound,omitempty"`
	// Disturbance is the share of the round's cores that went to other programs or machines.
	Disturbance float64 `json:"disturbance,omitempty"`

	P50  time.Duration `json:"p50,omitempty"`
	P90  time.Duration `json:"p90,omitempty"`
	P99  time.Duration `json:"p99,omitempty"`
	P999 time.Duration `json:"p999,omitempty"`

	PeakMemory          int64 `json:"peakMemory,omitempty"`
	MemoryPerConnection int64 `json:"memoryPerConnection,omitempty"`
	Allocations         int64 `json:"allocations,omitempty"`
	AllocatedBytes      int64 `json:"allocatedBytes,omitempty"`
}

// A Profile is what an entry's profiling round found.
type Profile struct {
	// CPUFile and AllocationFile are relative to the results file.
	CPUFile        string `json:"cpuFile"`
	AllocationFile string `json:"allocationFile"`
	Samples        int64  `json:"samples"`
	Costs          []Cost `json:"costs"`
	// Round supplies allocation counts for servers that publish no expvar.
	Round Round `json:"round"`
}

// A Cost is the share of CPU time that one function spent in one layer.
type Cost struct {
	Layer    string  `json:"layer"`
	Function string  `json:"function"`
	Share    float64 `json:"share"`
}

// Load reads a saved run.
func Load(path string) (*Run, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	run, err := decode([]byte(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return run, nil
}

func decode(data []byte) (*Run, error) {
	// The version is read alone, because another version's fields may not fit.
	var head struct{ Version int }
	if err := json.Unmarshal(data, &head); err != nil {
		return nil, fmt.Errorf("not the results of godwit compare: %w", err)
	}
	if head.Version == 0 {
		return nil, errors.New("not the results of godwit compare: it has no version")
	}
	if head.Version != Version {
		return nil, fmt.Errorf("results have version %d; this godwit reads version %d", head.Version, Version)
	}
	run := new(Run)
	if err := json.Unmarshal(data, run); err != nil {
		return nil, fmt.Errorf("not the results of godwit compare: %w", err)
	}
	if slices.Contains(run.Contestants, nil) || slices.Contains(run.Scenarios, nil) {
		return nil, fmt.Errorf("a contestant or scenario is null")
	}
	for _, scenario := range run.Scenarios {
		if _, ok := MetricNamed(scenario.Metric); !ok || slices.Contains(scenario.Entries, nil) {
			return nil, fmt.Errorf("scenario %q has an unknown metric or a null entry", scenario.Name)
		}
	}
	return run, nil
}

// Scenario finds a scenario by name, or returns nil.
func (r *Run) Scenario(name string) *Scenario {
	return find(r.Scenarios, func(s *Scenario) bool { return s.Name == name })
}

// Contestant finds a contestant by name, or returns nil.
func (r *Run) Contestant(name string) *Contestant {
	return find(r.Contestants, func(c *Contestant) bool { return c.Name == name })
}

// Entry finds a contestant's entry, or returns nil.
func (s *Scenario) Entry(contestant string) *Entry {
	return find(s.Entries, func(e *Entry) bool { return e.Contestant == contestant })
}

// Reference returns the entry that the others are set against, or nil if none has results.
func (s *Scenario) Reference() *Entry {
	return find(s.Entries, func(e *Entry) bool { return e.Failure == nil && len(e.Rounds) > 0 })
}

func find[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

// Label is the value as suites and reports write it.
func (p Parameter) Label() string {
	switch {
	case p.Name != "size" || p.Value == 0:
	case p.Value%1e6 == 0 && p.Value%(1<<20) != 0:
		return fmt.Sprintf("%dMB", p.Value/1e6)
	case p.Value%1e3 == 0 && p.Value%(1<<20) != 0:
		return fmt.Sprintf("%dKB", p.Value/1e3)
	case p.Value%(1<<20) == 0:
		return fmt.Sprintf("%dMiB", p.Value>>20)
	case p.Value%(1<<10) == 0:
		return fmt.Sprintf("%dKiB", p.Value>>10)
	}
	return strconv.Itoa(p.Value)
}

func (p Parameter) String() string { return p.Name + "=" + p.Label() }
