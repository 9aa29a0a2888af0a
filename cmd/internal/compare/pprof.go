package compare

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/pprof/profile"

	"github.com/godwit/godwit/cmd/internal/compare/profiles"
	"github.com/godwit/godwit/cmd/internal/compare/result"
)

const (
	pprofPath = "/debug/pprof"
	// captureMargin keeps the load on until the profile has certainly ended.
	captureMargin  = 300 * time.Millisecond
	fetchTimeout   = 30 * time.Second
	maxProfileSize = 64 << 20
)

// An endpoint is a server's net/http/pprof handler. A nil one has nothing to tell.
type endpoint struct {
	root     string // the URL without /debug/pprof
	noExpvar atomic.Bool
}

func (j *job) hasPprof() bool {
	return j.entry.Contestant.Pprof != "" || j.entry.Start.Uses("pprof") || j.entry.Start == nil && j.entry.Client.Uses("pprof")
}

func (j *job) pprofEndpoint(values map[string]string) *endpoint {
	switch url := j.entry.Contestant.Pprof; {
	case url != "":
		return &endpoint{root: strings.TrimSuffix(strings.TrimSuffix(url, "/"), pprofPath)}
	case j.hasPprof():
		return &endpoint{root: "http://" + values["pprof"]}
	}
	return nil
}

func (e *endpoint) get(ctx context.Context, path string, wait time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, wait+fetchTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, e.root+path, nil)
	if err != nil {
		return nil, err
	}
	// No proxy, and no compression to add to the server's CPU time.
	response, err := (&http.Transport{DisableKeepAlives: true, DisableCompression: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return io.ReadAll(io.LimitReader(response.Body, maxProfileSize))
}

// heapCounters are two fields of runtime.MemStats, or zero if unknown.
type heapCounters struct{ Mallocs, TotalAlloc int64 }

var heapTextCounters = regexp.MustCompile(`(?s)\n# TotalAlloc = (\d+)\n.*\n# Mallocs = (\d+)\n`)

// counters asks expvar, which costs the server next to nothing. The text form
// of the heap profile has the same counters but costs milliseconds, so it is
// asked only in a round whose CPU time does not count.
func (e *endpoint) counters(ctx context.Context, mayDisturb bool) (c heapCounters) {
	if e == nil {
		return c
	}
	if !e.noExpvar.Load() {
		var vars struct{ Memstats heapCounters }
		if body, err := e.get(ctx, "/debug/vars", 0); err == nil && json.Unmarshal(body, &vars) == nil {
			return vars.Memstats
		}
		e.noExpvar.Store(true)
	}
	if mayDisturb {
		body, _ := e.get(ctx, pprofPath+"/heap?debug=1", 0) // fetching the profiles will report the error
		if match := heapTextCounters.FindSubmatch(body); match != nil {
			c.TotalAlloc, _ = strconv.ParseInt(string(match[1]), 10, 64)
			c.Mallocs, _ = strconv.ParseInt(string(match[2]), 10, 64)
		}
	}
	return c
}

// A capture fetches a round's two profiles while the load runs. A nil one does nothing.
type capture struct {
	length   time.Duration
	atMarker bool // the generator is known to mark its window

	done      chan struct{} // nil until started; closed when the fields below are set
	cpu, heap *profile.Profile
	err       error
}

func (c *capture) start(ctx context.Context, e *endpoint) {
	if c == nil || c.done != nil {
		return
	}
	c.done = make(chan struct{})
	go func() {
		defer close(c.done)
		c.cpu, c.err = e.profile(ctx, fmt.Sprintf("/profile?seconds=%d", c.length/time.Second), c.length)
		if c.err == nil {
			// A heap profile is as old as the last collection, so ask for one.
			c.heap, c.err = e.profile(ctx, "/heap?gc=1", 0)
		}
	}()
}

func (c *capture) wait() {
	if c != nil && c.done != nil {
		<-c.done
	}
}

func (e *endpoint) profile(ctx context.Context, path string, wait time.Duration) (*profile.Profile, error) {
	body, err := e.get(ctx, pprofPath+path, wait)
	if err != nil {
		return nil, err
	}
	return profile.ParseData(body)
}

// profile runs the job's profiling round. Figures from the other rounds stand
// without it, so its failure is only a note.
func (j *job) profile(ctx context.Context) error {
	// pprof counts in whole seconds.
	c := &capture{length: (j.scenario.Timing.Profile + time.Second - 1).Truncate(time.Second), atMarker: j.record.Rounds[0].Marked}
	round, err := j.round(ctx, c)
	if err == nil && c.heap == nil {
		err = fmt.Errorf("its pprof endpoint: %w", c.err)
	}
	if err != nil {
		if ctx.Err() == nil {
			j.note("%s has no profile in %s: %v", j.record.Contestant, j.scenario.Name, err)
		}
		return nil
	}
	name := path.Join("profiles", j.runner.record.Date.Format(stampLayout), fileName(j.scenario.Name), fileName(j.record.Contestant))
	p := &result.Profile{CPUFile: name + ".cpu.pprof", AllocationFile: name + ".allocs.pprof", Round: round}
	p.Costs, p.Samples = profiles.Attribute(c.cpu)
	c.heap.DefaultSampleType = "alloc_space"
	for file, captured := range map[string]*profile.Profile{p.CPUFile: c.cpu, p.AllocationFile: c.heap} {
		var data bytes.Buffer
		if err := captured.Write(&data); err != nil {
			return err
		}
		if err := j.writeFile(file, data.Bytes()); err != nil {
			return err
		}
	}
	j.record.Profile = p
	return nil
}

var unsafeInFileName = regexp.MustCompile(`[^a-z0-9_-]+`)

// fileName is safe on every file system, and differs for names that differ.
func fileName(name string) string {
	const longest = 80
	safe := unsafeInFileName.ReplaceAllString(strings.ToLower(name), "-")
	if safe == name && len(name) <= longest {
		return name
	}
	return fmt.Sprintf("%.*s-%.3x", longest, safe, sha256.Sum256([]byte(name)))
}
