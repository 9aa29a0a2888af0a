package config

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// MaxSteps bounds the steps of a config, each of which has histograms of its own.
const MaxSteps = 500

// Scenario is steps that one worker takes in order.
type Scenario struct {
	Name   string
	Weight float64
	Steps  []Step
}

// Step is a call, a pause, or a call and then a pause.
type Step struct {
	Name, Call string
	Place      string // file:line
	Save       []Save
	Pause      Pause

	origin   string
	settings []tree.Node // those of stepKeys that it sets
}

// Save keeps the value of a CEL expression for later steps.
type Save struct{ Name, Expression string }

// Pause is a time from Least to Most.
type Pause struct{ Least, Most time.Duration }

// stepKeys are the settings of a run that a step may have for itself.
var stepKeys = []string{
	"call", "data", "data-file", "binary-file", "metadata", "metadata-file", "feed", "expect", "timeout",
	"stream-interval", "stream-call-count", "stream-call-duration", "stream-dynamic-messages",
}

// ForStep returns the settings of one step. It inherits those of c, apart from
// the metadata and the feed, which are not simply replaced.
func (c *Config) ForStep(s *Step) (*Config, error) {
	own := *c
	own.Metadata, own.MetadataFile, own.Feed = Document{}, "", ""
	_, err := own.Apply(s.origin, &tree.Node{Kind: tree.Object, Kids: s.settings})
	return &own, err
}

// fileSettings are the keys that have no flag.
func (c *Config) fileSettings() []setting {
	return []setting{
		{name: "setup", value: &structure[[]Step]{&c.Setup, &c.setupJSON, decodeSteps}},
		{name: "scenarios", value: &structure[[]Scenario]{&c.Scenarios, &c.scenariosJSON, decodeScenarios}},
	}
}

// structure is a value that only a file can set.
type structure[T any] struct {
	to    *T
	json  *string
	parse func(n *tree.Node, origin string) (T, error)
}

func (s *structure[T]) set(string) error { return errors.New("only a config file can set this") }
func (s *structure[T]) String() string   { return *s.json }

func (s *structure[T]) decode(n *tree.Node, origin string) (err error) {
	*s.json = n.JSON()
	*s.to, err = s.parse(n, origin)
	return err
}

func (s *structure[T]) MarshalJSON() ([]byte, error) {
	if *s.json == "" {
		return []byte("null"), nil
	}
	return []byte(*s.json), nil
}

// placedError names its file and line, which are those of a nested key.
type placedError struct{ error }

func errorAt(origin string, n *tree.Node, format string, args ...any) error {
	return placedError{fmt.Errorf("%s:%d: %s", origin, n.Line, fmt.Sprintf(format, args...))}
}

// eachKey passes the members of an object to use. An unknown key is an error
// here, since a misspelt expect would let every reply pass.
func eachKey(n *tree.Node, origin, what string, known []string, use func(key string, member *tree.Node) error) error {
	if n.Kind != tree.Object {
		return errorAt(origin, n, "expected the keys of %s, found %s", what, n.Kind)
	}
	lines := map[string]int{}
	for i := range n.Kids {
		member := &n.Kids[i]
		key := strings.ToLower(member.Key)
		if !slices.Contains(known, key) {
			return errorAt(origin, member, "%s has no key %q%s", what, member.Key, tree.Suggest(key, known))
		}
		if line, twice := lines[key]; twice {
			return errorAt(origin, member, "%s: already set on line %d", member.Key, line)
		}
		lines[key] = member.Line
		if member.Kind == tree.Null {
			continue
		}
		err := use(key, member)
		if _, placed := errors.AsType[placedError](err); placed {
			return err
		}
		if err != nil {
			return errorAt(origin, member, "%s: %v", member.Key, err)
		}
	}
	return nil
}

func decodeScenarios(list *tree.Node, origin string) ([]Scenario, error) {
	if list.Kind != tree.Array || len(list.Kids) == 0 {
		return nil, errors.New("expected a list of scenarios, each with a name and steps")
	}
	var all []Scenario
	for i := range list.Kids {
		n := &list.Kids[i]
		s := Scenario{Name: "scenario" + strconv.Itoa(i+1), Weight: 1}
		err := eachKey(n, origin, "a scenario", []string{"name", "weight", "steps"}, func(key string, member *tree.Node) (err error) {
			switch key {
			case "name":
				s.Name, err = decodeName(member)
			case "weight":
				s.Weight, err = decodeWeight(member)
			case "steps":
				s.Steps, err = decodeSteps(member, origin)
			}
			return err
		})
		switch {
		case err != nil:
			return nil, err
		case !slices.ContainsFunc(s.Steps, func(step Step) bool { return step.Call != "" }):
			return nil, errorAt(origin, n, "the scenario %q has no step with a call", s.Name)
		case slices.ContainsFunc(all, func(other Scenario) bool { return other.Name == s.Name }):
			return nil, errorAt(origin, n, "two scenarios are named %q", s.Name)
		}
		all = append(all, s)
	}
	return all, nil
}

var (
	partName     = regexp.MustCompile(`^[^/<>=\p{Cc}]+$`)
	variableName = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// decodeName refuses the names that a threshold could not spell.
func decodeName(n *tree.Node) (string, error) {
	name := strings.TrimSpace(n.Text)
	if !partName.MatchString(name) || len(name) > 200 {
		return "", errors.New("expected from 1 to 200 bytes of text, without '/', '<', '>' or '='")
	}
	lastWord := strings.ToLower(name[strings.LastIndexByte(name, '.')+1:])
	if slices.Contains([]string{"sent", "first", "gap"}, lastWord) {
		return "", fmt.Errorf("%q has a meaning in thresholds; choose another name", lastWord)
	}
	return name, nil
}

func decodeWeight(n *tree.Node) (float64, error) {
	weight, err := strconv.ParseFloat(strings.TrimSuffix(strings.TrimSpace(n.Text), "%"), 64)
	thousandths := weight * 1000
	if err != nil || !(weight >= 0 && weight <= 1e6) || math.Abs(thousandths-math.Round(thousandths)) > 1e-6 {
		return 0, fmt.Errorf("%q is not a number from 0 to 1000000 with at most three decimals", n.Text)
	}
	return weight, nil
}

func decodeSteps(list *tree.Node, origin string) ([]Step, error) {
	if list.Kind != tree.Array {
		return nil, fmt.Errorf("expected a list of steps, found %s", list.Kind)
	}
	steps := make([]Step, len(list.Kids))
	for i := range steps {
		if err := steps[i].decode(&list.Kids[i], origin); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

func (s *Step) decode(n *tree.Node, origin string) error {
	s.origin, s.Place = origin, fmt.Sprintf("%s:%d", origin, n.Line)
	known := slices.Concat(stepKeys, []string{"name", "save", "pause"})
	err := eachKey(n, origin, "a step", known, func(key string, member *tree.Node) (err error) {
		switch key {
		case "name":
			s.Name, err = decodeName(member)
		case "save":
			s.Save, err = decodeSaves(member)
		case "pause":
			s.Pause, err = decodePause(member.Text)
		default:
			s.settings = append(s.settings, *member)
		}
		return err
	})
	if err != nil {
		return err
	}
	own, err := new(Config).ForStep(s)
	if err != nil {
		return placedError{err}
	}
	s.Call = strings.TrimSpace(own.Call)
	onlyPauses := slices.ContainsFunc(n.Kids, func(kid tree.Node) bool { return strings.EqualFold(kid.Key, "pause") }) &&
		len(s.settings) == 0 && len(s.Save) == 0
	if s.Call == "" && !onlyPauses {
		return errorAt(origin, n, "a step needs a call, unless it is only a pause")
	}
	return nil
}

func decodeSaves(n *tree.Node) ([]Save, error) {
	if n.Kind != tree.Object {
		return nil, fmt.Errorf("expected names and expressions such as {token: reply.token}, found %s", n.Kind)
	}
	var saves []Save
	for _, member := range n.Kids {
		switch {
		case !variableName.MatchString(member.Key):
			return nil, fmt.Errorf("%q is not a name of letters, digits and '_'", member.Key)
		case !member.IsScalar():
			return nil, fmt.Errorf("%s: expected an expression in quotes, found %s", member.Key, member.Kind)
		case slices.ContainsFunc(saves, func(s Save) bool { return s.Name == member.Key }):
			return nil, fmt.Errorf("%s is given twice", member.Key)
		}
		saves = append(saves, Save{member.Key, member.Text})
	}
	return saves, nil
}

func decodePause(text string) (Pause, error) {
	from, to, isRange := strings.Cut(text, "-")
	if !isRange {
		to = from
	}
	least, leastErr := time.ParseDuration(strings.TrimSpace(from))
	most, mostErr := time.ParseDuration(strings.TrimSpace(to))
	if leastErr != nil || mostErr != nil || most < least {
		return Pause{}, fmt.Errorf("%q is not a duration such as 500ms, or a range such as 1s-3s", text)
	}
	return Pause{least, most}, nil
}

// validateWork refuses a config that does not say what to call, or says it twice.
func (c *Config) validateWork() error {
	steps, weights := len(c.Setup), 0.0
	for _, s := range c.Scenarios {
		steps += len(s.Steps)
		weights += s.Weight
	}
	hasCall := strings.TrimSpace(c.Call) != ""
	hasData := strings.TrimSpace(c.Data.Text) != "" || c.DataFile != "" || c.BinaryFile != "" || c.Binary
	switch {
	case steps > MaxSteps:
		return fmt.Errorf("%d steps are more than the limit of %d", steps, MaxSteps)
	case len(c.Scenarios) == 0 && !hasCall:
		return errors.New("no method: give --call pkg.Service/Method, or scenarios in the config file")
	case len(c.Scenarios) == 0:
		return nil
	case hasCall:
		return errors.New("call and scenarios cannot both be given; make the call a step")
	case hasData || len(c.Expect) > 0:
		return errors.New("with scenarios, data and expect belong to each step")
	case weights == 0:
		return errors.New("every scenario has a weight of 0")
	}
	return nil
}
