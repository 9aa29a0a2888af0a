package compare

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/godwit/godwit/cmd/internal/compare/process"
	"github.com/godwit/godwit/cmd/internal/compare/result"
	"github.com/godwit/godwit/cmd/internal/compare/suite"
	"github.com/godwit/godwit/cmd/internal/load/config"
)

const (
	// saturated is the share of its cores at which a generator has none to spare.
	saturated = 0.92
	// deathNotice is how long a failed generator waits to learn that the server died first.
	deathNotice = 200 * time.Millisecond
)

// A job is one contestant in one scenario, while that scenario runs.
type job struct {
	*runner
	scenario *suite.Scenario
	entry    *suite.Entry
	record   *result.Entry
	config   config.Config
	request  *request // nil when the schema comes from the server
	// callsPerRun is how many calls one unit of the rate made in the last round.
	// It is above 1 where the load has scenarios, whose runs the rate counts.
	callsPerRun float64
}

func failure(of *process.Process, format string, args ...any) *result.Failure {
	f := &result.Failure{Reason: fmt.Sprintf(format, args...)}
	if of != nil {
		f.Output = of.Tail.String()
	}
	return f
}

// attempt runs one step and saves the results. A *result.Failure ends only
// this job; any other error ends the run.
func (j *job) attempt(ctx context.Context, step string, do func(context.Context) error) error {
	if j.record.Failure != nil {
		return nil
	}
	j.Progress(fmt.Sprintf("%s: %s: %s", j.scenario.Name, step, j.record.Contestant))
	guarded, release := guardMemory(ctx, j.freeMemory)
	defer release()
	err := do(guarded)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if err != nil && guarded.Err() != nil {
		err = context.Cause(guarded)
	}
	if f, ok := errors.AsType[*result.Failure](err); ok {
		j.record.Failure = f
	} else if err != nil {
		return err
	}
	return j.runner.save()
}

func (j *job) measure(ctx context.Context) error {
	round, err := j.round(ctx, nil)
	if err == nil {
		j.record.Rounds = append(j.record.Rounds, round)
	}
	return err
}

// round starts a server, loads it once and stops it. It profiles if given a capture.
func (j *job) round(ctx context.Context, capture *capture) (result.Round, error) {
	cores, err := j.place()
	if err != nil {
		return result.Round{}, err
	}
	values, err := j.addresses()
	if err != nil {
		return result.Round{}, err
	}
	w := &window{job: j, pprof: j.pprofEndpoint(values), capture: capture, cores: slices.Concat(cores.server, cores.generator)}
	if j.entry.Start != nil {
		w.server, err = j.startServer(ctx, values, cores.server)
		if err != nil {
			return result.Round{}, err
		}
		defer w.server.Stop()
	}
	round, err := j.load(ctx, w, values, cores)
	if w.server != nil {
		patience := time.Duration(0)
		if err != nil || round.Errors > 0 {
			patience = deathNotice
		}
		if exits(w.server, patience) {
			return result.Round{}, failure(w.server, "the server died: %v", exitOf(w.server))
		}
	}
	return round, err
}

func (j *job) load(ctx context.Context, w *window, values map[string]string, cores placement) (result.Round, error) {
	c := j.config
	c.Host, c.WarmUp = values["address"], j.scenario.Timing.Warmup
	if w.capture != nil {
		c.Total, c.MaxDuration, c.Duration = 0, 0, w.capture.length+captureMargin
	} else if c.Total == 0 && c.MaxDuration == 0 {
		c.Duration = j.scenario.Timing.Duration
	}
	g, err := j.generator(ctx, &c, values, len(cores.generator))
	if err != nil {
		return result.Round{}, err
	}
	if g.stop != nil {
		defer g.stop()
	}
	output, err := w.watch(ctx, g, &c, cores.generator)
	if err != nil {
		return result.Round{}, err
	}
	round, err := g.read(output, w.marked)
	if err != nil {
		return result.Round{}, failure(w.generator, "%v", err)
	}
	if round.Calls <= 0 {
		return result.Round{}, failure(w.generator, "no call finished")
	}
	w.fill(&round, c.Connections)
	if !cores.shared {
		busy := float64(round.ClientCPU) / float64(w.length()) / float64(len(cores.generator))
		round.GeneratorBound = round.GeneratorBound || busy >= saturated
	}
	if j.scenario.Metric == result.ClientCPU.Name || j.scenario.Metric == result.TotalCPU.Name || w.server == nil {
		round.GeneratorBound = false // the client is part of what is measured
	}
	return round, nil
}

func exits(p *process.Process, within time.Duration) bool {
	select {
	case <-p.Done():
	case <-time.After(within):
	}
	select {
	case <-p.Done():
		return true
	default:
		return false
	}
}
