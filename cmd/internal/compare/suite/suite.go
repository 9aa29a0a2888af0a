// Package suite owns the suite file: reading it, refusing a bad one with its
// line, and expanding its sweeps into scenarios. It starts nothing.
package suite

import (
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/load/config"
)

// The generators that can put a scenario's load on a server.
const (
	Load   = "load"   // godwit load
	H2load = "h2load" // nghttp2's h2load
	Client = "client" // a command that the suite names
)

// A Suite is a validated comparison.
type Suite struct {
	Name        string
	Dir         string // where commands run
	Contestants []*Contestant
	Scenarios   []*Scenario
}

// Timing is how long a scenario is run for.
type Timing struct {
	Rounds           int
	Warmup, Duration time.Duration
	Profile          time.Duration // zero for no profiling round
	Ready            time.Duration // how long a server may take to listen
}

// A Contestant is one server, or a client that holds its own.
type Contestant struct {
	Name    string
	Build   string // a shell command line
	Env     []string
	Address string // empty for a free port on loopback
	Pprof   string // a URL; empty for a free port, if a command asks for one
	Binary  string // the file whose size is reported

	start, client Command
}

// A Scenario is one load, at one point of its sweep.
type Scenario struct {
	Name      string
	Group     string // the name in the file, which a sweep's points share
	Sweep     []result.Parameter
	Generator string
	Metric    string
	Timing    Timing
	// Rate, if not zero, is the share of the first contestant's top rate to run at.
	Rate float64
	// Cores is how many cores the server gets; zero means half.
	Cores   int
	Size    int // the length of ${text} and ${bytes}
	Entries []*Entry
}

// An Entry is how one contestant takes part in one scenario.
type Entry struct {
	Contestant *Contestant
	Start      Command // empty if the client holds the server
	Client     Command // empty unless the generator is Client
	load       config.Config
	dataFiles  []string // those that the requests come from
}

// Config returns an entry's load settings, with the payload filled in and no host.
func (s *Scenario) Config(entry *Entry) config.Config {
	c := entry.load
	if !strings.Contains(c.Data.Text, textPlaceholder) && !strings.Contains(c.Data.Text, bytesPlaceholder) {
		return c
	}
	// The seed is fixed so that every contestant, in every run, gets the same payload.
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	random := rand.New(rand.NewPCG(1, 1))
	payload := make([]byte, s.Size)
	for i := range payload {
		payload[i] = alphabet[random.IntN(len(alphabet))]
	}
	c.Data.Text = strings.NewReplacer(
		textPlaceholder, string(payload),
		bytesPlaceholder, base64.StdEncoding.EncodeToString(payload),
	).Replace(c.Data.Text)
	return c
}

// A Selection picks scenarios and contestants by shell patterns. An empty list picks all.
type Selection struct {
	Scenarios, Contestants []string
}

// Check refuses a pattern that picks nothing, which is likely a typing mistake.
func (s Selection) Check(suite *Suite) error {
	for _, pattern := range s.Scenarios {
		if !slices.ContainsFunc(suite.Scenarios, Selection{Scenarios: []string{pattern}}.Scenario) {
			return fmt.Errorf("no scenario matches %q; --list shows them", pattern)
		}
	}
	for _, pattern := range s.Contestants {
		if !slices.ContainsFunc(suite.Contestants, Selection{Contestants: []string{pattern}}.Contestant) {
			return fmt.Errorf("no contestant matches %q; --list shows them", pattern)
		}
	}
	if !slices.ContainsFunc(suite.Scenarios, func(scenario *Scenario) bool { return len(s.Entries(scenario)) > 0 }) {
		return fmt.Errorf("none of the chosen contestants is in the chosen scenarios; --list shows them")
	}
	return nil
}

// Scenario reports whether a scenario is picked, by its own name or its sweep's.
func (s Selection) Scenario(scenario *Scenario) bool {
	return matches(s.Scenarios, scenario.Name) || matches(s.Scenarios, scenario.Group)
}

// Contestant reports whether a contestant is picked.
func (s Selection) Contestant(contestant *Contestant) bool {
	return matches(s.Contestants, contestant.Name)
}

// Entries returns the picked entries of a scenario.
func (s Selection) Entries(scenario *Scenario) []*Entry {
	return slices.DeleteFunc(slices.Clone(scenario.Entries), func(entry *Entry) bool {
		return !s.Scenario(scenario) || !s.Contestant(entry.Contestant)
	})
}

func matches(patterns []string, name string) bool {
	return len(patterns) == 0 || slices.ContainsFunc(patterns, func(pattern string) bool {
		matched, _ := path.Match(pattern, name) // a malformed pattern can still be a name
		return matched || pattern == name
	})
}
