package compare

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/godwit/godwit/cmd/internal/compare/replies"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/compare/suite"
	"github.com/godwit/godwit/cmd/internal/load"
	"github.com/godwit/godwit/cmd/internal/load/config"
	loadresult "github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/templates"
	"github.com/godwit/godwit/cmd/internal/load/textfile"
)

// The lines with which godwit load and client commands mark their window.
const (
	startMarker = "godwit-compare: start"
	stopMarker  = "godwit-compare: stop"
)

// A generator is a command that loads a server, and the way to read it.
type generator struct {
	args, env               []string
	startMarker, stopMarker string
	read                    func(stdout []byte, marked bool) (result.Round, error)
	// stop, if set, ends what was started beside the command.
	stop func()
}

// generated is what Generate prints: the result of godwit load, with more keys.
type generated struct {
	*loadresult.Result
	sampled
}

// sampled has the tallies of the replies to one call, or to each step of scenarios.
type sampled struct {
	Replies *result.Replies            `json:"sampledReplies,omitempty"`
	ByStep  map[string]*result.Replies `json:"sampledSteps,omitempty"`
}

func (j *job) generator(ctx context.Context, c *config.Config, values map[string]string, cores int) (generator, error) {
	if j.scenario.Generator == suite.H2load {
		return j.h2load(ctx, c, cores)
	}
	// Calls cut off at the end would cost the server CPU without being counted.
	c.DurationStop, c.Format, c.MaxDetails, c.Progress = "wait", "json", 0, "never"
	g := generator{startMarker: startMarker, stopMarker: stopMarker, read: j.readResult}
	if j.scenario.Generator == suite.Load || j.entry.Client.Uses("config") {
		text, err := json.Marshal(c)
		if err != nil {
			return g, err
		}
		values["config"], err = j.scratchFile("load.json", text)
		if err != nil {
			return g, err
		}
	}
	if j.scenario.Generator == suite.Load {
		g.args = append(slices.Clone(j.Generator), values["config"])
		return g, nil
	}
	if j.entry.Client.Uses("request") {
		var err error
		values["request"], err = j.scratchFile("request", j.request.body)
		if err != nil {
			return g, err
		}
	}
	maps.Copy(values, map[string]string{
		"call": c.Call, "size": strconv.Itoa(j.scenario.Size), "rps": strconv.Itoa(c.RPS),
		"connections": strconv.Itoa(c.Connections), "concurrency": strconv.Itoa(c.Concurrency),
		"warmup": c.WarmUp.String(), "duration": c.Duration.String(),
	})
	g.args, g.env = j.entry.Client.Expand(values), j.entry.Contestant.Env
	return g, nil
}

func (r *runner) scratchFile(name string, data []byte) (string, error) {
	path := filepath.Join(r.scratch, name)
	return path, os.WriteFile(path, data, 0o600)
}

// readResult reads the JSON of godwit load, of ghz, or of a client that imitates them.
func (j *job) readResult(stdout []byte, marked bool) (result.Round, error) {
	printed, err := loadresult.Parse("the generator's output", stdout)
	if err != nil {
		return result.Round{}, err
	}
	round := result.Round{Calls: printed.Calls(), Errors: printed.Errors(), Duration: printed.Total,
		GeneratorBound: printed.Generator.Limited}
	if marked {
		round.Calls = printed.Count + int64(j.config.SkipFirst) // the rest of Skipped was the warm-up
	} else if round.Calls > printed.Count {
		round.Duration = 0 // Total leaves out the warm-up that Calls includes
	}
	for _, text := range slices.Sorted(maps.Keys(printed.ErrorDistribution)) {
		if printed.ErrorDistribution[text] > printed.ErrorDistribution[round.Error] {
			round.Error = text
		}
	}
	countUnmet(&round, printed)
	j.callsPerRun = printed.CallsPerRun()
	latency := printed.DueLatency
	if latency == nil {
		latency = printed.Latency
	}
	if latency != nil {
		round.P50, round.P90, round.P99, round.P999 = latency.P50, latency.P90, latency.P99, latency.P999
	} else {
		round.P50, _ = printed.Percentile(50) // zero stands for unknown
		round.P90, _ = printed.Percentile(90)
		round.P99, _ = printed.Percentile(99)
		round.P999, _ = printed.Percentile(99.9)
	}
	// Templates give each run requests of its own, and so replies of its own.
	if printed.Reply != nil && j.config.Call != "" && !j.templated() {
		j.record.AddReply(printed.Reply.Digest)
	}
	var tallies sampled
	_ = json.Unmarshal(stdout, &tallies) // other generators print no such keys
	j.record.AddReplies(tallies.Replies)
	j.record.AddStepReplies(tallies.ByStep)
	return round, nil
}

// countUnmet counts a call that failed an expectation as a failed call.
func countUnmet(round *result.Round, printed *loadresult.Result) {
	round.Errors = min(round.Calls, round.Errors+printed.Unmet)
	for _, expectation := range printed.Expectations {
		if expectation.Unmet > 0 && round.Error == "" {
			round.Error = "expected " + expectation.Expression
		}
	}
}

func (j *job) templated() bool {
	text := j.config.Data.Text
	if j.config.DataFile != "" {
		text, _ = textfile.Read(j.config.DataFile) // the generator has just read it
	}
	return !j.config.DisableTemplateData && templates.HasActions(text)
}

// Generate is godwit load as a comparison runs it, in a process of its own: it
// marks its window, and stays until the readings are taken and stdin is closed.
func Generate(ctx context.Context, configFile string, stdin io.Reader, stdout, stderr io.Writer) error {
	c, _, err := config.Read(configFile)
	if err != nil {
		return err
	}
	env := load.Env{
		Stdin: stdin, Stderr: stderr,
		Started: func() { fmt.Fprintln(stderr, startMarker) },
		Stopped: func() {
			fmt.Fprintln(stderr, stopMarker)
			_, _ = io.Copy(io.Discard, stdin) // an error ends the wait just as well
		},
	}
	var watches []*replies.Watch
	env.OnReply = func(step int, reply []byte) { watches[step].Observe(reply) }
	test, err := load.Prepare(ctx, c, env)
	if err != nil {
		return err
	}
	defer test.Close()
	kinds := test.ReplyKinds()
	for range kinds {
		watches = append(watches, replies.NewWatch())
	}
	measured, err := test.Run(ctx)
	if measured == nil {
		return err
	}
	output := generated{Result: measured}
	if c.Call != "" {
		output.Replies = tallyOf(watches[0], kinds[0], measured.Whole())
	}
	output.ByStep = map[string]*result.Replies{}
	for i, step := range measured.Steps {
		output.ByStep[step.Name] = tallyOf(watches[i], kinds[i], step)
	}
	return errors.Join(err, json.NewEncoder(stdout).Encode(output))
}

// tallyOf returns what is known of the replies to one step, or nil if nothing is.
func tallyOf(watch *replies.Watch, kind load.ReplyKind, figures loadresult.Part) *result.Replies {
	tally := watch.Tally(kind.Decode, kind.SameRequest && !kind.Streams)
	if kind.Streams && !kind.Timed && figures.Errors == 0 {
		tally = cmp.Or(tally, new(result.Replies))
		tally.Streams = result.Streams{Alike: kind.SameRequest, Count: figures.Count, Messages: figures.Messages.Received}
	}
	return tally
}
