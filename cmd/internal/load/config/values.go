package config

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

const maxCount = math.MaxInt32

// value is a field of a Config as flags and files see it.
type value interface {
	json.Marshaler
	String() string
	// set takes the text of a flag.
	set(text string) error
	// decode takes a value from the file named origin.
	decode(n *tree.Node, origin string) error
}

// A leniency is what set and decode return for input that they have taken, but
// only because ghz takes it. It becomes a warning.
type leniency string

func (l leniency) Error() string { return string(l) }

func isLeniency(err error) bool {
	_, lenient := errors.AsType[leniency](err)
	return lenient
}

// scalar is a value that has the same spelling in a flag and in a file.
type scalar[T any] struct {
	to     *T
	parse  func(string) (T, error)
	format func(T) string // nil for what JSON spells natively
}

func (s *scalar[T]) set(text string) error {
	v, err := s.parse(text)
	if err == nil || isLeniency(err) {
		*s.to = v
	}
	return err
}

func (s *scalar[T]) decode(n *tree.Node, _ string) error {
	if !n.IsScalar() {
		return fmt.Errorf("expected a single value, found %s", n.Kind)
	}
	return s.set(n.Text)
}

func (s *scalar[T]) String() string {
	if s.format != nil {
		return s.format(*s.to)
	}
	return fmt.Sprint(*s.to)
}

func (s *scalar[T]) MarshalJSON() ([]byte, error) {
	if s.format != nil {
		return json.Marshal(s.String())
	}
	return json.Marshal(*s.to)
}

func text(to *string) value {
	return &scalar[string]{to: to, parse: func(s string) (string, error) { return s, nil }}
}

// choice keeps the current value for "", which is how ghz's generated config
// files spell "not set".
func choice(to *string, choices ...string) *scalar[string] {
	return &scalar[string]{to: to, parse: func(s string) (string, error) {
		name := strings.ToLower(strings.TrimSpace(s))
		if name == "" {
			return *to, nil
		}
		if !slices.Contains(choices, name) {
			return "", fmt.Errorf("%q is not one of %s", s, strings.Join(choices, ", "))
		}
		return name, nil
	}}
}

func httpVersion(to *string) value {
	versions := choice(to, "1.1", "2", "3")
	return &scalar[string]{to: to, parse: func(s string) (string, error) {
		if s == "1" {
			s = "1.1"
		}
		return versions.parse(s)
	}}
}

// balancingPolicy refuses an unknown name, for which ghz silently uses
// pick_first and so sends the whole load to one server.
func balancingPolicy(to *string) value {
	policies := choice(to, "pick_first", "round_robin", "least_request", "least_request_experimental")
	return &scalar[string]{to: to, parse: func(s string) (string, error) {
		if s == "" {
			return "", nil
		}
		return policies.parse(s)
	}}
}

func boolean(to *bool) value {
	return &scalar[bool]{to: to, parse: func(s string) (bool, error) {
		switch strings.ToLower(strings.TrimSpace(s)) {
		case "true", "t", "1", "yes", "y", "on":
			return true, nil
		case "false", "f", "0", "no", "n", "off":
			return false, nil
		}
		return false, fmt.Errorf("%q is not true or false", s)
	}}
}

func count(to *int) value  { return integer(to, 0) }
func signed(to *int) value { return integer(to, -maxCount) }

// atLeastOne takes 0 for 1, as ghz does for its connections.
func atLeastOne(to *int) value {
	return &scalar[int]{to: to, parse: func(s string) (n int, err error) {
		err = count(&n).set(s)
		return max(n, 1), err
	}}
}

// callCount takes a number above the limit, which is how some of ghz's users
// say that only the duration should end a run.
func callCount(to *int) value {
	return &scalar[int]{to: to, parse: func(s string) (n int, err error) {
		if f, whole := wholeNumber(s); whole && f > maxCount {
			return maxCount, leniency(fmt.Sprintf("%s is above the limit, and is taken as %d", s, maxCount))
		}
		err = count(&n).set(s)
		return n, err
	}}
}

func integer(to *int, least int) value {
	return &scalar[int]{to: to, parse: func(s string) (int, error) {
		f, whole := wholeNumber(s)
		if !whole || f < float64(least) || f > maxCount {
			return 0, fmt.Errorf("%q is not a whole number from %d to %d", s, least, maxCount)
		}
		return int(f), nil
	}}
}

func wholeNumber(s string) (float64, bool) {
	s = strings.TrimSpace(s)
	// Tools that rewrite JSON and YAML turn 1000000 into 1e+06.
	if f, err := strconv.ParseFloat(s, 64); err == nil {
		return f, f == math.Trunc(f) && !math.IsInf(f, 0)
	}
	n, err := strconv.ParseInt(s, 0, 64) // ghz also takes 0x10.
	return float64(n), err == nil
}

// durationOrNone takes a negative duration for 0, as ghz does.
func durationOrNone(to *time.Duration) value {
	strict := duration(to)
	return &scalar[time.Duration]{to: to, format: strict.format, parse: func(s string) (time.Duration, error) {
		if d, err := time.ParseDuration(strings.TrimSpace(s)); err == nil && d < 0 {
			return 0, leniency(s + " is negative, and is taken as 0, which means none")
		}
		return strict.parse(s)
	}}
}

func duration(to *time.Duration) *scalar[time.Duration] {
	return &scalar[time.Duration]{
		to: to,
		parse: func(s string) (time.Duration, error) {
			if s == "" {
				return *to, nil
			}
			d, err := time.ParseDuration(strings.TrimSpace(s))
			if err != nil || d < 0 {
				return 0, fmt.Errorf("%q is not a duration such as 500ms, 20s or 5m", s)
			}
			return d, nil
		},
		format: func(d time.Duration) string {
			if d == 0 {
				return "0"
			}
			return d.String()
		},
	}
}

func size(to *int) value {
	return &scalar[int]{to: to, format: strconv.Itoa, parse: func(s string) (int, error) {
		if s == "" {
			return *to, nil
		}
		n, err := humanize.ParseBytes(strings.TrimSpace(s))
		if err != nil || n == 0 {
			return 0, fmt.Errorf("%q is not a size such as 4096, 4mb or 4MiB", s)
		}
		return int(min(n, maxCount)), nil
	}}
}

func instant(to *time.Time) value {
	return &scalar[time.Time]{
		to: to,
		parse: func(s string) (time.Time, error) {
			if s == "" {
				return time.Time{}, nil
			}
			t, err := time.Parse(time.RFC3339, strings.Replace(strings.TrimSpace(s), " ", "T", 1))
			if err != nil {
				return t, fmt.Errorf("%q is not an RFC 3339 time such as 2030-01-02T15:04:05Z", s)
			}
			return t, nil
		},
		format: func(t time.Time) string {
			if t.IsZero() {
				return ""
			}
			return t.Format(time.RFC3339Nano)
		},
	}
}

// listValue collects repeated flags. The first flag replaces a file's list.
type listValue struct {
	to      *[]string
	commas  bool
	flagged bool
}

func (l *listValue) split(s string) []string {
	if !l.commas {
		return []string{s}
	}
	var items []string
	for item := range strings.SplitSeq(s, ",") {
		item = strings.TrimSpace(item)
		if item != "" {
			items = append(items, item)
		}
	}
	return items
}

func (l *listValue) set(s string) error {
	if !l.flagged {
		*l.to, l.flagged = nil, true
	}
	*l.to = append(*l.to, l.split(s)...)
	return nil
}

func (l *listValue) decode(n *tree.Node, _ string) error {
	if n.IsScalar() {
		*l.to = l.split(n.Text)
		return nil
	}
	*l.to = nil
	for _, item := range n.Kids {
		if n.Kind == tree.Array && item.Kind == tree.Null {
			continue
		}
		if n.Kind != tree.Array || !item.IsScalar() {
			return errors.New("expected a list of strings")
		}
		*l.to = append(*l.to, item.Text)
	}
	return nil
}

func (l *listValue) String() string               { return strings.Join(*l.to, ",") }
func (l *listValue) MarshalJSON() ([]byte, error) { return json.Marshal(*l.to) }

type mapValue struct{ to *map[string]string }

func (m *mapValue) set(s string) error {
	if strings.TrimSpace(s) == "" {
		*m.to = nil
		return nil
	}
	n, err := tree.ParseJSON(s)
	if err != nil {
		return err
	}
	return m.decode(n, "")
}

func (m *mapValue) decode(n *tree.Node, _ string) error {
	if n.Kind != tree.Object && n.Kind != tree.Null {
		return fmt.Errorf(`expected an object such as {"key":"value"}, found %s`, n.Kind)
	}
	*m.to = make(map[string]string, len(n.Kids))
	for _, member := range n.Kids {
		if !member.IsScalar() && member.Kind != tree.Null {
			return fmt.Errorf("%q must be a string, not %s", member.Key, member.Kind)
		}
		(*m.to)[member.Key] = cmp.Or(member.Bare, member.Text)
	}
	return nil
}

func (m *mapValue) String() string               { return "" }
func (m *mapValue) MarshalJSON() ([]byte, error) { return json.Marshal(*m.to) }

type documentValue struct {
	to   *Document
	flag string
}

func (d *documentValue) set(s string) error {
	*d.to = Document{Text: s, Origin: d.flag}
	return nil
}

// decode takes a structure, or a string as JSON text, which is the only way
// for a config file to hold an unquoted template action.
func (d *documentValue) decode(n *tree.Node, origin string) error {
	if n.Kind == tree.String {
		*d.to = Document{Text: strings.Repeat("\n", max(n.Line-1, 0)) + n.Text, Origin: origin}
	} else {
		*d.to = Document{Text: n.PlacedJSON(1), Origin: origin}
	}
	return nil
}

func (d *documentValue) String() string { return d.to.Text }

func (d *documentValue) MarshalJSON() ([]byte, error) {
	text := strings.TrimSpace(d.to.Text)
	if text == "" {
		return []byte("null"), nil
	}
	if n, err := tree.ParseJSON(text); err == nil && n.Kind != tree.String {
		return []byte(n.PlacedJSON(0)), nil
	}
	return json.Marshal(text)
}
