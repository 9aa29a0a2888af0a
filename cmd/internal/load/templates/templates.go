// Package templates owns the variables and functions that request data and
// metadata may use. They are ghz's, with a feed's row and saved variables.
package templates

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strconv"
	"strings"
	"text/template"
	"time"

	"github.com/Masterminds/sprig/v3"
	"github.com/google/uuid"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/godwit/godwit/cmd/internal/load/tree"
)

// Variables is the dot of a template. The time and the UUID are methods, so
// that a call pays only for those its templates use.
type Variables struct {
	RequestNumber int64
	WorkerID      string
	Row, Vars     map[string]any

	FullyQualifiedName, MethodName, ServiceName string
	InputName, OutputName                       string
	IsClientStreaming, IsServerStreaming        bool

	now  time.Time
	uuid string
}

// NewVariables returns the variables that are the same for every call of method.
func NewVariables(method protoreflect.MethodDescriptor) Variables {
	return Variables{
		FullyQualifiedName: string(method.FullName()),
		MethodName:         string(method.Name()), ServiceName: string(method.Parent().Name()),
		InputName: string(method.Input().Name()), OutputName: string(method.Output().Name()),
		IsClientStreaming: method.IsStreamingClient(), IsServerStreaming: method.IsStreamingServer(),
	}
}

// Refresh makes the next use of the time and of the UUID take a new one.
func (v *Variables) Refresh() { v.now, v.uuid = time.Time{}, "" }

func (v *Variables) clock() time.Time {
	if v.now.IsZero() {
		v.now = time.Now()
	}
	return v.now
}

// Timestamp is the time of the call in RFC 3339.
func (v *Variables) Timestamp() string { return v.clock().Format(time.RFC3339) }

// TimestampUnix is the time of the call in seconds.
func (v *Variables) TimestampUnix() int64 { return v.clock().Unix() }

// TimestampUnixMilli is the time of the call in milliseconds.
func (v *Variables) TimestampUnixMilli() int64 { return v.clock().UnixMilli() }

// TimestampUnixNano is the time of the call in nanoseconds.
func (v *Variables) TimestampUnixNano() int64 { return v.clock().UnixNano() }

// UUID is the same for all templates of a call.
func (v *Variables) UUID() string {
	if v.uuid == "" {
		v.uuid = uuid.NewString()
	}
	return v.uuid
}

// Set is a group of templates that share one table of functions.
type Set struct {
	root  *template.Template
	count int
}

// NewSet returns an empty set, with or without the functions beyond Go's own.
func NewSet(functions bool) *Set {
	root := template.New("").Funcs(escapeFunctions())
	if functions {
		root.Funcs(sprig.TxtFuncMap()).Funcs(template.FuncMap{
			"newUUID": uuid.NewString, "randomString": randomString, "randomInt": randomInt,
		})
	}
	return &Set{root: root}
}

// Template is parsed text. It is safe for concurrent use.
type Template struct {
	parsed *template.Template
	line   int
	uses   Uses
	direct direct // nil unless the template is that simple
}

// HasActions reports whether text is anything but literal.
func HasActions(text string) bool { return strings.Contains(text, "{{") }

var action = regexp.MustCompile(`\{\{.*?\}\}`)

// Parse compiles text that begins on the given line. A failure is a *tree.Error.
func (s *Set) Parse(text string, line int) (*Template, error) {
	s.count++
	name := strconv.Itoa(s.count)
	parsed, err := s.root.New(name).Parse(text)
	if err != nil && strings.Contains(text, `\"`) {
		// Inside a JSON string the quotes of {{env "HOME"}} are escaped.
		parsed, err = s.root.New(name).Parse(action.ReplaceAllStringFunc(text, unescape))
	}
	if err != nil {
		return nil, place(err, line)
	}
	t := &Template{parsed: parsed, line: line, uses: usesOf(parsed)}
	if t.uses.Any() {
		if err := new(escaper).list(parsed.Root); err != nil {
			return nil, place(err, line)
		}
		t.direct = newDirect(parsed.Root)
	}
	return t, nil
}

func unescape(action string) string {
	var plain string
	if json.Unmarshal([]byte(`"`+action+`"`), &plain) != nil {
		return action
	}
	return plain
}

// Line returns the line on which t begins.
func (t *Template) Line() int { return t.line }

// Render replaces the content of out. A failure is a *tree.Error.
func (t *Template) Render(out *bytes.Buffer, v *Variables) error {
	out.Reset()
	if t.direct != nil && t.direct.render(out, v) {
		return nil
	}
	if err := t.parsed.Execute(out, v); err != nil {
		return place(err, t.line)
	}
	return nil
}

var errorPlace = regexp.MustCompile(`^template: [^:]*:(\d+)(?::\d+)?: (?:executing "[^"]*" )?`)

// place turns text/template's position in a fragment into one in the file.
func place(err error, firstLine int) error {
	message, line := err.Error(), 1
	if m := errorPlace.FindStringSubmatch(message); m != nil {
		line, _ = strconv.Atoi(m[1])
		message = message[len(m[0]):]
	}
	if value, ok := errors.AsType[*valueError](err); ok {
		message = value.Error()
	}
	message = strings.TrimSuffix(message, " in type *templates.Variables")
	return &tree.Error{Line: firstLine + line - 1, Message: "template: " + message}
}

const maxRandomString = 256 << 20

func randomString(n int) (string, error) {
	const alphabet = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
	if n > maxRandomString {
		return "", fmt.Errorf("%d is above the limit of %d characters", n, maxRandomString)
	}
	if n <= 0 {
		n = 2 + rand.IntN(15)
	}
	var s strings.Builder
	s.Grow(n)
	// One random word gives ten six-bit draws; the two beyond the alphabet
	// are thrown away, which keeps the characters equally likely.
	for s.Len() < n {
		for word, draws := rand.Uint64(), 10; draws > 0 && s.Len() < n; word, draws = word>>6, draws-1 {
			if i := int(word & 63); i < len(alphabet) {
				s.WriteByte(alphabet[i])
			}
		}
	}
	return s.String(), nil
}

func randomInt(low, high int) (int, error) {
	low, high = max(low, 0), max(high, 1)
	if low >= high {
		return 0, fmt.Errorf("min (%d) must be below max (%d)", low, high)
	}
	return low + rand.IntN(high-low), nil
}
