package compare

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/load/config"
)

// h2loadOvertime ends the connections that h2load can leave open at the end of a
// run on an overloaded machine, and would then wait for.
const h2loadOvertime = 10 * time.Second

var (
	h2loadRequests = regexp.MustCompile(`(?m)^requests: .* (\d+) succeeded, (\d+) failed`)
	h2loadData     = regexp.MustCompile(`(?m)^traffic: .*\((\d+)\) data`)
)

// checkH2load refuses what only the schema and the data files can show.
func checkH2load(r *request) error {
	switch {
	case r.method.IsStreamingClient() || r.method.IsStreamingServer():
		return errors.New("h2load makes unary calls only")
	case !r.constant:
		return errors.New("h2load sends one constant request, so it takes no lists or templates")
	}
	return findH2load()
}

func findH2load() error {
	if _, err := exec.LookPath("h2load"); err != nil {
		return errors.New("h2load is not on PATH; it comes with nghttp2 (Debian: nghttp2-client)")
	}
	return nil
}

func h2loadVersion() string {
	version, _ := exec.Command("h2load", "--version").Output() // without it there is no version to record
	return strings.TrimSpace(string(version))
}

func (j *job) h2load(ctx context.Context, c *config.Config, cores int) (generator, error) {
	e := newExchange(c, j.request)
	bodyFile, err := j.scratchFile("request", e.body)
	if err != nil {
		return generator{}, err
	}
	p, err := startProber(ctx, e, j.request)
	if err != nil {
		return generator{}, failure(nil, "the first call failed: %v", err)
	}
	j.record.AddReply(p.digest)
	args := []string{"h2load",
		fmt.Sprintf("--clients=%d", c.Connections),
		fmt.Sprintf("--max-concurrent-streams=%d", c.Concurrency/c.Connections),
		fmt.Sprintf("--threads=%d", max(1, min(cores, c.Connections))),
		fmt.Sprintf("--warm-up-time=%dms", max(c.WarmUp, time.Millisecond).Milliseconds()),
		fmt.Sprintf("--duration=%dms", c.Duration.Milliseconds()),
		fmt.Sprintf("--connection-active-timeout=%dms", (c.WarmUp + c.Duration + h2loadOvertime).Milliseconds()),
		"--data=" + bodyFile,
	}
	if e.http1 {
		args = append(args, "--h1")
	}
	for _, name := range slices.Sorted(maps.Keys(e.header)) {
		for _, value := range e.header[name] {
			args = append(args, "--header="+strings.ToLower(name)+": "+value)
		}
	}
	return generator{
		args:        append(args, e.url),
		startMarker: "Main benchmark duration is started for thread #0.",
		stopMarker:  "Main benchmark duration is over for thread #0.",
		stop:        p.stop,
		read: func(stdout []byte, _ bool) (result.Round, error) {
			j.record.AddReplies(p.finish(ctx))
			round, err := readH2load(stdout, int64(p.replySize), int64(c.Concurrency))
			if p.failure != nil && round.Errors == 0 {
				round.Errors, round.Error = 1, p.failure.Error()
			}
			return round, err
		},
	}, nil
}

// readH2load reads h2load's summary. A failed gRPC call is HTTP 200 and so a
// success to h2load; the bytes that came back give it away.
func readH2load(stdout []byte, replySize, inFlight int64) (result.Round, error) {
	requests, data := h2loadRequests.FindSubmatch(stdout), h2loadData.FindSubmatch(stdout)
	if requests == nil || data == nil {
		return result.Round{}, fmt.Errorf("h2load printed no summary: %.300s", stdout)
	}
	number := func(digits []byte) int64 {
		n, _ := strconv.ParseInt(string(digits), 10, 62) // saturates, and leaves room to add
		return n
	}
	succeeded, failed, received := number(requests[1]), number(requests[2]), number(data[1])
	round := result.Round{Calls: succeeded + failed, Errors: failed}
	if failed > 0 {
		round.Error = "h2load saw a reset stream, a closed connection or an HTTP error"
	}
	// The calls in flight at the window's start may have had their bytes before it.
	if replySize > 0 && received/replySize < succeeded-inFlight {
		round.Errors += succeeded - received/replySize
		round.Error = fmt.Sprintf("%d bytes came back from %d calls whose replies have %d each", received, succeeded, replySize)
	}
	return round, nil
}
