package runner

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/godwit/godwit/cmd/internal/load/expect"
	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/scenario"
)

// caller makes one call at a time and reuses its memory for the next.
type caller struct {
	run    *run
	ctx    context.Context // its own child of run.calls, so that calls share no context lock
	cancel context.CancelFunc
	steps  []*stepCaller // by Step.Index; nil until the step is first taken
	vars   expect.Vars
}

// stepCaller is the part of a caller that makes the calls of one step.
type stepCaller struct {
	*scenario.Step
	run     *run
	ctx     context.Context // with the metadata, if that is the same for every call
	timed   *deadline       // the context of unary calls with a timeout; nil before the first
	builder *payload.Builder
	checker *expect.Checker // nil without checks
	options []grpc.CallOption
	kind    grpc.StreamDesc
	reply   payload.Reply
	keepAll bool // every reply is looked at

	turn         turn // of the call in flight
	request      payload.Request
	firstMessage []byte
	prepared     bool  // the request is the same for every call, and is not made again
	broken       error // a message of the call could not be rendered

	arrived arrivals
}

func newCaller(r *run) *caller {
	c := &caller{run: r, steps: make([]*stepCaller, len(r.Plan.Calls))}
	c.ctx, c.cancel = context.WithCancel(r.calls)
	return c
}

func (c *caller) close() {
	for _, s := range c.steps {
		if s != nil && s.timed != nil {
			s.timed.close()
		}
	}
	c.cancel()
}

func (c *caller) newStepCaller(step *scenario.Step) *stepCaller {
	s := &stepCaller{
		Step: step, run: c.run, ctx: c.ctx, builder: step.Source.NewBuilder(), options: step.Source.Codec.CallOptions(),
		kind:    grpc.StreamDesc{ClientStreams: step.Method.IsStreamingClient(), ServerStreams: step.Method.IsStreamingServer()},
		keepAll: step.Checks != nil || c.run.OnReply != nil || c.run.Log != nil,
	}
	if md, _ := step.Source.ConstantMetadata(); len(md) > 0 {
		s.ctx = metadata.NewOutgoingContext(s.ctx, md)
	}
	if step.Checks != nil {
		s.checker = step.Checks.NewChecker()
		if step.Checks.Metadata && !s.streams() {
			s.options = append(slices.Clip(s.options), grpc.Header(&s.checker.Header), grpc.Trailer(&s.checker.Trailer))
		}
	}
	return s
}

func (c *stepCaller) streams() bool { return c.kind.ClientStreams || c.kind.ServerStreams }

// call makes the call of a step and fills in o. An error means that its
// request could not be rendered.
func (c *caller) call(step *scenario.Step, now *turn, o *outcome) error {
	if c.steps[step.Index] == nil {
		c.steps[step.Index] = c.newStepCaller(step)
	}
	if err := c.steps[step.Index].call(now, &c.vars, o); err != nil {
		return step.Fault(fmt.Errorf("request %d: %w", now.number, err))
	}
	return nil
}

// prepare sets the request of the call, and tells the checker of it.
func (c *stepCaller) prepare(vars *expect.Vars) (err error) {
	now := &c.turn
	row := now.session.row
	if c.Feed != nil {
		row, err = c.Feed.At(now.nth)
		if err != nil {
			return err
		}
	}
	c.builder.SetScope(row, vars.Plain())
	c.request, err = c.builder.NthRequest(now.number, now.nth, now.session.id)
	if err != nil {
		return err
	}
	c.firstMessage = nil
	if len(c.request.Messages) > 0 {
		c.firstMessage = c.request.Messages[0].Bytes()
	}
	if c.checker != nil {
		c.checker.Begin(expect.Call{Request: c.firstMessage, Row: row, Vars: vars})
	}
	c.prepared = c.checker == nil && c.Source.Constant()
	return nil
}

func (c *stepCaller) call(now *turn, vars *expect.Vars, o *outcome) error {
	r := c.run
	c.turn = *now
	if !c.prepared {
		if err := c.prepare(vars); err != nil {
			return err
		}
	}
	c.reply.Keep = c.keepAll || c.sampled() || c.spotChecked()
	// The checker holds on to replies, and the log must not show an earlier call's.
	c.reply.Reuse = c.checker == nil && r.Log == nil
	if !c.reply.Reuse {
		c.reply.Bytes = nil
	}

	o.begin = time.Since(r.start)
	o.heard = o.begin
	if c.streams() {
		c.stream(&c.request, o)
	} else {
		o.err = c.unary(&c.request, o.begin)
		o.end = time.Since(r.start)
		if o.err == nil {
			c.took(o)
		}
	}
	if c.broken != nil {
		return c.broken
	}

	if o.err != nil {
		code := status.Code(o.err)
		o.cutOff = code == codes.Canceled && r.calls.Err() != nil
		o.unanswered = code == codes.Canceled || code == codes.DeadlineExceeded
	}
	if c.checker != nil {
		o.request, o.verdict = c.firstMessage, c.verdict(o)
		o.unmet = len(o.verdict.Failures) > 0
	}
	if r.Log != nil {
		c.logCall(c.request, o)
	}
	return nil
}

func (c *stepCaller) verdict(o *outcome) *expect.Verdict {
	if o.cutOff {
		return c.checker.SoFar()
	}
	return c.checker.End(o.err)
}

// sampled reports whether the result is to show the reply to the call in flight.
func (c *stepCaller) sampled() bool { return c.Index == 0 && c.run.sample.wants(c.turn.number) }

// spotChecked reports whether the reply to the call in flight is to be decoded after the run.
func (c *stepCaller) spotChecked() bool { return c.checker == nil && c.run.spot.wants(c.turn.nth) }

// took counts the call's latest reply, and shows it to whatever wants it.
func (c *stepCaller) took(o *outcome) {
	r := c.run
	o.received++
	o.filled = o.filled || !c.reply.Empty
	if !c.reply.Keep {
		return
	}
	if o.received == 1 && c.sampled() {
		r.sample.offer(c.turn.number, c.reply.Bytes)
	}
	if o.received == 1 && c.spotChecked() {
		r.spot.keep(c.Step, c.reply.Bytes)
	}
	if r.OnReply != nil && c.Index < len(r.Plan.Measured) {
		r.OnReply(c.Index, c.reply.Bytes)
	}
	if c.checker != nil {
		c.checker.Message(c.reply.Bytes)
	}
	if r.Log != nil && c.kind.ServerStreams {
		c.logMessage()
	}
	c.reply.Keep = c.keepAll
}

func withMetadata(ctx context.Context, request *payload.Request) context.Context {
	if len(request.Metadata) == 0 {
		return ctx
	}
	return metadata.NewOutgoingContext(ctx, request.Metadata)
}

func (c *stepCaller) unary(request *payload.Request, now time.Duration) error {
	ctx := c.ctx
	if timeout := c.Config.Timeout; timeout > 0 {
		if c.timed == nil || !c.timed.begin(now) {
			c.timed = newDeadline(c.ctx, c.run.start, timeout, now)
		}
		ctx = c.timed
		defer c.timed.end()
	}
	return c.turn.session.conn.Invoke(withMetadata(ctx, request), c.Path, request.Messages[0], &c.reply, c.options...)
}
