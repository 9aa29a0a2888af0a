// Package scenario turns a config into the plan of what each worker sends, and
// checks all of it before any call is made. A config with one call becomes one
// scenario of one step.
package scenario

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/config"
	"github.com/godwit/godwit/cmd/internal/load/expect"
	"github.com/godwit/godwit/cmd/internal/load/feed"
	"github.com/godwit/godwit/cmd/internal/load/payload"
	"github.com/godwit/godwit/cmd/internal/load/schema"
	"github.com/godwit/godwit/cmd/internal/load/templates"
	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// Plan is what a run sends. It is safe for concurrent use.
type Plan struct {
	Setup     []*Step
	Scenarios []*Scenario
	Calls     []*Step               // the steps that make a call: the scenarios', then the setup's
	Measured  []*Step               // those of Calls that are the scenarios'
	Feed      *feed.Cycle[feed.Row] // a row for each worker; may be nil
	Named     bool                  // the config has scenarios, so figures are kept for each
	Warnings  []string

	mix mix
}

// Scenario is steps that one worker takes in order.
type Scenario struct {
	Index  int // in Plan.Scenarios
	Name   string
	Weight float64
	Steps  []*Step
	First  *Step // the first that makes a call
	Last   *Step // the last that makes a call
	Pauses bool  // some step has a pause
}

// Step is a call and then a pause. Either may be missing.
type Step struct {
	Pause config.Pause

	// The rest is set only if there is a call.
	Index  int    // in Plan.Calls
	Name   string // scenario/step; empty for the one call of a config without scenarios
	Config *config.Config
	Method protoreflect.MethodDescriptor
	Path   string
	Source *payload.Source
	Checks *expect.Checks        // may be nil
	Feed   *feed.Cycle[feed.Row] // a row for each call, in place of the worker's; may be nil

	place string // what errors call the step
	uses  templates.Uses
}

// MethodFinder returns the method that a config calls.
type MethodFinder func(*config.Config) (protoreflect.MethodDescriptor, error)

// compiler holds what all the steps of a plan share.
type compiler struct {
	plan   *Plan
	config *config.Config
	input  *payload.Input
	types  *schema.Schema
	find   MethodFinder
}

// Compile checks c, whose own data and metadata are in input.
func Compile(c *config.Config, input *payload.Input, types *schema.Schema, find MethodFinder) (*Plan, error) {
	p := &Plan{Named: len(c.Scenarios) > 0}
	b := &compiler{plan: p, config: c, input: input, types: types, find: find}
	p.warn(input.Warning(c))
	var scope expect.Scope
	var err error
	p.Setup, err = b.steps("setup", c.Setup, &scope, true)
	if err != nil {
		return nil, err
	}
	for i, s := range c.Scenarios {
		steps, err := b.steps(s.Name, s.Steps, scope.Fork(), false)
		if err != nil {
			return nil, err
		}
		p.Scenarios = append(p.Scenarios, &Scenario{Index: i, Name: s.Name, Weight: s.Weight, Steps: steps})
	}
	if !p.Named {
		only := &Step{Config: c}
		if err := b.call(only, input, nil, &scope); err != nil {
			return nil, err
		}
		p.Scenarios = []*Scenario{{Weight: 1, Steps: []*Step{only}}}
	}
	for _, s := range p.Scenarios {
		calls := p.number(s.Steps)
		s.First, s.Last = calls[0], calls[len(calls)-1]
		s.Pauses = slices.ContainsFunc(s.Steps, func(step *Step) bool { return step.Pause.Most > 0 })
	}
	p.Measured = slices.Clone(p.Calls)
	p.number(p.Setup)
	p.mix, err = newMix(p.Scenarios)
	if err != nil {
		return nil, err
	}
	return p, b.openFeeds()
}

// number adds those of steps that make a call to p.Calls, and returns them.
func (p *Plan) number(steps []*Step) []*Step {
	before := len(p.Calls)
	for _, step := range steps {
		if step.Method != nil {
			step.Index = len(p.Calls)
			p.Calls = append(p.Calls, step)
		}
	}
	return p.Calls[before:]
}

func (p *Plan) warn(warning string) {
	if warning != "" && !slices.Contains(p.Warnings, warning) {
		p.Warnings = append(p.Warnings, warning)
	}
}

// Fault returns err with the place of the step in its config file.
func (s *Step) Fault(err error) error {
	if s.place == "" {
		return err
	}
	return fmt.Errorf("%s: %w", s.place, err)
}

func (b *compiler) steps(owner string, written []config.Step, scope *expect.Scope, isSetup bool) ([]*Step, error) {
	var steps []*Step
	taken := map[string]int{}
	for i := range written {
		w := &written[i]
		step := &Step{Pause: w.Pause}
		steps = append(steps, step)
		if w.Call == "" {
			continue
		}
		name := cmp.Or(w.Name, w.Call[strings.LastIndexAny(w.Call, "./")+1:])
		taken[name]++
		if taken[name] > 1 && w.Name != "" {
			return nil, fmt.Errorf("%s: %s has two steps named %q", w.Place, owner, name)
		}
		if taken[name] > 1 {
			name = fmt.Sprintf("%s#%d", name, taken[name])
		}
		step.Name = owner + "/" + name
		step.place = w.Place + ": " + step.Name
		if err := b.step(step, w, scope, isSetup); err != nil {
			return nil, step.Fault(err)
		}
	}
	return steps, nil
}

func (b *compiler) step(step *Step, written *config.Step, scope *expect.Scope, isSetup bool) error {
	base := *b.config
	base.Data, base.DataFile, base.BinaryFile, base.Binary, base.Expect = config.Document{}, "", "", false, nil
	var err error
	step.Config, err = base.ForStep(written)
	if err != nil {
		return err
	}
	if strings.TrimSpace(step.Config.Data.Text) == "@" {
		return errors.New("a step cannot read standard input; use data-file")
	}
	if step.Config.StreamDynamicMessages && step.Config.BinaryFile != "" {
		return errors.New("stream-dynamic-messages needs JSON data, not binary")
	}
	input, err := payload.ReadInput(step.Config, nil)
	if err != nil {
		return err
	}
	b.plan.warn(input.Warning(step.Config))
	shared := b.input.Metadata
	if isSetup {
		shared = b.withoutUnsaved(shared, scope.Saved())
	}
	input.Metadata, err = overlay(shared, input.Metadata)
	if err != nil {
		return err
	}
	return b.call(step, input, written.Save, scope)
}

func (b *compiler) call(step *Step, input *payload.Input, saves []config.Save, scope *expect.Scope) (err error) {
	step.Method, err = b.find(step.Config)
	if err != nil {
		return err
	}
	step.Path = schema.Path(step.Method)
	step.Source, err = payload.NewSource(step.Config, input, b.types, step.Method)
	if err != nil {
		return err
	}
	for _, warning := range step.Source.Warnings {
		b.plan.warn(warning)
	}
	step.uses = step.Source.Uses()
	saved := scope.Saved()
	for _, name := range step.uses.Variables {
		if !slices.Contains(saved, name) {
			return fmt.Errorf("no earlier step saves .Vars.%s%s", name, tree.Suggest(name, saved))
		}
	}
	step.Checks, err = scope.Compile(expect.Step{
		Method: step.Method, Codec: step.Source.Codec, Expect: step.Config.Expect, Save: saves,
		TextRows: feed.IsTable(cmp.Or(step.Config.Feed, b.config.Feed)),
	})
	if step.Checks != nil {
		step.uses.Add(templates.Uses{Row: step.Checks.UsesRow, Columns: step.Checks.Columns})
	}
	return err
}
