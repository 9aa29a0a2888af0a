// Package httprule reads the HTTP rules of google/api/http.proto, checks them
// against their methods, and finds the one that a path belongs to. The REST
// protocol and the OpenAPI document share it, and it knows neither.
package httprule

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// A SegmentKind says what one segment of a template matches.
type SegmentKind uint8

// The kinds of segment.
const (
	Literal SegmentKind = iota
	One                 // "*"
	Many                // "**": any number of segments, even none
)

// A Segment is a part of a template between slashes.
type Segment struct {
	Kind SegmentKind
	Text string // of a Literal, unescaped
}

// A Variable gives a run of segments to a field.
type Variable struct {
	Field      string // such as "book.name"
	Start, End int    // its segments are Segments[Start:End]
}

// A Template is a parsed path, such as "/v1/{name=shelves/*}:merge".
type Template struct {
	Text      string
	Segments  []Segment
	Variables []Variable
	Verb      string // unescaped, without its colon
	many      int    // the index of the Many segment, or -1
}

// ParseTemplate reads the grammar of http.proto. Like grpc-gateway it also takes
// the path "/", and segments after a "**".
func ParseTemplate(text string) (*Template, error) {
	t := &Template{Text: text, many: -1}
	err := t.parse()
	if err != nil {
		return nil, fmt.Errorf("path template %q: %w", text, err)
	}
	return t, nil
}

func (t *Template) parse() error {
	rest, rooted := strings.CutPrefix(t.Text, "/")
	if !rooted {
		return errors.New("it must start with a slash")
	}
	if rest == "" {
		t.Segments = []Segment{{}}
		return nil
	}
	rest, err := t.cutVerb(rest)
	if err != nil {
		return err
	}
	for more := true; more; {
		if !strings.HasPrefix(rest, "{") {
			var segment string
			segment, rest, more = strings.Cut(rest, "/")
			err = t.addSegment(segment)
		} else {
			rest, more, err = t.cutVariable(rest)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// cutVerb returns text without its verb. That starts at a colon which follows a
// variable, or else at the last colon of the last segment.
func (t *Template) cutVerb(text string) (string, error) {
	last := strings.LastIndexAny(text, "/}") + 1
	colon := strings.LastIndexByte(text[last:], ':')
	if strings.HasSuffix(text[:last], "}") {
		colon = strings.IndexByte(text[last:], ':')
	}
	if colon < 0 {
		return text, nil
	}
	verb, err := unescapeLiteral(text[last+colon+1:])
	if err != nil {
		return "", fmt.Errorf("in its verb, %w", err)
	}
	if strings.Contains(verb, "/") {
		return "", errors.New("its verb holds a slash")
	}
	t.Verb = verb
	return text[:last+colon], nil
}

// cutVariable reads the variable that text starts with, and reports whether a slash follows.
func (t *Template) cutVariable(text string) (rest string, more bool, err error) {
	inside, rest, closed := strings.Cut(text[1:], "}")
	if !closed {
		return "", false, errors.New("a variable has no closing brace")
	}
	field, pattern, explicit := strings.Cut(inside, "=")
	if !explicit {
		pattern = "*"
	}
	if !protoreflect.FullName(field).IsValid() {
		return "", false, fmt.Errorf("%q is not the name of a field", field)
	}
	if slices.ContainsFunc(t.Variables, func(v Variable) bool { return v.Field == field }) {
		return "", false, fmt.Errorf("variable %s occurs twice", field)
	}
	start := len(t.Segments)
	for segment := range strings.SplitSeq(pattern, "/") {
		if err := t.addSegment(segment); err != nil {
			return "", false, err
		}
	}
	t.Variables = append(t.Variables, Variable{field, start, len(t.Segments)})
	rest, more = strings.CutPrefix(rest, "/")
	if !more && rest != "" {
		return "", false, fmt.Errorf("variable %s must fill its segment", field)
	}
	return rest, more, nil
}

func (t *Template) addSegment(text string) error {
	segment := Segment{Kind: One}
	switch text {
	case "*":
	case "**":
		if t.many >= 0 {
			return errors.New(`it has "**" twice`)
		}
		segment.Kind, t.many = Many, len(t.Segments)
	default:
		literal, err := unescapeLiteral(text)
		if err != nil {
			return err
		}
		if isDots(literal) {
			return fmt.Errorf("a client would never send the segment %q", literal)
		}
		segment = Segment{Literal, literal}
	}
	t.Segments = append(t.Segments, segment)
	return nil
}

// pathPunctuation is what a segment may hold beside letters and digits (RFC 3986, section 3.3).
const pathPunctuation = "-._~!$&'()*+,;=:@%"

func unescapeLiteral(text string) (string, error) {
	if text == "" {
		return "", errors.New("a part is empty")
	}
	for _, c := range text {
		alphanumeric := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
		if !alphanumeric && !strings.ContainsRune(pathPunctuation, c) {
			return "", fmt.Errorf("%q cannot be part of %q", c, text)
		}
	}
	return url.PathUnescape(text)
}

func isDots(segment string) bool { return segment == "." || segment == ".." }

// Single reports whether a variable always takes exactly one segment.
func (t *Template) Single(v Variable) bool { return v.End-v.Start == 1 && v.Start != t.many }

// covers reports whether t matches every path that other does.
func (t *Template) covers(other *Template) bool {
	if t.Verb != "" && t.Verb != other.Verb {
		return false
	}
	// A path has the segments of other, with any number in place of its Many. More
	// than t has cannot make a difference.
	counts := []int{0}
	if other.many >= 0 {
		counts = []int{0, 1, len(t.Segments) + 1}
	}
	for _, count := range counts {
		path := other.expand(count)
		if t.Verb != other.Verb && len(path) > 0 {
			path[len(path)-1] = Segment{Kind: One} // The verb is then part of this segment.
		}
		own := t.expand(max(len(path)-len(t.Segments)+1, 0))
		if !slices.EqualFunc(own, path, func(a, b Segment) bool { return a.Kind == One || a == b }) {
			return false
		}
	}
	return true
}

// expand returns a copy of the segments, with count of kind One in place of any Many.
func (t *Template) expand(count int) []Segment {
	if t.many < 0 {
		return slices.Clone(t.Segments)
	}
	return slices.Concat(t.Segments[:t.many], slices.Repeat([]Segment{{Kind: One}}, count), t.Segments[t.many+1:])
}
