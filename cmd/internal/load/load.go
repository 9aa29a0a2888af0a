// Package load runs a load test from its config to its result. The packages
// beneath it each own one step; this one puts them in order.
package load

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/dial"
	"github.com/godwit/godwit/cmd/internal/load/live"
	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/result"
	"github.com/godwit/godwit/cmd/internal/load/runner"
	"github.com/godwit/godwit/cmd/internal/load/scenario"
	"github.com/godwit/godwit/cmd/internal/load/threshold"
)

// Env is what a test uses beside its config. Every field may be left out.
type Env struct {
	Stdin  io.Reader // for data given as @ or --binary
	Stderr io.Writer // for progress
	// Started is called when connections are up and the warm-up is over, and
	// Stopped when the last counted call has ended.
	Started, Stopped func()
	// OnReply is shown every reply message, those of the warm-up included, in
	// the run's codec and with the index of its step. Many goroutines call
	// it at once, and it must neither keep nor change the bytes, nor block.
	OnReply func(step int, reply []byte)
}

// Test is a load test that is ready to run. Close it when done.
type Test struct {
	config     config.Config
	env        Env
	target     *Target
	input      *payload.Input
	thresholds threshold.Set
	runner     runner.Runner
	debug      *debugLog
	metrics    *live.Server
	fallback   string // a warning that the transport is not the one asked for
}

// Prepare checks the config, the schema and the data, and connects. It sends
// no load.
func Prepare(ctx context.Context, c config.Config, env Env) (*Test, error) {
	t := newTest(c, env)
	if err := t.prepare(ctx); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func newTest(c config.Config, env Env) *Test {
	t := &Test{config: c, env: env}
	t.target = NewTarget(&t.config)
	t.runner.OnReply = env.OnReply
	if t.env.Stdin == nil {
		t.env.Stdin = io.MultiReader()
	}
	if t.env.Stderr == nil {
		t.env.Stderr = io.Discard
	}
	return t
}

func (t *Test) prepare(ctx context.Context) (err error) {
	c := &t.config
	if err := c.Validate(); err != nil {
		return err
	}
	t.thresholds, err = threshold.Parse(c.Thresholds)
	if err != nil {
		return err
	}
	if c.FindMaxRate && !t.thresholds.LimitsLatency() {
		return errors.New("find-max-rate needs a latency to keep, such as --threshold 'p99<5ms'")
	}
	t.input, err = payload.ReadInput(c, t.env.Stdin)
	if err != nil {
		return err
	}
	types, err := t.target.Schema(ctx)
	if err != nil {
		return err
	}
	findMethod := func(step *config.Config) (protoreflect.MethodDescriptor, error) { return NewTarget(step).Method(types) }
	t.runner.Plan, err = scenario.Compile(c, t.input, types, findMethod)
	if err != nil {
		return err
	}
	if err := t.thresholds.Check(t.runner.Outline(c)); err != nil {
		return err
	}
	dial.Close(t.target.extra) // the run has exactly the connections asked for
	conns, err := t.target.Conns(ctx)
	if err != nil {
		return err
	}
	for _, conn := range conns {
		t.runner.Conns = append(t.runner.Conns, conn)
	}
	t.fallback = dial.Fallback(c, conns)
	if c.Debug != "" {
		t.debug, err = openDebugLog(c)
		if err != nil {
			return err
		}
		t.runner.Log = t.debug.Logger
	}
	if c.Metrics != "" {
		t.metrics, err = live.Serve(c.Metrics, t.runner.Live)
		if err != nil {
			return err
		}
		_, _ = fmt.Fprintln(t.env.Stderr, "metrics at", t.metrics.URL) // there is nowhere to report a failure
	}
	return nil
}

// Close releases the connections.
func (t *Test) Close() {
	t.target.Close()
	t.metrics.Close()
	_ = t.debug.close() // Run has reported any error
}

// Method returns the method under test, or that of the first step.
func (t *Test) Method() protoreflect.MethodDescriptor { return t.runner.Plan.Calls[0].Method }

// FirstRequest returns the first message of request 0.
func (t *Test) FirstRequest() (proto.Message, error) {
	source := t.runner.Plan.Calls[0].Source
	request, err := source.NewBuilder().Request(0, "g0c0")
	if err != nil {
		return nil, err
	}
	if len(request.Messages) == 0 {
		return nil, fmt.Errorf("%s: the list is empty", t.input.Data.Origin)
	}
	return source.Codec.Decode(t.Method().Input(), request.Messages[0].Bytes())
}

// ballast is how much larger the heap is made to look. A generator's live
// heap is tiny, so it would otherwise be collected every few megabytes.
const ballast = 16 << 20

// Run sends the load. Ending ctx stops it early, with a result. Failed calls
// and thresholds are in the result; an error beside a result means that a
// template, or the setup of a worker that a ramp added, failed part-way.
func (t *Test) Run(ctx context.Context) (*result.Result, error) {
	c := &t.config
	if c.CPUs > 0 && c.CPUs != runtime.GOMAXPROCS(0) {
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(c.CPUs))
	}
	defer runtime.KeepAlive(make([]byte, ballast))
	view := newProgress(t.env.Stderr, c.Progress)
	defer view.clear()

	if err := t.runner.SetUp(ctx, c); err != nil && ctx.Err() == nil {
		return nil, err
	}
	var warmUp *result.Result
	if c.WarmUp > 0 && ctx.Err() == nil {
		var err error
		warmUp, err = t.run(ctx, t.warmUpConfig(), view, "warm-up")
		if err != nil {
			return nil, err
		}
	}
	late := awaitStart(ctx, c.StartAt, view)
	if err := ctx.Err(); err != nil {
		return nil, fmt.Errorf("stopped before the run began: %w", err)
	}
	if t.env.Started != nil {
		t.env.Started()
	}
	t.runner.Stopped = t.env.Stopped
	var res *result.Result
	var err error
	if c.FindMaxRate {
		res, err = t.search(ctx, view)
	} else {
		res, err = t.run(ctx, c, view, "")
	}
	if warmUp != nil {
		skip(res, warmUp)
	}
	t.annotate(res, late)
	return res, err
}

func (t *Test) run(ctx context.Context, c *config.Config, view *progress, label string) (*result.Result, error) {
	t.runner.Progress = view.follow(label, c)
	res, err := t.runner.Run(ctx, c)
	res.Name, res.Tags, res.Options = c.Name, c.Tags, optionsOf(c, t.input)
	return res, err
}

// warmUpConfig holds the level at which the run will start.
func (t *Test) warmUpConfig() *config.Config {
	c := t.config
	c.Duration, c.MaxDuration, c.DurationStop, c.MaxDetails = c.WarmUp, 0, "wait", 0
	if rate, paced := c.Rate(); paced {
		c.RPS = int(max(rate.Start, 1))
	} else if c.FindMaxRate {
		c.RPS = firstRate
	}
	c.Concurrency = int(max(c.WorkerCount().Start, 1))
	c.Load.Kind, c.Workers.Kind = "const", "const"
	return &c
}

// skip accounts in res for the calls of another run that is not reported.
func skip(res, other *result.Result) {
	res.Skipped += other.Count + other.Skipped
	res.CutOff += other.CutOff
	res.Generator.CPU += other.Generator.CPU
	res.Generator.CPUPerCall = res.Generator.CPU / time.Duration(max(res.Calls(), 1))
}

// awaitStart waits until at, if set, and returns how far past it the time is.
func awaitStart(ctx context.Context, at time.Time, view *progress) time.Duration {
	if at.IsZero() {
		return 0
	}
	if wait := time.Until(at); wait > 0 {
		view.note("connected; starting at %s, in %s", at.Format(time.RFC3339), wait.Round(time.Second))
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
	return time.Since(at)
}

func (t *Test) annotate(res *result.Result, late time.Duration) {
	if t.fallback != "" {
		res.Warnings, res.Options.Protocol = append(res.Warnings, t.fallback), ""
	}
	res.Warnings = append(res.Warnings, t.target.Warnings()...)
	res.Setup = t.runner.SetupCalls()
	res.Warnings = append(res.Warnings, t.runner.Plan.Warnings...)
	for _, step := range t.runner.Plan.Measured {
		if warning := idleStreamSettings(&t.config, step); warning != "" {
			res.Warnings = append(res.Warnings, warning)
		}
	}
	if late > time.Second {
		res.Warnings = append(res.Warnings, fmt.Sprintf("the run began %s after start-at; choose a later time", late.Round(time.Second)))
	}
	if c := &t.config; c.HTTP == "1.1" && c.Connections > 1 && c.Connections != c.Concurrency {
		res.Warnings = append(res.Warnings, "HTTP/1.1 takes a connection for each call in flight, so concurrency, not connections, set their number")
	}
	var err error
	res.Reply, err = t.runner.Reply()
	if err != nil {
		res.Warnings = append(res.Warnings, err.Error())
	}
	res.Warnings = append(res.Warnings, t.runner.UnreadableReplies()...)
	if err := t.debug.close(); err != nil {
		res.Warnings = append(res.Warnings, "the debug log is incomplete: "+err.Error())
	}
	res.Thresholds = t.thresholds.Judge(res)
}

// idleStreamSettings returns a warning of stream settings that the method's kind has no use for, or "".
// A step is not blamed for those that it inherits, which are meant for other steps.
func idleStreamSettings(run *config.Config, step *scenario.Step) string {
	c, method := step.Config, step.Method
	inherits := c != run && c.StreamCallCount == run.StreamCallCount && c.StreamCallDuration == run.StreamCallDuration &&
		c.StreamInterval == run.StreamInterval && c.StreamDynamicMessages == run.StreamDynamicMessages
	switch {
	case inherits, method.IsStreamingClient():
	case !method.IsStreamingServer() && (c.StreamCallCount > 0 || c.StreamCallDuration > 0):
		return fmt.Sprintf("%s is unary, so stream-call-count and stream-call-duration are not used", method.Name())
	case c.StreamInterval > 0 || c.StreamDynamicMessages:
		return fmt.Sprintf("%s takes one message, so stream-interval and stream-dynamic-messages are not used", method.Name())
	}
	return ""
}
