// Package config owns the settings of a load run: their names and defaults,
// which are ghz's, and how flags and JSON, TOML or YAML files set them. It
// opens no file but the config file and never touches the network.
package config

import (
	"runtime"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/schedule"
)

// DefaultTotal is the number of calls when neither a total nor a duration is set.
const DefaultTotal = 200

// Config is one load run. Start from Default. Its JSON form is a config file.
type Config struct {
	Host, Call string

	Proto, Protoset string
	ImportPaths     []string
	ReflectMetadata map[string]string

	MoreProtos, MoreProtosets []string // those after Proto and Protoset
	Reflect                   bool     // ask the server too, although there are files
	Headers                   []string // "name: value", for every call and for reflection

	Insecure, SkipTLS        bool
	CACert, Cert, Key, CName string
	Authority                string

	Protocol    string // grpc, grpc-web, connect, twirp or lean
	Codec       string // proto or json
	HTTP        string // 1.1, 2 or 3
	TwirpPrefix string

	Connections                            int
	ConnectTimeout, Keepalive              time.Duration
	LBStrategy                             string
	EnableCompression                      bool
	MaxRecvMessageSize, MaxSendMessageSize int

	Total                 int  // 0 means not set: DefaultTotal, or as many as fit the duration
	Endless               bool // --total 0 was given: without a duration, run until interrupted
	Concurrency           int
	RPS                   int
	Async                 bool
	MaxInFlight           int
	Timeout               time.Duration
	Duration, MaxDuration time.Duration
	DurationStop          string // close, wait or ignore
	SkipFirst             int
	WarmUp                time.Duration
	CountErrors           bool
	Load, Workers         Schedule
	StartAt               time.Time
	FindMaxRate           bool

	Data, Metadata                     Document
	DataFile, BinaryFile, MetadataFile string
	Binary                             bool // protobuf on standard input

	Feed      string
	Expect    []string
	Setup     []Step
	Scenarios []Scenario // in place of Call

	setupJSON, scenariosJSON string // as the file had them

	StreamInterval, StreamCallDuration time.Duration
	StreamCallCount                    int
	StreamDynamicMessages              bool

	DisableTemplateFunctions, DisableTemplateData bool

	Output, Format string
	MaxDetails     int
	Name           string
	Tags           map[string]string
	Thresholds     []string
	Progress       string // auto, always or never
	Metrics        string // where to serve live figures
	CPUs           int
	Debug          string
}

// Document is JSON text that may hold template actions.
type Document struct {
	Text   string
	Origin string // the file or flag that errors name; lines of Text are lines there
}

// Schedule is how the call rate or the worker count changes during a run.
type Schedule struct {
	Kind                      string // const, step or line
	Start, End, Step          int
	StepDuration, MaxDuration time.Duration
}

// Default returns the settings of a run with no flags and no file.
func Default() Config {
	return Config{
		Protocol: "grpc", Codec: "proto", HTTP: "2",
		Connections: 1, ConnectTimeout: 10 * time.Second,
		MaxRecvMessageSize: maxCount, MaxSendMessageSize: maxCount,
		Concurrency: 50, MaxInFlight: 10_000, Timeout: 20 * time.Second, DurationStop: "close",
		Load:    Schedule{Kind: "const"},
		Workers: Schedule{Kind: "const", Step: 1},
		Format:  "summary", MaxDetails: 1_000_000, Progress: "auto",
		CPUs: runtime.GOMAXPROCS(0),
	}
}

// Limits returns the number of calls and the time after which the run stops.
// Zero means no such limit.
func (c *Config) Limits() (calls int, length time.Duration) {
	switch {
	case c.MaxDuration > 0:
		return c.Total, c.MaxDuration
	case c.Duration > 0:
		return 0, c.Duration
	case c.Total > 0, c.Endless:
		return c.Total, 0
	}
	return DefaultTotal, 0
}

// SplitsNames reports whether TLS verifies another name than the :authority.
func (c *Config) SplitsNames() bool {
	return !c.Insecure && c.CName != "" && c.Authority != "" && c.CName != c.Authority
}

// StopMode returns DurationStop as close, wait and ignore are spelled.
func (c *Config) StopMode() string { return strings.ToLower(strings.TrimSpace(c.DurationStop)) }

// Rate returns the calls per second, and false when the rate is unlimited.
func (c *Config) Rate() (schedule.Ramp, bool) {
	return c.Load.ramp(c.RPS), c.Load.Kind != "const" || c.RPS > 0
}

// WorkerCount returns the number of workers over time.
func (c *Config) WorkerCount() schedule.Ramp { return c.Workers.ramp(c.Concurrency) }

func (s Schedule) ramp(constant int) schedule.Ramp {
	if s.Kind == "const" {
		return schedule.Constant(int64(constant))
	}
	ramp := schedule.Ramp{Start: int64(s.Start), Step: int64(s.Step), End: int64(s.End), Every: s.StepDuration, Limit: s.MaxDuration}
	if s.Kind == "line" {
		ramp.Every = time.Second
	}
	return ramp
}
